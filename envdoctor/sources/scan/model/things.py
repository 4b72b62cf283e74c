"""The objects of which more is known than their kind."""

from dataclasses import dataclass

from envdoctor.sources.scan.model.events import Child, Site
from envdoctor.sources.scan.model.state import Call
from envdoctor.sources.scan.model.values import ANY_KEY, Device, Function, Thing, Value
from envdoctor.sources.scan.project import ModulePath


@dataclass(eq=False, slots=True, kw_only=True)
class NewTensor(Thing):
    """A tensor that the program makes, with its number of `elements` if that is known."""

    elements: int | None


@dataclass(eq=False, slots=True, kw_only=True)
class Optimizer(Thing):
    """An optimizer. Its `parts` are the modules and tensors that it trains, which were at `places` when it was made."""

    algorithm: str
    arguments: Call
    places: list[Device | None]


@dataclass(eq=False, slots=True, kw_only=True)
class Selection(Thing):
    """A context manager that makes a GPU the current one."""

    device: Device


@dataclass(eq=False, slots=True, kw_only=True)
class Range(Thing):
    """A range, with its length in a run with no options. The count that enumerate() adds is `endless`."""

    length: int | None = None
    endless: bool = False


@dataclass(eq=False, slots=True, kw_only=True)
class Dictionary(Thing):
    """A dictionary. If it was `made_whole`, all the keys that it started with are known."""

    made_whole: bool


@dataclass(eq=False, slots=True, kw_only=True)
class Partial(Thing):
    """The result of functools.partial(). Its one part is the function."""

    arguments: Call


@dataclass(eq=False, slots=True, kw_only=True)
class ContextGenerator(Thing):
    """A call of a function under @contextmanager, which runs once a `with` statement enters it."""

    function: Function
    arguments: Call


@dataclass(eq=False, slots=True, kw_only=True)
class Clock(Thing):
    """A reading of a clock."""

    read_at: Site


@dataclass(eq=False, slots=True)
class InheritedVariable(Thing):
    """The value that an environment variable had when the program started."""


@dataclass(eq=False, slots=True, kw_only=True)
class Launcher(Thing):
    """A Process or a DataLoader: it is set up at `origin`, and starts processes later."""

    origin: Site
    arguments: Call
    context: Value | None


@dataclass(eq=False, slots=True, kw_only=True)
class Pool(Thing):
    """A pool of processes. The events of its `workers` grow with the work that it is given."""

    workers: Child


@dataclass(eq=False, slots=True, kw_only=True)
class ForkResult(Thing):
    """The result of os.fork(), which is true in the parent and 0 in the `child`."""

    child: Child


@dataclass(eq=False, slots=True, kw_only=True)
class Module(Thing):
    """A module of the project."""

    path: ModulePath


@dataclass(eq=False, slots=True, kw_only=True)
class ImportedName(Thing):
    """The result of `from module import member`, which is looked up when it is first used."""

    module: Module
    member: str


def has_known_keys(value: Value) -> bool:
    """Tells whether a value is a dictionary whose keys are all known."""
    return isinstance(value, Dictionary) and value.made_whole and ANY_KEY not in value.slots


def rounds(iterable: Value) -> int | None:
    """Gives the number of rounds that a loop over a range has in a run with no options."""
    if isinstance(iterable, Thing) and iterable.kind == "progress":
        return rounds(iterable.parts[0])
    return iterable.length if isinstance(iterable, Range) else None
