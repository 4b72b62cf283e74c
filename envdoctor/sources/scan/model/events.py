"""What a program does that matters to a rule, in the order in which it would happen."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from envdoctor.sources.scan.model.values import Device, Loop, Scope, Thing, Value

Likelihood = Literal["default", "option", "routine", "typed", "unknown"]


@dataclass(eq=False, slots=True)
class Guard:
    """One side of a condition that could go either way.

    It is taken by `default`, or only with an `option`, or now and then as a counter runs (`routine`), or for one
    type of data (`typed`). A `fatal` side ends the program.
    """

    test: Hashable
    side: bool
    likelihood: Likelihood
    fatal: bool = False


class Frame(NamedTuple):
    """A place in one function."""

    node: ast.AST
    statement: ast.stmt
    scope: Scope


@dataclass(eq=False, slots=True)
class Site:
    """Where and under which conditions something happens. `frames` lead from the outermost call to the place itself."""

    frames: tuple[Frame, ...]
    guards: tuple[Guard, ...]
    loops: tuple[Loop, ...]
    tick: int
    caught: bool
    under_main: bool

    @property
    def node(self) -> ast.AST:
        return self.frames[-1].node

    @property
    def statement(self) -> ast.stmt:
        return self.frames[-1].statement

    @property
    def by_default(self) -> bool:
        """Whether a run with no options gets here."""
        return all(guard.likelihood in ("default", "routine") for guard in self.guards)

    def may_precede(self, later: Site) -> bool:
        sides = {guard.test: guard.side for guard in later.guards}
        return all(
            sides.get(guard.test, guard.side) == guard.side and (not guard.fatal or guard in later.guards)
            for guard in self.guards
        )

    def goes_with(self, later: Site) -> bool:
        """Whether one of the two happens whenever the other does."""
        mine, its = (
            {(guard.test, guard.side) for guard in site.guards if guard.likelihood != "default"}
            for site in (self, later)
        )
        return self.may_precede(later) and (mine <= its or its <= mine)


@dataclass(eq=False, slots=True)
class Event:
    at: Site


@dataclass(eq=False, slots=True)
class Cuda(Event):
    """Starts CUDA. If `required`, it raises without a GPU. With `chosen`, the user may have picked another device."""

    required: bool
    chosen: bool = False


@dataclass(eq=False, slots=True)
class Work(Event):
    """Launches kernels."""

    device: Device
    heavy: bool


@dataclass(eq=False, slots=True)
class Wait(Event):
    """Waits for a GPU, or runs code that might."""


@dataclass(eq=False, slots=True)
class Aim(Event):
    """A synchronisation, stream or event for one GPU."""

    device: Device
    what: Literal["synchronize", "stream", "record"]


@dataclass(eq=False, slots=True)
class Move(Event):
    """`varies` is the subject's at that time. With `replaces`, a module gets new parameter objects."""

    subject: Thing
    source: Device | None
    target: Device
    varies: frozenset[Loop]
    blocking: bool = True
    replaces: bool = False


@dataclass(eq=False, slots=True)
class Use(Event):
    """A method or attribute of an optimizer or an experiment. `name` is "" where it is made."""

    subject: Thing
    name: str
    value: Value | None = None


@dataclass(eq=False, slots=True)
class Write(Event):
    """Changes these objects, or hands them to code that might."""

    subjects: list[Value]


@dataclass(eq=False, slots=True)
class InPlace(Write):
    """Certainly changes a tensor."""


@dataclass(eq=False, slots=True)
class Foreign(Write):
    """Calls code in another file."""


@dataclass(eq=False, slots=True)
class Backward(Event):
    """Marks a loop as one that trains."""


@dataclass(eq=False, slots=True)
class Elapsed(Event):
    """One reading of the clock is subtracted from another."""

    start: Site
    end: Site


@dataclass(eq=False, slots=True)
class Setting(Event):
    """Sets an environment variable or a switch. A `value` of None removes it."""

    variable: str
    value: Value | None


@dataclass(eq=False, slots=True)
class Child(Event):
    """Starts a process, which was set up at `origin` and does `events`. An unknown start method is None."""

    origin: Site
    method: str | None = None
    events: list[Event] = field(default_factory=list)
    loader: bool = False


@dataclass(eq=False, slots=True)
class Output(Event):
    """Writes to stdout or stderr."""


@dataclass(eq=False, slots=True)
class Fallback(Event):
    """Carries on with the CPU, for want of a GPU or `by_option`."""

    by_option: bool = False


@dataclass(eq=False, slots=True)
class Uncalled(Event):
    """Tests the function is_available itself, which is always true."""


E = TypeVar("E", bound=Event)


@dataclass(slots=True)
class Trace:
    """One way into a file: its top level, or a function that nothing in it calls.

    Events before the tick `begins` set the scene: the top level's, then from `prepared` on those of `__init__`.
    `ticks` says when each name or attribute was last assigned.
    """

    events: list[Event]
    ticks: dict[tuple[int, Hashable], int]
    prepared: int = 0
    begins: int = 0
    _by_type: dict[type, list[Any]] = field(default_factory=dict)

    def all(self, wanted: type[E]) -> list[E]:
        if wanted not in self._by_type:
            self._by_type[wanted] = [event for event in self.events if isinstance(event, wanted)]
        return self._by_type[wanted]

    def own(self, wanted: type[E]) -> Iterator[E]:
        return (event for event in self.all(wanted) if event.at.tick >= self.begins)
