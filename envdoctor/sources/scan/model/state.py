"""The state of a program that is being followed. Every assignment is journalled, so that a branch can be undone."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from envdoctor.sources.scan.model.events import Cuda, Event, Frame, Guard, Site, Wait, Work
from envdoctor.sources.scan.model.values import (
    CPU,
    ITEMS,
    NONE,
    PLACE,
    Const,
    Device,
    Items,
    Kind,
    Loop,
    Scope,
    Slots,
    Thing,
    Value,
    flattened,
    on_gpu,
    place,
    varying,
)

How = Literal["return", "raise", "break", "continue"]
Changes = dict[tuple[int, Hashable], tuple[Slots, Value]]


class Jump(Exception):
    """Control leaves the block. A "raise" is also an exit from the program."""

    def __init__(self, how: How) -> None:
        self.how = how


@dataclass(slots=True)
class Call:
    """With `open`, there may be more arguments than are known."""

    node: ast.AST
    args: list[Value] = field(default_factory=list)
    keywords: dict[str, Value] = field(default_factory=dict)
    open: bool = False

    def get(self, position: int | None, name: str = "") -> Value | None:
        return self.args[position] if position is not None and position < len(self.args) else self.keywords.get(name)

    @property
    def values(self) -> list[Value]:
        return [*self.args, *self.keywords.values()]


class State(ABC):
    """A file is followed on a machine `with_gpu`, and again on one without. `process` holds what is global to one."""

    def __init__(self, with_gpu: bool) -> None:
        self.with_gpu = with_gpu
        self.events: list[Event] = []
        self.journal: list[tuple[Slots, Hashable, Value | None]] = []
        self.ticks: dict[tuple[int, Hashable], int] = {}
        self.tick = 1
        self.scope = self.globals = Scope()
        self.statement: ast.stmt = ast.Pass()
        self.callers: tuple[Frame, ...] = ()
        self.guards: tuple[Guard, ...] = ()
        self.loops: tuple[Loop, ...] = ()
        self.varies: frozenset[Loop] = frozenset()
        self.caught = False
        self.under_main = False
        self.process: Slots = {"gpu": Device("cuda", 0), "default device": CPU, "start method": NONE}

    @abstractmethod
    def call(self, callee: Value, call: Call) -> Value: ...

    @abstractmethod
    def attribute(self, holder: Value, name: str, node: ast.AST) -> Value: ...

    @abstractmethod
    def set_attribute(self, holder: Value, name: str, value: Value, node: ast.AST) -> None: ...

    @abstractmethod
    def element(self, iterable: Value, node: ast.AST) -> Value:
        """Any one of the things that iterating gives."""

    @abstractmethod
    def repeat(self, node: ast.AST, body: Callable[[], object], rounds: int | None = None) -> None:
        """Follows `body` as that of a loop."""

    def store(self, slots: Slots, key: Hashable, value: Value) -> None:
        self.journal.append((slots, key, slots.get(key)))
        slots[key] = value

    def assign(self, slots: Slots, key: Hashable, value: Value) -> None:
        """A store that the program itself makes."""
        if slots.get(key) != value:
            self.ticks[id(slots), key] = self.tick
        self.store(slots, key, value)

    def rewind(self, mark: int) -> Changes:
        """Undoes the stores since the journal had this length, and returns them."""
        changes: Changes = {}
        while len(self.journal) > mark:
            slots, key, old = self.journal.pop()
            changes.setdefault((id(slots), key), (slots, slots[key]))
            if old is None:
                del slots[key]
            else:
                slots[key] = old
        return changes

    @contextmanager
    def aside(self) -> Iterator[list[Event]]:
        """Follows code whose effects do not last, such as another process's, and gives its events."""
        kept, guards, mark = self.events, self.guards, len(self.journal)
        self.events = []
        try:
            yield self.events
        except Jump:
            pass
        finally:
            self.events, self.guards = kept, guards
            self.rewind(mark)

    def site(self, node: ast.AST) -> Site:
        self.tick += 1
        frames = (*self.callers, Frame(node, self.statement, self.scope))
        return Site(frames, self.guards, self.loops, self.tick - 1, self.caught, self.under_main)

    def emit(self, event: Event) -> None:
        self.events.append(event)

    def new(self, kind: Kind | None = None, parts: Iterable[Value] = (), at: Device | None = None) -> Thing:
        return Thing(kind, self.varies, parts=tuple(parts), slots={PLACE: at} if at else {})

    def sequence(self, values: Iterable[Value], exact: bool = True) -> Thing:
        held = tuple(values)
        return Thing("list", varying(held), slots={ITEMS: Items(held, exact)})

    def view(self, parent: Thing, how: Hashable, operands: Iterable[Value] = (), kind: Kind | None = None) -> Thing:
        """The same object whenever the same is made of the same, as by `x.float()` or `x[i]`."""
        operands = tuple(operands)
        key = ("view", how, *(each.value if isinstance(each, Const) else each for each in operands))
        found = parent.slots.get(key)
        if not isinstance(found, Thing):
            found = parent.slots[key] = Thing(kind, parent.varies | varying(operands), parent)
        return found

    def resolved(self, device: Device) -> Device:
        """With the current GPU in place of a missing index."""
        if device.type != "cuda" or device.index is not None:
            return device
        current = self.process["gpu"]
        return Device("cuda", current.index if isinstance(current, Device) else Thing(), device.option)

    def default_device(self) -> Device | None:
        device = self.process["default device"]
        return self.resolved(device) if isinstance(device, Device) else None

    def use_cuda(self, node: ast.AST, device: Device | None = None) -> None:
        chosen = device is not None and (device.option or isinstance(device.index, Thing))
        self.emit(Cuda(self.site(node), True, chosen))

    def compute(self, node: ast.AST, operands: Iterable[Value], heavy: bool) -> Device | None:
        """Notes the kernels that an operation on these launches, and returns where its result is."""
        operands = [each for each in flattened(operands, 1) if isinstance(each, Thing)]
        places = [found for each in operands if (found := place(each))]
        if gpu := next((each for each in places if each.type == "cuda"), None):
            self.emit(Work(self.site(node), gpu, heavy))
            return gpu
        return next((each for each in places if each.type != "cpu"), places[0] if places else None)

    def read(self, node: ast.AST, values: Iterable[Value]) -> None:
        """The CPU looks at these, and so waits for those that are on a GPU."""
        if any(map(on_gpu, flattened(values))):
            self.emit(Wait(self.site(node)))
