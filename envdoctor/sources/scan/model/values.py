"""What an expression is known to be. Values are compared by identity, which is how aliases are followed."""

from __future__ import annotations

import ast
import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from envdoctor.sources.scan.source import Source

# fmt: off
Kind = Literal[
    "tensor", "parameter", "batch", "array", "dtype", "module", "parameters", "optimizer", "loader", "dataset",
    "event", "stream", "selection", "list", "dict", "zip", "range", "progress", "iterator", "counter", "rank",
    "clock", "imported", "parser", "options", "context", "process", "pool", "experiment", "logger", "partial",
    "super", "generator", "slice", "scaler", "type test", "negated clock", "namespace",
]
# fmt: on
DATA = ("tensor", "parameter", "batch", "array")

# Keys of `Thing.slots` that no attribute can have. A dictionary's entries are under ("item", key).
PLACE = ("place",)
ITEMS = ("items",)
ANY_KEY = ("item",)

DEVICE_NAME = re.compile(r"(cpu|cuda|meta|xla|mps|xpu)(?::(.*))?", re.DOTALL)
LARGEST_FAMILY = 300
MOST_FLATTENED = 20


@dataclass(eq=False, slots=True)
class Const:
    """A constant. With `option`, it is only a default, which the command line or the environment can change."""

    value: Any
    option: bool = False


@dataclass(frozen=True, slots=True)
class Ref:
    """Something in a library whose behaviour is known, by its full name."""

    name: str


@dataclass(frozen=True, slots=True)
class Device:
    """A torch.device or, with `text`, a string or a number that names one.

    An unknown `type` is None. An `index` of None is the current GPU.
    """

    type: str | None
    index: int | Thing | None = None
    option: bool = field(default=False, compare=False)
    text: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        if self.index is None:
            return f"{self.type}"
        if isinstance(self.index, int):
            return f"{self.type}:{self.index}"
        return f"{self.type}:N"


@dataclass(frozen=True, slots=True)
class Items:
    """The contents of a list. Unless `exact`, these are samples, of an unknown number."""

    values: tuple[Value, ...]
    exact: bool


@dataclass(eq=False, slots=True)
class Scope:
    """The variables of a file, a class body or one call. `declared` says where its global and nonlocal names live.

    `starred` holds the modules from which a file imports *.
    """

    source: Source
    parent: Scope | None = None
    function: Function | None = None
    slots: Slots = field(default_factory=dict)
    declared: dict[str, Scope] = field(default_factory=dict)
    starred: list[Value] = field(default_factory=list)

    @property
    def outermost(self) -> Scope:
        """The scope of the file."""
        return self.parent.outermost if self.parent else self

    def chain(self) -> Iterator[Scope]:
        """Gives this scope, and then those around it."""
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def find(self, dotted_name: str) -> Value | None:
        """Gives what a name such as `self.model` or `torch.cuda.init` holds now, without following any code."""
        variable, *attributes = dotted_name.split(".")
        value = next((scope.slots[variable] for scope in self.chain() if variable in scope.slots), None)
        for attribute in attributes:
            if isinstance(value, Ref):
                value = Ref(f"{value.name}.{attribute}")
            elif isinstance(value, Thing):
                value = value.slots.get(attribute)
            else:
                return None
        return value


@dataclass(eq=False, slots=True)
class Function:
    """A function whose source is at hand, with the `statement` and the `scope` that define it.

    A method has an `owner`, and a `receiver` once it is bound.
    """

    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    statement: ast.stmt
    scope: Scope
    defaults: dict[str, Value]
    owner: Class | None = None
    receiver: Value | None = None
    decorators: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "")

    def bound_to(self, receiver: Value | None) -> Function:
        return Function(self.node, self.statement, self.scope, self.defaults, self.owner, receiver, self.decorators)


@dataclass(eq=False, slots=True)
class Class:
    """A class whose source is at hand. Its `lineage` is itself, and then its ancestors whose source is at hand."""

    node: ast.ClassDef
    bases: list[Value]
    slots: Slots = field(default_factory=dict)
    lineage: list[Class] = field(default_factory=list)

    def find(self, name: str, after: Class | None = None) -> Value | None:
        """Looks up a member, in the whole lineage or in the part that comes `after` a class."""
        start = self.lineage.index(after) + 1 if after else 0
        for ancestor in self.lineage[start:]:
            if name in ancestor.slots:
                return ancestor.slots[name]
        return None

    def has_method(self, name: str) -> bool:
        return isinstance(self.find(name), Function)

    def library_bases(self) -> list[str]:
        """Gives the full names of the classes in known libraries that it inherits from."""
        names = []
        for ancestor in self.lineage:
            names += [base.name for base in ancestor.bases if isinstance(base, Ref)]
        return names


@dataclass(eq=False, slots=True)
class Loop:
    """One run of a loop, which began under this many `guards`.

    An `unrolled` loop is followed once for each of its few items, and any other once for them all.
    """

    node: ast.AST
    scope: Scope
    guards: int
    unrolled: bool = False
    rounds: int | None = None


@dataclass(eq=False, slots=True)
class Thing:
    """Any other object, of which nothing may be known. things.py has the subclasses of which more is known.

    It is another object, or has other contents, in each round of the loops in `varies`. It is an attribute (with
    `name`), an item or a view of `parent`, and is made of `parts`.
    """

    kind: Kind | None = None
    varies: frozenset[Loop] = frozenset()
    parent: Thing | None = None
    name: str | None = None
    parts: tuple[Value, ...] = ()
    cls: Class | None = None
    slots: Slots = field(default_factory=dict)

    def ancestry(self) -> Iterator[Thing]:
        """Gives this object, then the one that it is an attribute, item or view of, and so on."""
        thing: Thing | None = self
        while thing:
            yield thing
            thing = thing.parent

    def has_method(self, name: str) -> bool:
        return self.cls is not None and self.cls.has_method(name)


