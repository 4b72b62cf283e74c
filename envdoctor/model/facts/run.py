"""What was measured while a program ran. Times are in seconds, and `end` counts from the start of the command."""

from typing import Literal

from envdoctor.model.facts.program import Location
from envdoctor.model.facts.record import Public, Record

FEWEST_STEPS = 8


class Span(Record, frozen=True):
    """Consecutive steps. `paused` went to far longer steps than usual, and `starved` to waiting for a processor.

    `collecting` is Python's garbage collector. `inputs`, `parameters` and `trained` say how much work a
    step was given: the elements of the model's arguments, and the model's size.
    """

    end: float
    steps: int
    seconds: float
    median: float
    paused: float = 0.0
    starved: float = 0.0
    collecting: float = 0.0
    host_mib: float | None = None
    reserved_mib: float | None = None
    gpu_mib: float | None = None
    inputs: int | None = None
    parameters: int | None = None
    trained: int | None = None


class Source(Record, frozen=True):
    """Where batches come from. A DataLoader has `workers` and is timed; any other source is estimated from samples.

    `starting` went to starting and stopping workers, and `busiest` is the user's line that making a batch is most in.
    """

    location: Location | None
    seconds: float
    batches: int
    workers: int | None = None
    starting: float = 0.0
    busiest: Location | None = None


class Line(Record, frozen=True):
    """The time for each step that samples found on one line, and its share of the time early in the run and late."""

    location: Location | None
    seconds: float
    early: float
    late: float
    called: str | None = None
    area: Literal["model", "loader", "background"] | None = None


class Hoard(Record, frozen=True):
    """A variable that grew, and the line that adds to it. With `graph`, it holds on to autograd's graphs."""

    variable: str
    location: Location
    mib: float
    graph: bool = False
    bounded: bool = False


class Lateness(Record, frozen=True):
    """How long after the other ranks this one usually reaches a collective, and in what share of steps it is last."""

    seconds: float
    last: float


class Loop(Record, frozen=True):
    """The steps of one process. The first is counted in `steps` and is in no span, since its start is not known."""

    marked_by: Literal["optimizer", "forward", "batch"]
    steps: int
    spans: list[Span]
    rank: int | None = None
    location: Location | None = None
    gpus: list[str] = []
    transfers: float = 0.0
    sources: list[Source] = []
    samples: int = 0
    lines: list[Line] = []
    hoards: list[Hoard] = []
    lateness: Lateness | None = None

    @property
    def seconds(self) -> float:
        return sum(span.seconds for span in self.spans)

    @property
    def timed(self) -> int:
        return sum(span.steps for span in self.spans)

    @property
    def enough(self) -> bool:
        """To judge."""
        return self.timed >= FEWEST_STEPS and self.seconds > 0

    @property
    def median(self) -> float:
        return sorted(span.median for span in self.spans)[len(self.spans) // 2] if self.spans else 0.0


class Reading(Record, frozen=True):
    """A GPU over a period. `idle` and `busy` are shares of it, and `swings` the changes from one to the other."""

    end: float
    utilization: float
    memory_mib: int
    idle: float = 0.0
    busy: float = 0.0
    swings: int = 0


class Load(Record, frozen=True):
    """What NVML said, during the steps, of a GPU that the program used. It counts other programs too."""

    index: int
    readings: list[Reading]

    @property
    def utilization(self) -> float:
        return sum(each.utilization for each in self.readings) / max(1, len(self.readings))


class Failure(Record, frozen=True):
    """The first line of the error that ended the program, and the user's line that it came through."""

    error: str
    location: Location | None = None


class Run(Record, frozen=True):
    """`program` leaves out the arguments, which may be secret. `faults` are errors inside the watcher."""

    seconds: float
    program: str = ""
    status: int | None = None
    signal: Public | None = None
    stopped_by: Literal["duration", "signal"] | None = None
    reached: Literal["nothing", "python", "torch"] = "torch"
    torch: Public | None = None
    failure: Failure | None = None
    loops: list[Loop] = []
    loads: list[Load] = []
    faults: list[str] = []

    @property
    def failed(self) -> bool:
        return self.status != 0 and not self.stopped_by
