"""Arithmetic, comparisons and strings, worked out where their operands are known."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from envdoctor.sources.scan.library.collections import concatenate
from envdoctor.sources.scan.model.events import Elapsed
from envdoctor.sources.scan.model.state import Call, State
from envdoctor.sources.scan.model.things import Clock, ForkResult
from envdoctor.sources.scan.model.values import (
    DATA,
    Const,
    Device,
    Ref,
    Thing,
    Value,
    constant,
    contents,
    exact_items,
    is_option,
    kind,
    on_gpu,
    place,
    things_among,
    varying,
)

ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
}
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.In: lambda part, whole: part in whole,
    ast.NotIn: lambda part, whole: part not in whole,
}
# Constants stay small, whatever a file does with them.
LONGEST_TEXT = 200
LARGEST_NUMBER = 1 << 62
PLACEHOLDER = re.compile(r"\{\w*(?::d)?\}|%[dis]")


def const(value: object, option: bool = False) -> Value:
    """Makes a constant, or an unknown object in place of a huge one."""
    if isinstance(value, (str, bytes)) and len(value) > LONGEST_TEXT:
        return Thing()
    if isinstance(value, int) and abs(value) >= LARGEST_NUMBER:
        return Thing()
    return Const(value, option)


def _as_text(value: Value) -> str | None:
    if isinstance(value, Const):
        return str(value.value)
    if isinstance(value, Device) and not varying([value]):
        return str(value)
    return None


def text(state: State, node: ast.AST, pieces: list[Value]) -> Value:
    """Joins pieces into a string, which may name a device."""
    state.read(node, pieces)
    texts = [_as_text(piece) for piece in pieces]
    if None not in texts:
        return const("".join(filter(None, texts)), is_option(*pieces))
    if len(pieces) == 2 and texts[0] == "cuda:" and isinstance(pieces[1], Thing):
        return Device("cuda", pieces[1], text=True)
    return Thing(varies=varying(pieces))


def formatted(state: State, node: ast.AST, template: Const, values: list[Value]) -> Value:
    """Fills in a template. Only one that ends in its one placeholder, such as "cuda:%d", is worked out."""
    before, *after = PLACEHOLDER.split(template.value)
    if len(values) == 1 and after == [""]:
        return text(state, node, [Const(before, template.option), values[0]])
    state.read(node, values)
    return Thing(varies=varying(values))


def string_method(state: State, receiver: Const | Device, name: str, call: Call) -> Value:
    """Follows a method of a string that is known."""
    if isinstance(receiver, Const) and name == "format":
        return formatted(state, call.node, receiver, call.values)
    string = receiver.value if isinstance(receiver, Const) else str(receiver)
    arguments = [constant(argument) for argument in call.args]
    if name in ("startswith", "endswith") and len(arguments) == 1 and isinstance(arguments[0], str):
        return Const(getattr(string, name)(arguments[0]), receiver.option)
    if name in ("lower", "upper", "strip") and isinstance(receiver, Const) and not arguments:
        return Const(getattr(string, name)(), receiver.option)
    return Thing(varies=varying(call.values))


def _on_constants(state: State, node: ast.AST, operation: ast.operator, left: Value, right: Value) -> Value | None:
    if not isinstance(left, Const):
        return None
    first, second = left.value, constant(right)
    if isinstance(first, str) and isinstance(operation, ast.Mod):
        return formatted(state, node, left, contents(right) or [right])
    if isinstance(first, str) and isinstance(operation, ast.Add):
        return text(state, node, [left, right])
    if isinstance(first, int) and isinstance(second, int) and type(operation) in ARITHMETIC:
        if second == 0 and not isinstance(operation, ast.Add):
            return Thing()
        return const(ARITHMETIC[type(operation)](first, second), is_option(left, right))
    return None


def _on_clocks(state: State, node: ast.AST, operation: ast.operator, left: Value, right: Value) -> Value | None:
    if isinstance(right, Clock) and right.kind == "clock":
        if isinstance(left, Clock) and left.kind == "clock":
            if isinstance(operation, ast.Sub):
                state.emit(Elapsed(state.site(node), right.read_at, left.read_at))
            return state.new("counter")
        # As in `total -= clock()`, and later `total += clock()`.
        if isinstance(operation, ast.Sub):
            return Clock("negated clock", state.varies, read_at=right.read_at)
        if isinstance(operation, ast.Add) and isinstance(left, Clock):
            state.emit(Elapsed(state.site(node), left.read_at, right.read_at))
    if isinstance(operation, ast.Mult | ast.Div | ast.FloorDiv):
        # It is the same reading in other units.
        if kind(left) == "clock" and constant(right):
            return left
        if kind(right) == "clock" and constant(left):
            return right
    return None


def _is_tensor(operand: Thing) -> bool:
    # What a model is given and keeps counts as having moved with it, though it may be a mere number.
    is_only_kept = operand.kind is None and operand.parent is None and not operand.parts
    return operand.kind in DATA or (on_gpu(operand) and not is_only_kept)


def _on_objects(state: State, node: ast.AST, operation: ast.AST, left: Value, right: Value) -> Value:
    """Follows an operation on tensors, or else on objects of which little is known."""
    tensors = [operand for operand in things_among((left, right)) if _is_tensor(operand)]
    if not tensors:
        counts = "counter" in (kind(left), kind(right))
        return Thing("counter" if counts else None, varying((left, right)))
    where = state.compute(node, tensors, heavy=isinstance(operation, ast.MatMult))
    if isinstance(left, Const) or isinstance(right, Const):
        return state.view(tensors[0], type(operation).__name__, [left, right], tensors[0].kind)
    only_arrays = all(tensor.kind == "array" for tensor in tensors)
    return state.new("array" if only_arrays else "tensor", at=where)


def binary(state: State, node: ast.AST, operation: ast.operator, left: Value, right: Value) -> Value:
    """Follows an operator such as + or %."""
    if found := _on_constants(state, node, operation, left, right):
        return found
    if found := _on_clocks(state, node, operation, left, right):
        return found
    if isinstance(operation, ast.Add) and {kind(left), kind(right)} & {"list", "parameters"}:
        return concatenate(state, [left, right], node)
    if isinstance(operation, ast.Mod) and kind(left) == "rank":
        return left
    return _on_objects(state, node, operation, left, right)


def _comparable(value: Value) -> Any:
    """Gives the value for Python to compare, or NotImplemented."""
    if isinstance(value, Const):
        return value.value
    if isinstance(value, Device) and value.type:
        return str(value)
    held = exact_items(value)
    if held is not None and all(isinstance(item, Const) for item in held):
        return [constant(item) for item in held]
    return NotImplemented


def _is_never_none(value: Value) -> bool:
    if isinstance(value, Ref):
        return not value.name.startswith("torch.version")
    return kind(value) in ("module", "optimizer", "tensor", "stream", "event")


def compare(state: State, node: ast.AST, operation: ast.cmpop, left: Value, right: Value) -> Value:
    """Follows an operator such as == or `in`."""
    first, second = _comparable(left), _comparable(right)
    if first is not NotImplemented and second is not NotImplemented:
        if isinstance(left, Device) and second == left.type:
            first = second  # `device == "cuda"` is meant to hold for any GPU
        try:
            return Const(COMPARISONS[type(operation)](first, second), is_option(left, right, *contents(right)))
        except TypeError:
            return Thing()
    if isinstance(operation, ast.Is | ast.IsNot):
        if second is None and _is_never_none(left):
            return Const(isinstance(operation, ast.IsNot))
        return Thing(varies=varying((left, right)))
    if isinstance(left, ForkResult) and second == 0:
        return left  # it is true in the parent, and the branch turns `== 0` round
    if place(left) and isinstance(operation, ast.In | ast.NotIn):
        state.wait(node)
    return _on_objects(state, node, operation, left, right)
