"""What a variable holds where two paths meet, and in any round of a loop."""

from dataclasses import replace

from envdoctor.sources.scan.model.values import (
    DATA,
    PLACE,
    Const,
    Device,
    Items,
    Loop,
    Ref,
    Thing,
    Value,
    as_device,
    constant,
    is_none,
    kind,
    on_gpu,
    place,
    varying,
)

MOST_SAMPLES = 8


def same(one: Value, other: Value) -> bool:
    if isinstance(one, Const) and isinstance(other, Const):
        return type(one.value) is type(other.value) and bool(one.value == other.value)
    return one == other


def _gpu(value: Value) -> Device | None:
    """A number alone is not taken for a device."""
    device = None if isinstance(constant(value), int) else as_device(value) or place(value)
    return device if device and device.type == "cuda" else None


def _names_cuda(value: Value) -> bool:
    return _gpu(value) is not None or (isinstance(value, Ref) and value.name.startswith("torch.cuda."))


def join(usual: Value, other: Value, by_default: bool, with_gpu: bool) -> Value:
    """With `by_default`, `usual` is what a run with no options gives. With a GPU, the path that uses it wins."""
    if same(usual, other):
        return other if isinstance(other, Const | Device) and other.option else usual
    if isinstance(usual, Items) and isinstance(other, Items):
        return Items(tuple(dict.fromkeys(usual.values + other.values))[:MOST_SAMPLES], False)
    if with_gpu and _names_cuda(usual) != _names_cuda(other):
        return usual if _names_cuda(usual) else other
    if with_gpu and is_none(usual) != is_none(other):
        present = other if is_none(usual) else usual
        if not isinstance(present, Const):
            return present
    if isinstance(usual, Thing) and isinstance(other, Thing) and not (by_default and usual.kind in DATA):
        return _either(usual, other, with_gpu)
    if by_default:
        return replace(usual, option=True) if isinstance(usual, Const | Device) else usual
    if with_gpu and _gpu(usual) and _gpu(other):
        return Device("cuda", Thing(), text=True)
    return Thing(varies=varying((usual, other)))


def _either(one: Thing, other: Thing, with_gpu: bool) -> Thing:
    shared = one.kind if one.kind == other.kind else None
    either = Thing(varies=one.varies | other.varies, parts=(one, other))
    if shared in (*DATA, "module", "optimizer", "counter", "parameters"):
        either.kind = shared
    elif shared in ("loader", "rank", "logger"):
        return one
    if (first := place(one)) and (second := place(other)):
        either.slots[PLACE] = join(first, second, False, with_gpu)
    return either


def widen(before: Value, after: Value, loops: frozenset[Loop], with_gpu: bool) -> Value:
    """Stands for the value at the start of any round, given those before and after the first."""
    if same(before, after):
        return before
    if isinstance(before, Items | Device):
        return join(before, after, False, with_gpu)
    if all(kind(each) == "counter" or type(constant(each)) in (int, float) for each in (before, after)):
        return Thing("counter", loops)
    widened = Thing(kind(after) if kind(before) == kind(after) and kind(after) in DATA else None, loops)
    if (where := place(after)) and (on_gpu(after) or where == place(before)):
        widened.slots[PLACE] = where
    return widened