@dataclass(eq=False, slots=True)
class ShallowCopy(Thing):
    """A copy of a batch, which is its `parent`. To replace one of its tensors leaves the batch alone."""


def original(thing: Thing) -> Thing:
    """Gives the batch behind a copy whose tensors are still those of the batch, and any other object itself."""
    while isinstance(thing, ShallowCopy) and thing.parent and PLACE not in thing.slots:
        thing = thing.parent
    return thing


Value = Const | Ref | Device | Items | Function | Class | Thing
Slots = dict[Hashable, Value]
CPU = Device("cpu")
NONE = Const(None)


def kind(value: Value | None) -> Kind | None:
    return value.kind if isinstance(value, Thing) else None


def constant(value: Value | None) -> Any:
    """Gives the Python value of a constant, and None for anything else."""
    return value.value if isinstance(value, Const) else None


def is_none(value: Value | None) -> bool:
    """Tells whether an argument is None or was left out."""
    return value is None or (isinstance(value, Const) and value.value is None)


def is_option(*values: Value | None) -> bool:
    """Tells whether any of the values is only a default."""
    return any(isinstance(value, Const | Device) and value.option for value in values)


def things_among(values: Iterable[Value | None]) -> list[Thing]:
    return [value for value in values if isinstance(value, Thing)]


def place(value: Value | None) -> Device | None:
    """Gives the device that a tensor or a module is on, if that is known."""
    while isinstance(value, Thing):
        if PLACE in value.slots:
            found = value.slots[PLACE]
            return found if isinstance(found, Device) else None
        value = value.parent
    return None


def places(values: Iterable[Value]) -> list[Device]:
    """Gives the devices of those values whose device is known."""
    return list(filter(None, map(place, values)))


def on_gpu(value: Value | None) -> bool:
    found = place(value)
    return found is not None and found.type == "cuda"


def as_device(value: Value | None) -> Device | None:
    """Gives the device that a value names, as torch reads it."""
    if isinstance(value, Device):
        return value
    if isinstance(value, Const):
        return _named_device(value)
    if isinstance(value, Thing) and value.kind == "rank":
        return Device("cuda", value, text=True)
    return None


def _named_device(name: Const) -> Device | None:
    index: int | Thing | None
    if type(name.value) is int:
        index = name.value if name.value >= 0 else Thing()
        return Device("cuda", index, name.option, text=True)
    match = isinstance(name.value, str) and DEVICE_NAME.fullmatch(name.value)
    if not match:
        return None
    device_type, number = match.groups()
    if number is None:
        index = None
    elif re.fullmatch("[0-9]{1,4}", number):
        index = int(number)
    else:
        index = Thing()
    return Device(device_type, index, name.option, text=True)


def as_gpu(value: Value | None) -> Device:
    """Gives the device that a value names where torch takes it for a GPU, as `.cuda(value)` does."""
    if is_none(value):
        return Device("cuda")
    if named := as_device(value):
        return named
    return Device("cuda", value if isinstance(value, Thing) else Thing())


def items(value: Value | None) -> Items | None:
    """Gives the contents of a list, and None for anything else."""
    if not isinstance(value, Thing):
        return None
    found = value.slots.get(ITEMS)
    return found if isinstance(found, Items) else None


def exact_items(value: Value | None) -> tuple[Value, ...] | None:
    """Gives the items of a list if all of them are known."""
    held = items(value)
    return held.values if held and held.exact else None


def entries(value: Value | None) -> dict[Any, Value]:
    """Gives what a dictionary is known to hold under constant keys."""
    found = {}
    if isinstance(value, Thing):
        for key, entry in value.slots.items():
            if isinstance(key, tuple) and key[0] == "item" and key != ANY_KEY:
                found[key[1]] = entry
    return found


def contents(value: Value) -> list[Value]:
    """Gives what a list or a dictionary holds."""
    if not isinstance(value, Thing) or value.kind not in ("list", "dict"):
        return []
    if held := items(value):
        return list(held.values)
    return [entry for key, entry in value.slots.items() if isinstance(key, tuple) and key[0] == "item"]


def flattened(values: Iterable[Value], depth: int = 2) -> list[Value]:
    """Gives the values, and what the lists and dictionaries among them hold."""
    found = []
    for value in values:
        found.append(value)
        if depth and isinstance(value, Thing) and value.kind in ("list", "dict"):
            found += flattened(contents(value)[:MOST_FLATTENED], depth - 1)
    return found


def family(root: Thing) -> list[Thing]:
    """Gives a module and what moves with it. Plain tensors among its attributes do not."""
    found = {root: None}
    waiting = [root]
    while waiting and len(found) < LARGEST_FAMILY:
        thing = waiting.pop()
        for member in things_among((*thing.parts, *thing.slots.values(), *contents(thing))):
            if member.kind in (None, "module", "parameter", "list", "dict") and member not in found:
                found[member] = None
                waiting.append(member)
    return list(found)


def varying(values: Iterable[Value | None]) -> frozenset[Loop]:
    """Gives the loops in which any of the values differs from round to round."""
    loops: frozenset[Loop] = frozenset()
    for value in values:
        changing = value.index if isinstance(value, Device) else value
        if isinstance(changing, Thing) and changing.varies:
            loops |= changing.varies
    return loops


def truth(value: Value) -> bool | None:
    """Tells whether a value counts as true, or gives None if that is not known."""
    if isinstance(value, Const):
        return bool(value.value)
    if isinstance(value, Thing):
        held = exact_items(value)
        return None if held is None else bool(held)
    if isinstance(value, Ref):
        return None
    return True
