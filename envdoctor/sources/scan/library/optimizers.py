"""Optimizers, and the gradient scaler that steps them."""

from envdoctor.sources.scan.library.table import function, method
from envdoctor.sources.scan.model.events import Backward, Cuda, Made, Use, Write
from envdoctor.sources.scan.model.state import Call, State
from envdoctor.sources.scan.model.things import Optimizer
from envdoctor.sources.scan.model.values import NONE, Const, Thing, Value, constant, flattened, kind, place, truth


def _trained(given: Value | None) -> list[Value]:
    """Finds the modules and tensors whose parameters an optimizer is given, also in lists and groups."""
    owners: list[Value] = []
    waiting = flattened([given or NONE], depth=4)
    for value in waiting:
        if isinstance(value, Thing) and value.kind == "parameters":
            waiting += [part for part in value.parts if part not in waiting]
        elif kind(value) in ("module", "parameter") and value not in owners:
            owners.append(value)
    return owners


def make(state: State, algorithm: str, call: Call) -> Optimizer:
    """Makes an optimizer, and notes where what it trains is at that time."""
    if algorithm == "Optimizer":  # the base class, or one that is chosen by a name that is not known
        algorithm = "The optimizer"
    owners = tuple(_trained(call.get(0, "params")))
    devices = [place(owner) for owner in owners]
    optimizer = Optimizer("optimizer", state.varies, parts=owners, algorithm=algorithm, arguments=call, places=devices)
    state.emit(Made(state.site(call.node), optimizer))
    return optimizer


@method("optimizer", "*")
def _optimizer_method(state: State, optimizer: Thing, name: str, call: Call) -> Value:
    state.emit(Use(state.site(call.node), optimizer, name))
    if name == "step":
        state.emit(Backward(state.site(call.node)))
        state.emit(Write(state.site(call.node), list(optimizer.parts)))
        state.compute(call.node, optimizer.parts, heavy=True)
        if closure := call.get(0, "closure"):
            state.call(closure, Call(call.node))
    return state.new()


@function("torch.amp torch.cuda.amp", "GradScaler")
def _scaler(state: State, call: Call) -> Value:
    enabled = truth(call.keywords.get("enabled", Const(True)))
    if enabled and constant(call.get(0, "device")) != "cpu":
        state.emit(Cuda(state.site(call.node), required=False))  # it asks whether there is a GPU
    return state.new("scaler")


@method("scaler", "*")
def _scaler_method(state: State, scaler: Thing, name: str, call: Call) -> Value:
    given = call.get(0)
    if given and name == "step":
        state.wait(call.node)  # to look for gradients that overflowed
        return state.call(state.attribute(given, "step", call.node), Call(call.node))
    if given and name == "scale":
        return given
    return state.new()
