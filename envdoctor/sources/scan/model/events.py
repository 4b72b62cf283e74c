"""What a program does that matters to a check, in the order in which it would happen."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from envdoctor.sources.scan.model.values import Device, Loop, Scope, Thing, Value
from envdoctor.sources.scan.source import Source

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

    @property
    def by_default(self) -> bool:
        """Whether a run with no options takes this side, at least now and then."""
        return self.likelihood in ("default", "routine")


class Frame(NamedTuple):
    """A place in one function: a node, the statement that holds it, and the variables there."""

    node: ast.AST
    statement: ast.stmt
    scope: Scope

    @property
    def source(self) -> Source:
        return self.scope.source


@dataclass(eq=False, slots=True)
class Site:
    """The place where something happens, and the conditions and loops around it.

    `frames` lead from the outermost call to the place itself, and `tick` orders the sites in time. If it is `caught`,
    a handler would catch an error of CUDA's. `under_main` is for code under `if __name__ == "__main__":`.
    """

    frames: tuple[Frame, ...]
    guards: tuple[Guard, ...]
    loops: tuple[Loop, ...]
    tick: int
    caught: bool
    under_main: bool

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def source(self) -> Source:
        return self.frames[-1].source

    @property
    def entry(self) -> Source:
        """The file from which the way here starts."""
        return self.frames[0].source

    @property
    def node(self) -> ast.AST:
        return self.frames[-1].node

    @property
    def statement(self) -> ast.stmt:
        return self.frames[-1].statement

    @property
    def by_default(self) -> bool:
        """Whether a run with no options gets here."""
        return all(guard.by_default for guard in self.guards)

    def may_precede(self, later: Site) -> bool:
        """Tells whether one run can get here and then to a later site."""
        later_sides = {guard.test: guard.side for guard in later.guards}
        for guard in self.guards:
            if later_sides.get(guard.test, guard.side) != guard.side:
                return False
            if guard.fatal and guard not in later.guards:
                return False
        return True

    def precedes(self, other: Site) -> bool:
        return self.tick < other.tick and self.may_precede(other)

    def parting(self, other: Site) -> tuple[Frame, Frame]:
        """Gives the frames of this site and of another at which the ways to the two part."""
        for mine, its in zip(self.frames, other.frames, strict=False):
            if mine != its:
                break
        return mine, its

    def goes_with(self, later: Site) -> bool:
        """Tells whether one of the two happens whenever the other does."""
        mine, its = self._conditions(), later._conditions()
        return self.may_precede(later) and (mine <= its or its <= mine)

    def _conditions(self) -> set[tuple[Hashable, bool]]:
        return {(guard.test, guard.side) for guard in self.guards if guard.likelihood != "default"}


@dataclass(eq=False, slots=True)
class Event:
    """Something that the program does."""

    at: Site


@dataclass(eq=False, slots=True)
class Cuda(Event):
    """A call that starts CUDA.

    If `required`, it raises without a GPU. With `chosen`, the user may have picked another device.
    """

    required: bool
    chosen: bool = False


@dataclass(eq=False, slots=True)
class Work(Event):
    """A launch of kernels. `heavy` ones, such as a model's, take long enough to be worth timing."""

    device: Device
    heavy: bool


@dataclass(eq=False, slots=True)
class Wait(Event):
    """A wait for a GPU, or a call of code that might wait."""


@dataclass(eq=False, slots=True)
class Aim(Event):
    """A synchronisation, stream or event for one GPU."""

    device: Device
    what: Literal["synchronize", "stream", "record"]


@dataclass(eq=False, slots=True)
class Move(Event):
    """A move of a module, or a copy of a tensor, to a device.

    `varies` is the subject's at that time. With `replaces`, a module gets new parameter objects.
    """

    subject: Thing
    source: Device | None
    target: Device
    varies: frozenset[Loop]
    blocking: bool = True
    replaces: bool = False


@dataclass(eq=False, slots=True)
class Made(Event):
    """The making of an optimizer or of an experiment."""

    subject: Thing


@dataclass(eq=False, slots=True)
class Use(Event):
    """A use of a method or an attribute of an optimizer or an experiment."""

    subject: Thing
    name: str
    value: Value | None = None


@dataclass(eq=False, slots=True)
class Write(Event):
    """A change to these objects, or a call that hands them to code that might change them."""

    subjects: list[Value]


@dataclass(eq=False, slots=True)
class InPlace(Write):
    """A certain change to a tensor."""


@dataclass(eq=False, slots=True)
class Foreign(Write):
    """A call of code that is not followed."""


@dataclass(eq=False, slots=True)
class Backward(Event):
    """A backward pass or an optimizer's step, which marks the loops around it as ones that train."""


@dataclass(eq=False, slots=True)
class Elapsed(Event):
    """A subtraction of one reading of the clock from another."""

    start: Site
    end: Site


@dataclass(eq=False, slots=True)
class Setting(Event):
    """A change to an environment variable or a switch. A `value` of None removes it."""

    variable: str
    value: Value | None


@dataclass(eq=False, slots=True)
class Child(Event):
    """The start of a process, which was set up at `origin` and does `events`. An unknown start method is None."""

    origin: Site
    method: str | None = None
    events: list[Event] = field(default_factory=list)
    loader: bool = False


@dataclass(eq=False, slots=True)
class Output(Event):
    """A write to stdout or stderr."""


@dataclass(eq=False, slots=True)
class Fallback(Event):
    """A choice of the CPU, for want of a GPU or `by_option`."""

    by_option: bool = False


@dataclass(eq=False, slots=True)
class DeviceOption(Event):
    """The declaration of an option whose default names a GPU. With `offers_cpu`, its help or choices name the CPU."""

    offers_cpu: bool


@dataclass(eq=False, slots=True)
class Uncalled(Event):
    """A test of the function is_available itself, which is always true."""


E = TypeVar("E", bound=Event)


@dataclass(slots=True)
class Trace:
    """The events of one way into a file: its top level, or a function that nothing in it calls.

    Events before the tick `begins` set the scene: the top level's, then from `prepared` on those of `__init__`.
    `ticks` says when each name or attribute was last assigned. With `asks_for_cpu`, the user has given "cpu" to the
    options that name a GPU. A trace of a forward() has its `model`.
    """

    events: list[Event]
    ticks: dict[tuple[int, Hashable], int]
    prepared: int = 0
    begins: int = 0
    asks_for_cpu: bool = False
    model: Thing | None = None
    _by_type: dict[type, list[Any]] = field(default_factory=dict)

    def all(self, wanted: type[E]) -> list[E]:
        """Gives the events of one type, with those that set the scene."""
        if wanted not in self._by_type:
            self._by_type[wanted] = [event for event in self.events if isinstance(event, wanted)]
        return self._by_type[wanted]

    def own(self, wanted: type[E]) -> list[E]:
        """Gives the events of one type, without those that set the scene."""
        return [event for event in self.all(wanted) if event.at.tick >= self.begins]

    def after(self, wanted: type[E], site: Site) -> list[E]:
        return [event for event in self.all(wanted) if event.at.tick > site.tick]

    def between(self, wanted: type[E], start: Site, end: Site) -> list[E]:
        return [event for event in self.all(wanted) if start.tick < event.at.tick < end.tick]

    def cuda_start(self, before: Site) -> Cuda | None:
        """Finds the first call to start CUDA on the way to a place."""
        for call in self.all(Cuda):
            if call.at.tick < before.tick and call.at.goes_with(before):
                return call
        return None
