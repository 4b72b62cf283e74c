"""What was measured while a program ran. Times are in seconds, and `end` counts from the start of the command."""

from typing import Literal

from envdoctor.model.facts.program import Location
from envdoctor.model.facts.record import Public, Record

FEWEST_STEPS, FEWEST_SAMPLES = 8, 20
# Below any of these, a model gains too little from a GPU to speak of.
SMALLEST_NETWORK, SHORTEST_CPU_STEP_S, SHORTEST_CPU_TOTAL_S, SMALLEST_MODEL_SHARE = 10_000, 0.003, 0.3, 0.3
SHORTEST_STALL_S, SHORTEST_EARLY_STALL_S, STALL_FACTOR, STUCK_SHARE = 3, 30, 2, 0.8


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


class Spot(Record, frozen=True):
    """A line and its share of the time in steps. `doing` is the work, or a library's function, that the line was in."""

    location: Location | None
    share: float
    doing: str | None = None


class Cost(Record, frozen=True):
    """Something that a line does again and again, with its `calls` and `seconds` in a step in which it does it.

    `share` is of the time in all steps. `inside` is the library function that makes the calls, `mib` the size of an
    upload, and `blocks` the pieces of GPU memory that a call gave back. `steps` is the share of steps that do it.
    """

    location: Location | None
    calls: float
    seconds: float
    share: float
    inside: str | None = None
    mib: float | None = None
    blocks: float | None = None
    steps: float | None = None


class Network(Record, frozen=True):
    """The largest model that was called, and the line that first called a model.

    It is `on_cpu` only if the GPU had next to no work either. `float32` says that nothing lowered the precision, and
    `queued` is the share of steps at whose end the GPU was still working.
    """

    location: Location | None
    parameters: int
    on_cpu: bool = False
    float32: bool = False
    compiled: bool = False
    queued: float | None = None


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
    """The steps of one process. The first is counted in `steps` and is in no span, since its start is not known.

    `in_model` is the share of the samples that were in the model or the optimizer. `syncs` are the lines that wait for
    the GPU many times in a step, `emptied` those that empty its cache, and `pageable` those that upload unpinned data.
    """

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
    in_model: float | None = None
    spots: list[Spot] = []
    network: Network | None = None
    syncs: list[Cost] = []
    emptied: list[Cost] = []
    pageable: list[Cost] = []

    @property
    def seconds(self) -> float:
        return sum(span.seconds for span in self.spans)

    @property
    def timed(self) -> int:
        return sum(span.steps for span in self.spans)

    @property
    def enough(self) -> bool:
        """Whether there are enough steps to judge."""
        return self.timed >= FEWEST_STEPS and self.seconds > 0

    @property
    def median(self) -> float:
        return sorted(span.median for span in self.spans)[len(self.spans) // 2] if self.spans else 0.0

    @property
    def starved(self) -> float:
        return sum(span.starved for span in self.spans)

    @property
    def well_sampled(self) -> bool:
        return self.samples >= FEWEST_SAMPLES

    @property
    def computes_on_cpu(self) -> bool:
        """Whether the model runs on the CPU, and takes long enough there for a GPU to matter."""
        if not (self.network and self.network.on_cpu and self.network.parameters >= SMALLEST_NETWORK and self.enough):
            return False
        share = 1.0 if self.in_model is None else self.in_model
        seconds = share * (self.seconds - self.starved)
        return share >= SMALLEST_MODEL_SHARE and seconds >= max(SHORTEST_CPU_TOTAL_S, SHORTEST_CPU_STEP_S * self.timed)


class Reading(Record, frozen=True):
    """A GPU over a period. `idle` and `busy` are shares of it, and `swings` the changes from one to the other."""

    end: float
    utilization: float
    memory_mib: int
    idle: float = 0.0
    busy: float = 0.0
    swings: int = 0


class Load(Record, frozen=True):
    """What NVML said, during the steps, of a GPU that the program used. It counts other programs too.

    `index` is nvidia-smi's number, `label` is what the program calls the GPU, and `product` is its model.
    """

    index: int
    readings: list[Reading]
    label: Public | None = None
    product: Public | None = None
    capability: Public | None = None

    @property
    def name(self) -> str:
        return self.label or f"GPU {self.index}"

    @property
    def utilization(self) -> float:
        return sum(reading.utilization for reading in self.readings) / max(1, len(self.readings))


class Failure(Record, frozen=True):
    """The first line of the error that ended the program, and the user's line that it came through.

    `needless_graphs` is a line that was evaluating a model with gradients on, which nothing then used.
    """

    error: str
    location: Location | None = None
    needless_graphs: Location | None = None


class Stall(Record, frozen=True):
    """The time for which a process had got nowhere, after `steps` steps, and its longest such time before.

    It spent a `share` of that time at `location`, in the library function `called`.
    """

    location: Location | None
    seconds: float
    steps: int
    share: float
    longest_before: float = 0.0
    called: str | None = None
    rank: int | None = None

    @property
    def stuck(self) -> bool:
        """Whether it stood in one place, for far longer than it had ever paused."""
        shortest = SHORTEST_STALL_S if self.steps >= FEWEST_STEPS else SHORTEST_EARLY_STALL_S
        return self.share >= STUCK_SHARE and self.seconds >= max(shortest, STALL_FACTOR * self.longest_before)


class Compilation(Record, frozen=True):
    """A function that torch.compile compiled several `times`, in so many different `steps`.

    `seconds` leaves out the first time. `last` is how far through the steps the last time was, from 0 to 1, and
    `reason` is torch's for that time. If torch `gave_up`, it runs the function uncompiled.
    """

    function: str
    location: Location | None
    times: int
    seconds: float
    steps: int
    last: float | None = None
    reason: str | None = None
    gave_up: bool = False


class Threads(Record, frozen=True):
    """The threads that torch computes with, in all `processes` together, and the processors that they share.

    `ready` is how many threads wanted a processor, on average, and `waiting` the share of that time without one.
    """

    count: int
    processes: int
    cores: float
    ready: float
    waiting: float


class Run(Record, frozen=True):
    """One watched command. `program` leaves out the arguments, which may be secret.

    `evaluations` are the calls of a model that came after a process's last optimizer step. `found_no_gpu` is a line
    that asked for a GPU in vain, and `gpus_hidden` says that CUDA_VISIBLE_DEVICES turned off GPUs that are there.
    `faults` are errors inside the watcher.
    """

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
    evaluations: list[Loop] = []
    stalls: list[Stall] = []
    compilations: list[Compilation] = []
    threads: Threads | None = None
    found_no_gpu: Location | None = None
    gpus_hidden: bool = False

    @property
    def failed(self) -> bool:
        return self.status != 0 and not self.stopped_by

    @property
    def loop_on_cpu(self) -> Loop | None:
        """The first loop whose model is on the CPU, unless another process is using a GPU."""
        if any(loop.gpus and not (loop.network and loop.network.on_cpu) for loop in self.loops):
            return None
        for loop in self.loops:
            if loop.computes_on_cpu or (self.found_no_gpu and loop.network and loop.network.on_cpu):
                return loop
        return None
