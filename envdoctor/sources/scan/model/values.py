"""What an expression is known to be. Values are compared by identity, which is how aliases are followed."""

from __future__ import annotations

import ast
import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

# fmt: off
Kind = Literal[
    "tensor", "parameter", "batch", "array", "dtype", "module", "parameters", "optimizer", "loader", "dataset",
    "event", "stream", "selection", "list", "dict", "zip", "range", "progress", "iterator", "counter", "rank",
    "clock", "imported", "parser", "options", "context", "process", "pool", "experiment", "logger", "partial",
    "super", "generator", "slice", "scaler", "type test", "negated clock",
]
# fmt: on
# Keys of `Thing.slots` that no attribute can have.
PLACE, ITEMS, ANY_KEY = ("place",), ("items",), ("item",)
DATA = ("tensor", "parameter", "batch", "array")
DEVICE = re.compile(r"(cpu|cuda|meta|xla|mps|xpu)(?::(.*))?", re.DOTALL)
LARGEST_FAMILY = 300


@dataclass(eq=False, slots=True)
class Const:
    """With `option`, it is only a default, which the command line or the environment can change."""

    value: Any
    option: bool = False


@dataclass(frozen=True, slots=True)
class Ref:
    """Something in a library whose behaviour is known, by its full name."""

    name: str


@dataclass(frozen=True, slots=True)
class Device:
    """An unknown `type` is None. An `index` of None is the current GPU. With `text`, it is a string that names one."""

    type: str | None
    index: int | Thing | None = None
    option: bool = field(default=False, compare=False)
    text: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return f"{self.type}" + ("" if self.index is None else f":{self.index if isinstance(self.index, int) else 'N'}")


@dataclass(frozen=True, slots=True)
class Items:
    """What a list holds. Unless `exact`, these are samples, of an unknown number."""

    values: tuple[Value, ...]
    exact: bool


@dataclass(eq=False, slots=True)
class Scope:
    parent: Scope | None = None
    function: Function | None = None
    slots: Slots = field(default_factory=dict)
    declared: dict[str, Scope] = field(default_factory=dict)

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent


@dataclass(eq=False, slots=True)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Value]
    owner: Class | None = None
    receiver: Value | None = None
    decorators: tuple[str, ...] = ()


@dataclass(eq=False, slots=True)
class Class:
    node: ast.ClassDef
    bases: list[Value]
    slots: Slots = field(default_factory=dict)
    lineage: list[Class] = field(default_factory=list)

    def find(self, name: str) -> Value | None:
        return next((each.slots[name] for each in self.lineage if name in each.slots), None)

    def foreign_bases(self) -> list[Value]:
        return [base for each in self.lineage for base in each.bases if not isinstance(base, Class)]


@dataclass(eq=False, slots=True)
class Loop:
    """An `unrolled` loop is followed once for each of its few items, and any other once for them all."""

    node: ast.AST
    scope: Scope
    guards: int
    unrolled: bool = False
    rounds: int | None = None


@dataclass(eq=False, slots=True)
class Thing:
    """Any other object, of which nothing may be known.

    It is another object, or has other contents, in each round of the loops in `varies`. It is an attribute (with
    `name`), an item or a view of `parent`, and is made of `parts`. `detail` belongs to its `kind`.
    """

    kind: Kind | None = None
    varies: frozenset[Loop] = frozenset()
    parent: Thing | None = None
    name: str | None = None
    parts: tuple[Value, ...] = ()
    cls: Class | None = None
    detail: Any = None
    slots: Slots = field(default_factory=dict)

    def ancestry(self) -> Iterator[Thing]:
        thing: Thing | None = self
        while thing:
            yield thing
            thing = thing.parent


Value = Const | Ref | Device | Items | Function | Class | Thing
Slots = dict[Hashable, Value]
CPU = Device("cpu")
NONE = Const(None)


def kind(value: Value | None) -> Kind | None:
    return value.kind if isinstance(value, Thing) else None


def constant(value: Value | None) -> Any:
    """None also where it is not a constant."""
    return value.value if isinstance(value, Const) else None


def is_none(value: Value | None) -> bool:
    return value is None or (isinstance(value, Const) and value.value is None)


def is_option(*values: Value | None) -> bool:
    return any(isinstance(value, Const | Device) and value.option for value in values)


def place(value: Value | None) -> Device | None:
    """Where a tensor or a module is, if that is known."""
    while isinstance(value, Thing):
        if (found := value.slots.get(PLACE)) is not None:
            return found if isinstance(found, Device) else None
        value = value.parent
    return None


def on_gpu(value: Value | None) -> bool:
    found = place(value)
    return found is not None and found.type == "cuda"


def as_device(value: Value | None) -> Device | None:
    """The device that a value names, as torch reads it."""
    if isinstance(value, Device):
        return value
    if isinstance(value, Const):
        if type(value.value) is int:
            return Device("cuda", value.value if value.value >= 0 else Thing(), value.option, True)
        if isinstance(value.value, str) and (match := DEVICE.fullmatch(value.value)):
            known = match[2] is None or re.fullmatch("[0-9]{1,4}", match[2])
            index = (None if match[2] is None else int(match[2])) if known else Thing()
            return Device(match[1], index, value.option, True)
    if isinstance(value, Thing) and value.kind == "rank":
        return Device("cuda", value, text=True)
    return None


def items(value: Value | None) -> Items | None:
    found = value.slots.get(ITEMS) if isinstance(value, Thing) else None
    return found if isinstance(found, Items) else None


def entries(value: Value | None) -> dict[Any, Value]:
    """What a dictionary is known to hold under constant keys."""
    slots = value.slots if isinstance(value, Thing) else {}
    return {key[1]: each for key, each in slots.items() if isinstance(key, tuple) and key[0] == "item" and key[1:]}


def contents(value: Value) -> list[Value]:
    """What a list or a dictionary holds."""
    if not isinstance(value, Thing) or value.kind not in ("list", "dict"):
        return []
    if found := items(value):
        return list(found.values)
    return [each for key, each in value.slots.items() if isinstance(key, tuple) and key[0] == "item"]


def flattened(values: Iterable[Value], depth: int = 2) -> Iterator[Value]:
    for value in values:
        yield value
        if depth:
            yield from flattened(contents(value)[:20], depth - 1)


def family(root: Thing) -> list[Thing]:
    """A module and what moves with it. Plain tensors among its attributes do not."""
    found = {root: None}
    waiting = [root]
    while waiting and len(found) < LARGEST_FAMILY:
        thing = waiting.pop()
        for each in (*thing.parts, *thing.slots.values(), *contents(thing)):
            moves = kind(each) in (None, "module", "parameter", "list", "dict")
            if isinstance(each, Thing) and moves and each not in found:
                found[each] = None
                waiting.append(each)
    return list(found)


def varying(values: Iterable[Value | None]) -> frozenset[Loop]:
    loops: frozenset[Loop] = frozenset()
    for value in values:
        index = value.index if isinstance(value, Device) else value
        if isinstance(index, Thing) and index.varies:
            loops |= index.varies
    return loops


def rounds(iterable: Value) -> int | None:
    """How many rounds a loop over a range has, by default."""
    if not isinstance(iterable, Thing):
        return None
    if iterable.kind == "progress":
        return rounds(iterable.parts[0])
    return iterable.detail if iterable.kind == "range" and isinstance(iterable.detail, int) else None


def truth(value: Value) -> bool | None:
    if isinstance(value, Const):
        return bool(value.value)
    if isinstance(value, Thing):
        found = items(value)
        return bool(found.values) if found and found.exact else None
    return None if isinstance(value, Ref) else True
