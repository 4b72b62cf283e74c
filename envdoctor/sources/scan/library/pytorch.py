"""The rest of torch's functions: what makes tensors, modules and optimizers, and what computes."""

import math

from envdoctor.sources.scan.library.cuda import tensor_type
from envdoctor.sources.scan.library.table import function, method
from envdoctor.sources.scan.library.tensors import WAITING, move, target_of
from envdoctor.sources.scan.model.events import Backward, Cuda, Setting, Use, Wait, Work, Write
from envdoctor.sources.scan.model.state import Call, State
from envdoctor.sources.scan.model.values import (
    CPU,
    DATA,
    NONE,
    PLACE,
    Const,
    Device,
    Ref,
    Thing,
    Value,
    as_device,
    constant,
    flattened,
    is_none,
    items,
    kind,
    place,
    truth,
)

SIZED = "rand randn zeros ones empty"
ANOMALY = "Anomaly detection"
WRAPPERS = ("DataParallel", "DistributedDataParallel")
COMPUTING = ("torch.nn.functional", "torch.linalg", "torch.fft", "torch.special", "torch.autograd", "torch.sparse")


def _destination(state: State, call: Call, otherwise: Device | None) -> Device | None:
    """Where a new tensor or module is made."""
    asked = call.keywords.get("device")
    device = (None if call.open else otherwise) if is_none(asked) else target_of(asked)
    if device and device.type == "cuda":
        state.use_cuda(call.node, device)
    return device and state.resolved(device)


def _made(state: State, call: Call, device: Device | None, elements: int | None = None) -> Thing:
    tensor = state.new("parameter" if constant(call.keywords.get("requires_grad")) else "tensor", at=device)
    tensor.detail = elements
    if device and device.type == "cuda":
        state.emit(Work(state.site(call.node), device, heavy=False))
    if "out" in call.keywords:
        state.emit(Write(state.site(call.node), [call.keywords["out"]]))
    return tensor


@function("torch", SIZED)
def _sized(state: State, call: Call) -> Value:
    shape = items(call.get(0))
    sizes = [constant(each) for each in (shape.values if shape and shape.exact else call.args)]
    known = sizes and all(type(size) is int for size in sizes)
    return _made(state, call, _destination(state, call, state.default_device()), math.prod(sizes) if known else None)


@function("torch", "full arange linspace logspace eye randint randperm hann_window")
def _factory(state: State, call: Call) -> Value:
    return _made(state, call, _destination(state, call, state.default_device()))


@function("torch", "zeros_like ones_like empty_like rand_like randn_like full_like randint_like")
def _like(state: State, call: Call) -> Value:
    return _made(state, call, _destination(state, call, place(call.get(0))))


@function("torch", "from_numpy")
def _from_numpy(state: State, call: Call) -> Value:
    array = call.get(0)
    return _wrapping(state, array) if isinstance(array, Thing) else state.new("tensor", at=CPU)


def _wrapping(state: State, data: Thing) -> Thing:
    tensor = state.view(data, "tensor", kind="tensor")
    state.store(tensor.slots, PLACE, CPU)
    return tensor


def _from_data(state: State, call: Call, otherwise: Device | None) -> Value:
    data = call.get(0, "data")
    if isinstance(data, Thing) and data.kind in ("array", "tensor", "batch") and "requires_grad" not in call.keywords:
        asked = call.keywords.get("device")
        target = otherwise if is_none(asked) else target_of(asked)
        if target and target != CPU:
            return move(state, data, target, call)
        return _wrapping(state, data) if place(data) == CPU else data
    state.read(call.node, call.args)
    listed = items(data)
    flat = listed and listed.exact and all(isinstance(each, Const) for each in listed.values)
    elements = len(listed.values) if listed and flat else 1 if isinstance(data, Const) else None
    return _made(state, call, _destination(state, call, otherwise), elements)


@function("torch", "tensor as_tensor asarray")
def _tensor(state: State, call: Call) -> Value:
    return _from_data(state, call, state.default_device())


@function("torch.autograd", "Variable")
@function("torch torch.jit", "compile script trace")
def _unchanged(state: State, call: Call) -> Value:
    return call.get(0, "model") or Ref("torch.compile")


