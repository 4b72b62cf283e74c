"""Arithmetic, comparisons and strings, worked out where their operands are known."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from envdoctor.sources.scan.library.collections import concatenate
from envdoctor.sources.scan.model.events import Child, Elapsed, Wait
from envdoctor.sources.scan.model.state import Call, State
from envdoctor.sources.scan.model.values import (
    DATA,
    Const,
    Device,
    Ref,
    Thing,
    Value,
    constant,
    contents,
    is_option,
    items,
    kind,
    on_gpu,
    place,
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
HOLE = re.compile(r"\{\w*(?::d)?\}|%[dis]")


def small(value: object) -> bool:
    return (
        len(value) <= LONGEST_TEXT
        if isinstance(value, str | bytes)
        else abs(value) < LARGEST_NUMBER
        if isinstance(value, int)
        else True
    )


def text(state: State, node: ast.AST, pieces: list[Value]) -> Value:
    """Pieces joined into a string, which may name a device."""
    state.read(node, pieces)
    if all(isinstance(each, Const) or (isinstance(each, Device) and not varying([each])) for each in pieces):
        joined = "".join(str(each.value if isinstance(each, Const) else each) for each in pieces)
        return Const(joined, is_option(*pieces)) if small(joined) else Thing()
    if len(pieces) == 2 and constant(pieces[0]) == "cuda:" and isinstance(pieces[1], Thing):
        return Device("cuda", pieces[1], text=True)
    return Thing(varies=varying(pieces))


def formatted(state: State, node: ast.AST, template: Const, values: list[Value]) -> Value:
    before, *after = HOLE.split(template.value)
    if len(values) == 1 and after == [""]:
        return text(state, node, [Const(before, template.option), values[0]])
    state.read(node, values)
    return Thing(varies=varying(values))


def string_method(state: State, receiver: Const | Device, name: str, call: Call) -> Value:
    if isinstance(receiver, Const) and name == "format":
        return formatted(state, call.node, receiver, call.values)
    string = receiver.value if isinstance(receiver, Const) else str(receiver)
    arguments = [constant(each) for each in call.args]
    if name in ("startswith", "endswith") and len(arguments) == 1 and isinstance(arguments[0], str):
        return Const(getattr(string, name)(arguments[0]), receiver.option)
    if name in ("lower", "upper", "strip") and isinstance(receiver, Const) and not arguments:
        return Const(getattr(string, name)(), receiver.option)
    return Thing(varies=varying(call.values))


def _on_tensors(state: State, node: ast.AST, operation: ast.AST, left: Value, right: Value) -> Value | None:
    operands = [each for each in (left, right) if isinstance(each, Thing) and (each.kind in DATA or on_gpu(each))]
    if not operands:
        return None
    where = state.compute(node, operands, heavy=isinstance(operation, ast.MatMult))
    if isinstance(left, Const) or isinstance(right, Const):
        return state.view(operands[0], type(operation).__name__, [left, right], operands[0].kind)
    return state.new("array" if all(each.kind == "array" for each in operands) else "tensor", at=where)


def binary(state: State, node: ast.AST, operation: ast.operator, left: Value, right: Value) -> Value:
    first, second = constant(left), constant(right)
    if isinstance(left, Const) and isinstance(first, str) and isinstance(operation, ast.Mod):
        return formatted(state, node, left, contents(right) or [right])
    if isinstance(first, str) and isinstance(operation, ast.Add):
        return text(state, node, [left, right])
    if isinstance(first, int) and isinstance(second, int) and type(operation) in ARITHMETIC:
        result = ARITHMETIC[type(operation)](first, second) if second or isinstance(operation, ast.Add) else None
        return Const(result, is_option(left, right)) if result is not None and small(result) else Thing()
    kinds = (kind(left), kind(right))
    if isinstance(left, Thing) and isinstance(right, Thing) and kinds == ("clock", "clock"):
        if isinstance(operation, ast.Sub):
            state.emit(Elapsed(state.site(node), right.detail, left.detail))
        return state.new("counter")
    if isinstance(right, Thing) and right.kind == "clock":
        # As in `total -= clock()`, and later `total += clock()`.
        if isinstance(operation, ast.Sub):
            return Thing("negated clock", state.varies, detail=right.detail)
        if isinstance(operation, ast.Add) and isinstance(left, Thing) and left.kind == "negated clock":
            state.emit(Elapsed(state.site(node), left.detail, right.detail))
    if "clock" in kinds and isinstance(operation, ast.Mult | ast.Div | ast.FloorDiv) and (first or second):
        return left if second else right  # in other units
    if isinstance(operation, ast.Add) and {"list", "parameters"} & set(kinds):
        return concatenate(state, [left, right], Call(node))
    if isinstance(left, Thing) and kinds[0] == "rank" and isinstance(operation, ast.Mod):
        return left
    found = _on_tensors(state, node, operation, left, right)
    return found or Thing("counter" if "counter" in kinds else None, varying((left, right)))


def _plain(value: Value) -> Any:
    """The value for Python to compare, or NotImplemented."""
    if isinstance(value, Const):
        return value.value
    if isinstance(value, Device) and value.type:
        return str(value)
    held = items(value)
    if held and held.exact and all(isinstance(each, Const) for each in held.values):
        return [constant(each) for each in held.values]
    return NotImplemented


def compare(state: State, node: ast.AST, operation: ast.cmpop, left: Value, right: Value) -> Value:
    first, second = _plain(left), _plain(right)
    if first is not NotImplemented and second is not NotImplemented:
        if isinstance(left, Device) and isinstance(second, str) and second == left.type:
            first = second  # `device == "cuda"` is meant to hold for any GPU
        try:
            return Const(COMPARISONS[type(operation)](first, second), is_option(left, right, *contents(right)))
        except TypeError:
            return Thing()
    if isinstance(operation, ast.Is | ast.IsNot):
        present = kind(left) in ("module", "optimizer", "tensor", "stream", "event") or isinstance(left, Ref)
        if second is None and present and not (isinstance(left, Ref) and left.name.startswith("torch.version")):
            return Const(isinstance(operation, ast.IsNot))
        return Thing(varies=varying((left, right)))
    if isinstance(left, Thing) and isinstance(left.detail, Child) and second == 0:
        # Still the result of os.fork(), which is true in the parent. The interpreter turns `== 0` round.
        return left
    if place(left) and isinstance(operation, ast.In | ast.NotIn):
        state.emit(Wait(state.site(node)))
    found = _on_tensors(state, node, operation, left, right)
    return found or Thing("counter" if "counter" in (kind(left), kind(right)) else None, varying((left, right)))
