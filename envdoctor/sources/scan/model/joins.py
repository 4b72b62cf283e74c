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
    is_option,
    kind,
    on_gpu,
    place,
    varying,
)

MOST_SAMPLES = 8


def same(one: Value, other: Value) -> bool:
    """Tells whether two values are one object, or equal constants."""
    if isinstance(one, Const) and isinstance(other, Const):
        return type(one.value) is type(other.value) and bool(one.value == other.value)
    return one == other


def _is_of_a_gpu(value: Value) -> bool:
    """Tells whether a value names a GPU or is on one. A number alone is not taken for a device."""
    if isinstance(constant(value), int):
        return False
    device = as_device(value) or place(value)
    return device is not None and device.type == "cuda"


def _names_cuda(value: Value) -> bool:
    return _is_of_a_gpu(value) or (isinstance(value, Ref) and value.name.startswith("torch.cuda."))


def _preferred_with_gpu(one: Value, other: Value) -> Value | None:
    """Chooses the value that uses the GPU over one that does not, and an object over None."""
    if _names_cuda(one) != _names_cuda(other):
        return one if _names_cuda(one) else other
    if is_none(one) and not isinstance(other, Const):
        return other
    if is_none(other) and not isinstance(one, Const):
        return one
    return None


def as_default(value: Value) -> Value:
    """Marks a constant or a device as one that an option can change."""
    return replace(value, option=True) if isinstance(value, Const | Device) else value


def join(usual: Value, other: Value, by_default: bool, with_gpu: bool) -> Value:
    """Gives one value for those of two paths. With `by_default`, `usual` is what a run with no options gives."""
    if same(usual, other):
        return other if is_option(other) else usual
    if isinstance(usual, Items) and isinstance(other, Items):
        samples = tuple(dict.fromkeys(usual.values + other.values))
        return Items(samples[:MOST_SAMPLES], exact=False)
    if with_gpu and (preferred := _preferred_with_gpu(usual, other)):
        return preferred
    if isinstance(usual, Thing) and isinstance(other, Thing) and not (by_default and usual.kind in DATA):
        return _either(usual, other, with_gpu)
    if by_default:
        return as_default(usual)
    if with_gpu and _is_of_a_gpu(usual) and _is_of_a_gpu(other):
        return Device("cuda", Thing(), text=True)
    return Thing(varies=varying((usual, other)))


def _either(one: Thing, other: Thing, with_gpu: bool) -> Thing:
    """Makes an object that is one of two."""
    shared = one.kind if one.kind == other.kind else None
    either = Thing(varies=one.varies | other.varies, parts=(one, other))
    if shared in (*DATA, "module", "optimizer", "counter", "parameters"):
        either.kind = shared
    elif shared in ("loader", "rank", "logger"):
        return one
    first, second = place(one), place(other)
    if first and second:
        either.slots[PLACE] = join(first, second, False, with_gpu)
    return either


def _is_number(value: Value) -> bool:
    return kind(value) == "counter" or type(constant(value)) in (int, float)


def widen(before: Value, after: Value, loops: frozenset[Loop], with_gpu: bool) -> Value:
    """Gives the value at the start of any round, from those before and after the first."""
    if same(before, after):
        return before
    if isinstance(before, Items | Device):
        return join(before, after, False, with_gpu)
    if _is_number(before) and _is_number(after):
        return Thing("counter", loops)
    widened = Thing(varies=loops)
    if kind(before) == kind(after) and kind(after) in DATA:
        widened.kind = kind(after)
    where = place(after)
    if where and (on_gpu(after) or where == place(before)):
        widened.slots[PLACE] = where
    return widened