@function("torch.nn", "Parameter")
def _parameter(state: State, call: Call) -> Value:
    return state.new("parameter", at=place(call.get(0, "data")))


@function("torch", "load")
def _load(state: State, call: Call) -> Value:
    device = as_device(call.get(1, "map_location"))
    if device and device.type == "cuda":
        state.use_cuda(call.node, device)
    return state.new(at=device and state.resolved(device))


@function("torch.amp torch.cuda.amp", "GradScaler")
def _scaler(state: State, call: Call) -> Value:
    """It asks whether there is a GPU."""
    if truth(call.keywords.get("enabled", Const(True))) and constant(call.get(0, "device")) != "cpu":
        state.emit(Cuda(state.site(call.node), required=False))
    return state.new("scaler")


@method("scaler", "*")
def _scaler_method(state: State, scaler: Thing, name: str, call: Call) -> Value:
    given = call.get(0)
    if name == "step" and given:
        state.emit(Wait(state.site(call.node)))  # to look for gradients that overflowed
        return state.call(state.attribute(given, "step", call.node), Call(call.node))
    return given if given and name == "scale" else state.new()


@function("torch.autograd", "set_detect_anomaly")
def _detect_anomaly(state: State, call: Call) -> Value:
    state.emit(Setting(state.site(call.node), ANOMALY, call.get(0, "mode")))
    return NONE


def optimizer(state: State, name: str, call: Call) -> Thing:
    """Its `parts` are the modules and tensors that it trains, and its `detail` is its name and its arguments."""
    given = call.get(0, "params")
    owners: list[Value] = []
    waiting = list(flattened([given] if given else [], depth=4))
    for each in waiting:
        if isinstance(each, Thing) and each.kind == "parameters":
            waiting += [part for part in each.parts if part not in waiting]
        elif kind(each) in ("module", "parameter"):
            owners.append(each)
    made = state.new("optimizer", dict.fromkeys(owners))
    made.detail = (name, call, [place(each) for each in made.parts])
    state.emit(Use(state.site(call.node), made, ""))
    return made


@method("optimizer", "*")
def _optimizer_method(state: State, receiver: Thing, name: str, call: Call) -> Value:
    state.emit(Use(state.site(call.node), receiver, name))
    if name == "step":
        state.emit(Backward(state.site(call.node)))
        state.emit(Write(state.site(call.node), list(receiver.parts)))
        state.compute(call.node, receiver.parts, heavy=True)
        if closure := call.get(0, "closure"):
            state.call(closure, Call(call.node))
    return state.new()


def _module(state: State, name: str, call: Call) -> Value:
    parts = [each for each in flattened(call.values) if isinstance(each, Thing) and each.kind in ("module", None)]
    container = name in WRAPPERS or name.startswith(("Sequential", "Module"))
    if not container:
        return state.new("module", at=_destination(state, call, state.default_device()))
    return state.new("module", parts, next(filter(None, map(place, parts)), None))


def call_any(state: State, name: str, call: Call) -> Value:
    """A function of torch that has no entry of its own."""
    package, _, last = name.rpartition(".")
    if device := tensor_type(Ref(name)):
        return _from_data(state, call, device if device != CPU else state.default_device())
    if last[:1].isupper() and package.startswith(("torch.optim", "timm.optim")) and call.values:
        return state.new() if "scheduler" in package or "swa" in package else optimizer(state, last, call)
    if package in ("torch.nn", "torch.nn.parallel") or "models" in package or name == "timm.create_model":
        return _module(state, last, call)
    if package.startswith("torch.utils.data"):
        return state.new("dataset", call.values)
    if last.endswith("_") or "out" in call.keywords:
        state.emit(Write(state.site(call.node), [call.keywords.get("out") or call.get(0) or NONE]))
    if last in WAITING or package == "torch.distributed":
        state.emit(Wait(state.site(call.node)))
    elif (package == "torch" or package in COMPUTING) and not last.startswith(("is_", "get_", "numel")):
        where = state.compute(call.node, call.values, heavy=True)
        if where or any(kind(each) in DATA for each in call.values):
            return state.new("tensor", at=where)
    return state.new()
