"""Methods of tensors and modules, and of objects that may be either."""

import ast
from dataclasses import replace

from envdoctor.sources.scan.library.cuda import tensor_type
from envdoctor.sources.scan.library.table import method
from envdoctor.sources.scan.model.events import Backward, Foreign, InPlace, Move, Wait, Write
from envdoctor.sources.scan.model.state import Call, Jump, State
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
    family,
    flattened,
    is_none,
    kind,
    on_gpu,
    place,
    truth,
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


def target_of(value: Value | None) -> Device | None:
    """Where `.to(value)` leads. None if it only changes the type."""
    if value is None or isinstance(value, Ref) or kind(value) == "dtype":
        return None
    if isinstance(value, Thing) and value.kind in DATA:
        return place(value) or Device(None, value)
    return as_device(value) or (Device(None, value) if isinstance(value, Thing) else None)


def move(state: State, subject: Thing, target: Device, call: Call, replaces: bool = False) -> Thing:
    """A module moves in place, and a tensor is copied."""
    if target.type == "cuda":
        state.use_cuda(call.node, target)
    source, target = place(subject), state.resolved(target)
    blocking = truth(call.keywords.get("non_blocking", Const(False))) is False
    state.emit(Move(state.site(call.node), subject, source, target, subject.varies, blocking, replaces))
    if target == CPU and source != CPU:
        state.emit(Wait(state.site(call.node)))
    discarded = isinstance(state.statement, ast.Expr) and state.statement.value is call.node
    if subject.kind == "module" or (subject.kind is None and discarded):
        for each in family(subject):
            if each is subject or PLACE in each.slots or (each.parent is None and each.kind not in ("list", "dict")):
                state.store(each.slots, PLACE, target)
        return subject
    if source == target:
        return subject
    return state.new("tensor" if subject.kind in DATA else None, [subject], target)


def _target(state: State, name: str, call: Call) -> Device | None:
    given = call.keywords.get("device") or call.get(0)
    if name == "cpu":
        return CPU
    if name == "cuda":
        named = Device("cuda") if is_none(given) else as_device(given)
        unknown = Device("cuda", given if isinstance(given, Thing) else Thing())
        return replace(named, type="cuda", option=named.option and named.type == "cuda") if named else unknown
    if name == "type":
        device = tensor_type(given)
        return device if device != CPU else None
    return target_of(given) or (Device(None, state.new()) if call.open else None)


def run_module(state: State, module: Thing, call: Call) -> Thing:
    return state.new("tensor", at=state.compute(call.node, [module, *call.values], heavy=True))


def call_foreign(state: State, call: Call, receiver: Thing | None = None) -> Thing:
    """Code in another file may wait for the GPU, change what it is given, and move a module."""
    state.emit(Foreign(state.site(call.node), [*flattened(call.values), *([receiver] if receiver else [])]))
    state.emit(Wait(state.site(call.node)))
    for each in call.values:
        if isinstance(each, Thing) and each.kind == "loader":
            state.element(each, call.node)
        if isinstance(each, Thing) and each.kind == "module" and place(each) == CPU:
            state.store(each.slots, PLACE, state.new())
    asked = as_device(call.keywords.get("device") or call.keywords.get("device_map"))
    return state.new(parts=[each for each in call.values if kind(each) == "module"], at=asked and state.resolved(asked))


@method("module", "register_buffer register_parameter add_module register_module")
def _register(state: State, module: Thing, name: str, call: Call) -> Value:
    if isinstance(key := constant(call.get(0, "name")), str):
        given = call.get(1)
        state.assign(
            module.slots, key, given if given and kind(given) == "module" else Thing("parameter", parent=module)
        )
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
    if name in HARMLESS or name in ("append", "extend", "modules", "children", "named_modules", "named_children"):
        return state.new()
    # A submodule, or a method such as generate(), which may wait.
    result = run_module(state, module, call)
    call_foreign(state, call)
    return result


def _tensor_method(state: State, tensor: Thing, name: str, call: Call) -> Value:
    if name.endswith("_") or (tensor.kind == "array" and name in ("fill", "sort", "put", "resize")):
        state.emit(InPlace(state.site(call.node), [tensor]))
        state.compute(call.node, [tensor], heavy=False)
        if name == "copy_" and place(tensor) != place(call.get(0)):
            state.emit(Wait(state.site(call.node)))
        return tensor
    where = state.compute(call.node, [tensor, *call.values], heavy=name in HEAVY)
    return state.new("array" if tensor.kind == "array" else "tensor", at=where)


def call_any(state: State, receiver: Thing, name: str, call: Call) -> Value:
    """The name of the method tells what the receiver is, where nothing else has."""
    if name in ("to", "cuda", "cpu", "to_empty", "type"):
        if target := _target(state, name, call):
            return move(state, receiver, target, call, replaces=name == "to_empty")
        return receiver if receiver.kind == "module" else state.view(receiver, name, call.values, receiver.kind)
    if name in ("parameters", "named_parameters") or (name == "eval" and not call.values):
        if receiver.kind in (None, "imported"):
            receiver.kind = "module"
        return receiver if name == "eval" else state.new("parameters", [receiver], place(receiver))
    if receiver.kind == "module":
        return _module_method(state, receiver, name, call)
    if name == "pin_memory" and receiver.kind in DATA:
        state.use_cuda(call.node)
    if name in VIEWS:
        return state.view(receiver, name, call.values, receiver.kind if receiver.kind in DATA else None)
    if name in ("items", "values") and not call.values:
        values = state.view(receiver, "values", kind="iterator")
        return values if name == "values" else state.new("zip", [state.view(receiver, "keys", kind="range"), values])
    if name in DESCRIBING or name in HARMLESS:
        return Thing(varies=receiver.varies)
    if name == "skipTest":
        raise Jump("raise")
    if name in WAITING:
        state.emit(Wait(state.site(call.node)))
        return state.view(receiver, name, kind="array") if name == "numpy" else state.new()
    if name == "backward":
        state.emit(Backward(state.site(call.node)))
        state.compute(call.node, [receiver], heavy=True)
        return NONE
    if receiver.kind in DATA:
        return _tensor_method(state, receiver, name, call)
    if on_gpu(receiver):
        return _module_method(state, receiver, name, call)
    if any(each.kind == "imported" for each in receiver.ancestry()):
        return call_foreign(state, call)
    for each in call.values:
        if kind(each) in ("loader", "module", "optimizer"):
            return call_foreign(state, call, receiver)
    state.read(call.node, call.values)
    state.emit(Write(state.site(call.node), [receiver, *call.values]))
    return state.new()
