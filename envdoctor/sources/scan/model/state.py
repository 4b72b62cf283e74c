"""The state of a program that is being followed. Every assignment is journalled, so that a branch can be undone."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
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
    original,
    places,
    varying,
)
from envdoctor.sources.scan.source import Source

How = Literal["return", "raise", "break", "continue"]
Changes = dict[tuple[int, Hashable], tuple[Slots, Value]]


class Jump(Exception):
    """The way in which control leaves a block. A "raise" also stands for an exit from the program."""

    def __init__(self, how: How) -> None:
        self.how = how


@dataclass(slots=True)
class Call:
    """The arguments of a call. With `open`, there may be more than are known."""

    node: ast.AST
    args: list[Value] = field(default_factory=list)
    keywords: dict[str, Value] = field(default_factory=dict)
    open: bool = False

    def get(self, position: int, name: str = "") -> Value | None:
        """Gives an argument by its position or its name."""
        if position < len(self.args):
            return self.args[position]
        return self.keywords.get(name)

    @property
    def values(self) -> list[Value]:
        return [*self.args, *self.keywords.values()]


class State(ABC):
    """What the interpreter knows at one point of the program, and all that the models of libraries may use of it.

    A file is followed on a machine `with_gpu`, and again on one without. `process` holds what is global to a process.
    """

    def __init__(self, source: Source, with_gpu: bool) -> None:
        self.with_gpu = with_gpu
        self.asks_for_cpu = False
        self.events: list[Event] = []
        self.journal: list[tuple[Slots, Hashable, Value | None]] = []
        self.ticks: dict[tuple[int, Hashable], int] = {}
        self.tick = 1
        self.scope = Scope(source)
        self.statement: ast.stmt = ast.Pass()
        self.callers: tuple[Frame, ...] = ()
        self.guards: tuple[Guard, ...] = ()
        self.loops: tuple[Loop, ...] = ()
        self.varies: frozenset[Loop] = frozenset()
        self.caught = False
        self.in_imported_model = False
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
        """Gives any one of the things that iterating gives."""

    @abstractmethod
    def repeat(self, node: ast.AST, body: Callable[[], object], rounds: int | None = None) -> None:
        """Follows `body` as that of a loop."""

    def store(self, slots: Slots, key: Hashable, value: Value) -> None:
        """Changes a slot in a way that `rewind` can undo."""
        self.journal.append((slots, key, slots.get(key)))
        slots[key] = value

    def assign(self, slots: Slots, key: Hashable, value: Value) -> None:
        """Stores a value as the program itself does, and notes when."""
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

    @contextmanager
    def at(self, frame: Frame) -> Iterator[None]:
        """Follows code as if it were called from another place, perhaps in another file."""
        saved = self.scope, self.statement
        self.scope, self.statement = frame.scope, frame.statement
        try:
            yield
        finally:
            self.scope, self.statement = saved

    def site(self, node: ast.AST) -> Site:
        """Describes the present place, and advances the time."""
        self.tick += 1
        frames = (*self.callers, Frame(node, self.statement, self.scope))
        return Site(frames, self.guards, self.loops, self.tick - 1, self.caught, self.under_main)

    def emit(self, event: Event) -> None:
        self.events.append(event)

    def new(self, kind: Kind | None = None, parts: Iterable[Value] = (), at: Device | None = None) -> Thing:
        """Makes an object that is another one in each round of the loops around."""
        thing = Thing(kind, self.varies, parts=tuple(parts))
        if at:
            thing.slots[PLACE] = at
        return thing

    def sequence(self, values: Iterable[Value], exact: bool = True) -> Thing:
        """Makes a list or a tuple."""
        held = tuple(values)
        return Thing("list", varying(held), slots={ITEMS: Items(held, exact)})

    def view(self, parent: Thing, how: Hashable, operands: Iterable[Value] = (), kind: Kind | None = None) -> Thing:
        """Gives a view, such as `x.float()` or `x[i]`. The same operation on the same operands gives the same one."""
        parent, operands = original(parent), tuple(operands)
        key = ("view", how, *map(_identity, operands))
        found = parent.slots.get(key)
        if not isinstance(found, Thing):
            found = parent.slots[key] = Thing(kind, parent.varies | varying(operands), parent)
        return found

    def resolved(self, device: Device) -> Device:
        """Puts the current GPU in place of a missing index."""
        if device.type == "cuda" and not self.with_gpu:
            # The call that gets here raises. Those that only take their device from its result are not to blame.
            device = replace(device, option=True)
        if device.type != "cuda" or device.index is not None:
            return device
        current = self.process["gpu"]
        index = current.index if isinstance(current, Device) else Thing()
        return Device("cuda", index, device.option)

    def default_device(self) -> Device | None:
        device = self.process["default device"]
        return self.resolved(device) if isinstance(device, Device) else None

    def use_cuda(self, node: ast.AST, device: Device | None = None) -> None:
        """Notes a call that raises without a GPU."""
        chosen = device is not None and (device.option or isinstance(device.index, Thing))
        self.emit(Cuda(self.site(node), required=True, chosen=chosen))

    def compute(self, node: ast.AST, operands: Iterable[Value], heavy: bool) -> Device | None:
        """Notes the kernels that an operation on these launches, and returns where its result is."""
        devices = places(flattened(operands, 1))
        for device in devices:
            if device.type == "cuda":
                self.emit(Work(self.site(node), device, heavy))
                return device
        for device in devices:
            if device.type != "cpu":
                return device
        return devices[0] if devices else None

    def read(self, node: ast.AST, values: Iterable[Value]) -> None:
        """Notes that the CPU looks at these values, and so waits for those that are on a GPU."""
        if any(map(on_gpu, flattened(values))):
            self.wait(node)

    def wait(self, node: ast.AST) -> None:
        self.emit(Wait(self.site(node)))


def _identity(operand: Value) -> Hashable:
    """Gives what tells an operand from others. Two constants are the same if they are equal."""
    return operand.value if isinstance(operand, Const) else operand
