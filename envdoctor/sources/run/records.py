"""Reads what the watcher wrote down for each process. A kill may have cut any of it short."""

import contextlib
import json
import re
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct, field

Place = tuple[str, int]
Kind = Literal["optimizer", "forward", "batch"]
Area = Literal["", "model", "loader", "background"]
T = TypeVar("T")
NOT_THE_USERS = re.compile(r"-packages[/\\]|[/\\]probes[/\\]watch|[/\\][Ll]ib[/\\]|^<f")


class Window(Struct):
    kind: Kind
    count: int
    steps: int
    end: float
    seconds: float
    median: float
    spent: dict[str, float]
    arrivals: list[tuple[int, dict[str, float]]] = []
    host: int | None = None
    reserved: int | None = None
    gpu: int | None = None
    inputs: int | None = None
    parameters: int | None = None
    trained: int | None = None


class Python(Struct):
    executable: str | None = None
    version: str | None = None


class Layer(Struct):
    name: str
    kind: str
    device: str
    inputs: str
    registered: bool


class Tensor(Struct):
    name: str
    device: str
    loose: bool
    scalar: bool


class Devices(Struct):
    layer: Layer | None
    tensors: list[Tensor]


class Raised(Struct):
    at: float
    error: str
    text: str
    place: Place | None = None
    called: str | None = None
    caught: bool = False
    devices: Devices | None = None


class CudaStart(Struct):
    place: Place | None
    count: int
    visible: str | None
    order: str | None


class Switch(Struct):
    variable: str
    place: Place | None


class Anomaly(Struct):
    place: Place | None
    times: int
    on: bool


class Refused(Struct):
    place: Place | None
    in_worker: bool


class Late(Struct):
    place: Place | None
    wanted: str


class Device(Struct):
    ordinal: int
    name: str
    uuid: str
    allocations: int
    capability: str | None = None


class Model(Struct):
    place: Place | None
    parameters: int
    device: str
    dtype: str


class Kernels(Struct):
    examined: int = 0
    queued: int = 0
    autocast: bool = False
    tf32: bool = False


class Moved(Struct):
    case: Literal["state", "replaced", "stateless"]
    place: Place | None
    move: Place | None
    optimizer: str
    tensors: int
    device: str | None


class Loader(Struct):
    number: int
    place: Place | None
    made: Place | None
    workers: int
    batches: int


class Uploads(Struct):
    place: Place | None
    first: Place | None
    uploads: int
    repeats: int
    refuted: int
    bytes: int
    seconds: float
    shape: list[int]
    callers: list[Place] = []
    pageable: int = 0
    pageable_bytes: int = 0
    pageable_seconds: float = 0.0


class Tally(Struct):
    place: Place | None
    inside: str | None
    seen: int
    steps: float
    calls: float
    seconds: float
    blocks: float = 0.0


class Wait(Struct):
    place: Place | None
    call: str
    named: bool
    calls: int
    seconds: float
    targets: list[int]
    missed: int
    elsewhere: int | None


class Captured(Struct):
    made: Place | None
    filtered: bool
    characters: int
    seconds: float


class Stack(Struct, array_like=True):
    lines: list[Place]
    called: str
    area: Area
    doing: str


class Profile(Struct):
    """The sampled stacks. An era has `size` steps, and the seconds of each stack by its number."""

    stacks: list[Stack] = []
    eras: list[list[tuple[int, float]]] = []
    size: int = 1
    samples: int = 0


class Stall(Struct):
    stack: Stack
    seconds: float
    share: float
    longest_before: float
    steps: int


class Compiled(Struct):
    name: str
    place: Place | None
    times: int
    steps: int
    last_step: int
    seconds: float
    gave_up: bool
    reason: str | None


class Threads(Struct):
    count: int
    cores: list[int]
    quota: float | None
    running: float
    waiting: float
    seconds: float


class Grown(Struct):
    path: str
    name: str
    bytes: int
    graph: bool
    bounded: bool


