"""Methods of tensors and modules, and of objects that may be either."""

import ast
from dataclasses import replace

from envdoctor.sources.scan.library.cuda import tensor_type
from envdoctor.sources.scan.library.table import MethodModel, method
from envdoctor.sources.scan.model.events import Backward, Foreign, InPlace, Move, Write
from envdoctor.sources.scan.model.state import Call, Jump, State
from envdoctor.sources.scan.model.values import (
    CPU,
    DATA,
    NONE,
    PLACE,
    Const,
    Device,
    Thing,
    Value,
    as_device,
    as_gpu,
    constant,
    family,
    flattened,
    kind,
    on_gpu,
    original,
    place,
    things_among,
    truth,
    varying,
)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


WAITING = _words("""item tolist numpy nonzero equal allclose unique masked_select bincount save synchronize
    argwhere repeat_interleave inverse inv svd eig eigh cholesky solve is_nonzero""")
VIEWS = _words("""float double half bfloat16 long int bool view reshape flatten squeeze unsqueeze permute transpose t
    contiguous detach clone copy expand repeat pin_memory astype""")
DESCRIBING = _words("size dim numel nelement element_size stride data_ptr is_contiguous is_floating_point")
HEAVY = _words("mm bmm matmul addmm sort topk softmax cumsum")
RETURNING_SELF = _words("train eval half float double bfloat16 requires_grad_ apply share_memory")
HARMLESS = _words("zero_grad state_dict register_forward_hook keys get")
ABOUT_MEMBERS = _words("append extend modules children named_modules named_children")
IN_PLACE_IN_NUMPY = _words("fill sort put resize")


def target_of(value: Value | None) -> Device | None:
    """Gives the device that `.to(value)` leads to, or None if it only changes the type."""
    if not isinstance(value, Thing):
        return as_device(value)
    if value.kind == "dtype":
        return None
    known = place(value) if value.kind in DATA else as_device(value)
    return known or Device(None, value)


def _move_in_place(state: State, module: Thing, target: Device) -> None:
    for member in family(module):
        # An attribute or a view with no place of its own is where its parent is.
        stands_alone = member.parent is None and member.kind not in ("list", "dict")
        if member is module or PLACE in member.slots or stands_alone:
            state.store(member.slots, PLACE, target)


def move(state: State, subject: Thing, target: Device, call: Call, replaces: bool = False) -> Thing:
    """Moves a module in place, or copies a tensor, and gives the result."""
    if target.type == "cuda":
        state.use_cuda(call.node, target)
    subject = original(subject)
    source, target = place(subject), state.resolved(target)
    varies = varying(subject.ancestry())  # a view may have been made in an earlier loop
    blocking = truth(call.keywords.get("non_blocking", Const(False))) is False
    state.emit(Move(state.site(call.node), subject, source, target, varies, blocking, replaces))
    if target == CPU and source != CPU:
        state.wait(call.node)

    # Only the move of a module is of any use if its result is thrown away.
    discarded = isinstance(state.statement, ast.Expr) and state.statement.value is call.node
    if subject.kind == "module" or (subject.kind is None and discarded):
        _move_in_place(state, subject, target)
        return subject
    if source == target:
        return subject
    return state.new("tensor" if subject.kind in DATA else None, [subject], target)


def _target(state: State, name: str, call: Call) -> Device | None:
    """Gives the device that a call of to(), cuda(), cpu() or type() leads to, if it names one."""
    given = call.keywords.get("device") or call.get(0)
    if name == "cpu":
        return CPU
    if name == "cuda":
        named = as_gpu(given)
        return replace(named, type="cuda", option=named.option and named.type == "cuda")
    if name == "type":
        device = tensor_type(given)
        return None if device == CPU else device
    device = target_of(given)
    if device is None and call.open:
        return Device(None, state.new())
    return device


def run_module(state: State, module: Thing, call: Call) -> Thing:
    """Follows a call of a model, which is taken to launch kernels and not to wait for them."""
    return state.new("tensor", at=state.compute(call.node, [module, *call.values], heavy=True))


def call_foreign(state: State, call: Call, receiver: Thing | None = None) -> Thing:
    """Follows a call of unseen code, which may wait for the GPU, change what it is given, and move a module."""
    subjects = flattened(call.values)
    if receiver:
        subjects.append(receiver)
    state.emit(Foreign(state.site(call.node), subjects))
    if not state.in_imported_model:  # following a model must not tell less than taking it on trust
        state.wait(call.node)

    modules = []
    for argument in things_among(call.values):
        if argument.kind == "loader":
            state.element(argument, call.node)
        elif argument.kind == "module":
            modules.append(argument)
            if place(argument) == CPU:
                state.store(argument.slots, PLACE, state.new())
    asked = as_device(call.keywords.get("device") or call.keywords.get("device_map"))
    return state.new(parts=modules, at=asked and state.resolved(asked))