class Process(Struct):
    """The record of one process. The parts of probes/watch describe the fields that they write."""

    pid: int
    parent: int
    started: float
    directory: str
    written: float = 0.0
    faults: list[str] = []
    python: Python = field(default_factory=Python)
    torch: str | None = None
    importing_torch: bool = False
    failure: Raised | None = None
    cuda_start: CudaStart | None = None
    variables: dict[str, str] = {}
    switches: list[Switch] = []
    late: Late | None = None
    fork: Place | None = None
    refused: Refused | None = None
    anomaly: Anomaly | None = None
    unavailable: list[Place] = []
    devices: list[Device] = []
    windows: list[Window] = []
    open_window: Window | None = None
    evaluation: list[Window] = []
    examined_seconds: float = 0.0
    examined_steps: int = 0
    serial: int = 0
    step_stacks: dict[str, list[Place]] = {}
    cpu_forward: Place | None = None
    model: Model | None = None
    needless_graphs: Place | None = None
    kernels: Kernels = field(default_factory=Kernels)
    moved: list[Moved] = []
    loaders: list[Loader] = []
    uploads: list[Uploads] = []
    waits: list[Wait] = []
    syncs: list[Tally] = []
    emptied: list[Tally] = []
    waiting_lines: list[Place | None] = []
    captured: Captured | None = None
    profile: Profile = field(default_factory=Profile)
    hoards: list[Grown] = []
    stall: Stall | None = None
    compiled: list[Compiled] = []
    uses_compiler: bool = False
    threads: Threads | None = None
    rank: int | None = None
    joined: bool = False

    @property
    def seconds(self) -> float:
        """The time in steps of any kind."""
        return sum(window.seconds for window in self.windows)

    @property
    def allocations(self) -> int:
        """How many tensors it has made on GPUs."""
        return sum(device.allocations for device in self.devices)

    @property
    def environment(self) -> dict[str, str]:
        """The variables that decide which torch and GPUs it found. CUDA took no notice of a later change."""
        variables = dict(self.variables)
        if start := self.cuda_start:
            for name, value in (("CUDA_VISIBLE_DEVICES", start.visible), ("CUDA_DEVICE_ORDER", start.order)):
                variables.pop(name, None)
                if value is not None:
                    variables[name] = value
        return variables

    def share_of_steps(self, seconds: float) -> float:
        """Returns the share of the time in steps, for seconds that were estimated from the examined steps."""
        # Those seconds leave out the time for which other programs had the processors, so the whole must too.
        starved = sum(window.spent.get("starved", 0.0) for window in self.windows)
        whole = self.examined_seconds * (1 - starved / self.seconds) if self.seconds else self.examined_seconds
        return seconds / max(whole, seconds, 1e-9)


def _decode(text: str, kind: type[T]) -> T | None:
    try:
        # Through json, which unlike msgspec accepts the lone surrogates of a path that is not UTF-8.
        return msgspec.convert(json.loads(text), kind)
    except (ValueError, msgspec.ValidationError):
        return None


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(encoding="utf-8", errors="replace")
    return ""


def _crash(path: Path) -> Raised | None:
    """Reads what faulthandler wrote, which lists the frames from the inside out."""
    text = _text(path)
    if not text.startswith("Fatal Python error"):  # on Windows it also reports exceptions that are then handled
        return None
    crash = Raised(path.stat().st_mtime, text.splitlines()[0], text)
    for name, line in re.findall(r'File "(.+)", line (\d+)', text):
        if not NOT_THE_USERS.search(name):
            crash.place = name, int(line)
            break
    return crash


def _windows(path: Path, open_window: Window | None) -> list[Window]:
    """Reads the finished windows, and adds the open one if it follows on from them."""
    windows = []
    counts = {}
    for line in _text(path).splitlines():
        if window := _decode(line, Window):
            windows.append(window)
            counts[window.kind] = window.count
    if open_window and counts.get(open_window.kind, 1) == open_window.count - open_window.steps:
        windows.append(open_window)
    return windows


def load(folder: Path, with_windows: bool = True) -> list[Process]:
    """Returns the records of all processes, in the order in which they started."""
    processes = []
    for path in folder.glob("*.json"):
        if process := _decode(_text(path), Process):
            if with_windows:
                process.windows = _windows(path.with_suffix(".windows"), process.open_window)
            process.failure = _crash(path.with_suffix(".crash")) or process.failure
            processes.append(process)
    return sorted(processes, key=lambda process: process.started)