@method("module", "register_buffer register_parameter add_module register_module")
def _register(state: State, module: Thing, name: str, call: Call) -> Value:
    key, member = constant(call.get(0, "name")), call.get(1)
    if member is None or kind(member) != "module":
        member = Thing("parameter", parent=module)
    if isinstance(key, str):
        state.assign(module.slots, key, member)
    return NONE


def _module_method(state: State, module: Thing, name: str, call: Call) -> Value:
    if name in RETURNING_SELF:
        return module
    if name in ("forward", "__call__"):
        return run_module(state, module, call)
    if name == "load_state_dict":
        if constant(call.keywords.get("assign")) is True:
            target = place(call.get(0)) or Device(None)
            state.emit(Move(state.site(call.node), module, place(module), target, module.varies, replaces=True))
        return state.new()
    if name in HARMLESS or name in ABOUT_MEMBERS:
        return state.new()
    # A submodule, or a method such as generate(), which may wait.
    result = run_module(state, module, call)
    call_foreign(state, call)
    return result


def _tensor_method(state: State, tensor: Thing, name: str, call: Call) -> Value:
    if name.endswith("_") or (tensor.kind == "array" and name in IN_PLACE_IN_NUMPY):
        state.emit(InPlace(state.site(call.node), [tensor]))
        state.compute(call.node, [tensor], heavy=False)
        if name == "copy_" and place(tensor) != place(call.get(0)):
            state.wait(call.node)
        return tensor
    where = state.compute(call.node, [tensor, *call.values], heavy=name in HEAVY)
    return state.new("array" if tensor.kind == "array" else "tensor", at=where)


def _unknown_method(state: State, receiver: Thing, name: str, call: Call) -> Value:
    if receiver.kind in DATA:
        return _tensor_method(state, receiver, name, call)
    if on_gpu(receiver):
        return _module_method(state, receiver, name, call)
    if any(holder.kind == "imported" for holder in receiver.ancestry()):
        return call_foreign(state, call)
    if any(kind(argument) in ("loader", "module", "optimizer") for argument in call.values):
        return call_foreign(state, call, receiver)
    state.read(call.node, call.values)
    state.emit(Write(state.site(call.node), [receiver, *call.values]))
    return state.new()


def _moving(state: State, receiver: Thing, name: str, call: Call) -> Value:
    if target := _target(state, name, call):
        return move(state, receiver, target, call, replaces=name == "to_empty")
    if receiver.kind == "module":
        return receiver
    return state.view(receiver, name, call.values, receiver.kind)


def _view(state: State, receiver: Thing, name: str, call: Call) -> Value:
    if receiver.kind not in DATA:
        return state.view(receiver, name, call.values)
    if name == "pin_memory":
        state.use_cuda(call.node)
    return state.view(receiver, name, call.values, receiver.kind)


def _entries(state: State, receiver: Thing, name: str, call: Call) -> Value:
    """Follows items() or values() of something like a dictionary, such as a batch."""
    if call.values:
        return _unknown_method(state, receiver, name, call)
    values = state.view(receiver, "values", kind="iterator")
    if name == "values":
        return values
    return state.new("zip", [state.view(receiver, "keys", kind="range"), values])


def _describing(state: State, receiver: Thing, name: str, call: Call) -> Value:
    return Thing(varies=receiver.varies)


def _waiting(state: State, receiver: Thing, name: str, call: Call) -> Value:
    state.wait(call.node)
    if name == "numpy":
        return state.view(receiver, name, kind="array")
    return state.new()


def _backward(state: State, receiver: Thing, name: str, call: Call) -> Value:
    state.emit(Backward(state.site(call.node)))
    state.compute(call.node, [receiver], heavy=True)
    return NONE


def _skip_test(state: State, receiver: Thing, name: str, call: Call) -> Value:
    raise Jump("raise")


# The methods that mean the same on anything but a module.
BY_NAME: dict[str, MethodModel] = {
    **dict.fromkeys(VIEWS, _view),
    **dict.fromkeys(DESCRIBING | HARMLESS, _describing),
    **dict.fromkeys(WAITING, _waiting),
    "items": _entries,
    "values": _entries,
    "backward": _backward,
    "skipTest": _skip_test,
}


def call_any(state: State, receiver: Thing, name: str, call: Call) -> Value:
    """Follows a method that has no model of its own. Its name tells what the receiver is, where nothing else has."""
    if name in ("to", "cuda", "cpu", "to_empty", "type"):
        return _moving(state, receiver, name, call)
    if name in ("parameters", "named_parameters") or (name == "eval" and not call.values):
        if receiver.kind in (None, "imported"):
            receiver.kind = "module"
        if name == "eval":
            return receiver
        return state.new("parameters", [receiver], place(receiver))
    if receiver.kind == "module":
        return _module_method(state, receiver, name, call)
    return BY_NAME.get(name, _unknown_method)(state, receiver, name, call)
