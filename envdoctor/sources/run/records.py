"""What the watcher wrote down for each process. A kill may have cut any of it short."""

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


class Build(Struct):
    version: str
    cuda: str | None
    hip: str | None


class Raised(Struct):
    at: float
    error: str
    text: str
    place: Place | None = None
    called: str | None = None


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
    proven: int
    refuted: int
    bytes: int
    seconds: float
    shape: list[int]


class Wait(Struct):
    place: Place | None
    call: str
    named: bool
    calls: int
    seconds: float
    targets: list[int]
    missed: int
    elsewhere: int | None


class Interval(Struct):
    place: Place
    start: Place
    readings: int
    busy: int
    seconds: float
    steps: int
    batches: int


class Captured(Struct):
    made: Place | None
    filter: Place | None
    beats: int
    characters: int
    seconds: float


class Profile(Struct):
    """An era has `size` steps, and the seconds of each stack by its number."""

    stacks: list[tuple[list[Place], str, Area]] = []
    eras: list[list[tuple[int, float]]] = []
    size: int = 1
    samples: int = 0


class Grown(Struct):
    path: str
    name: str
    bytes: int
    graph: bool
    bounded: bool


class Process(Struct):
    """The parts of probes/watch describe the fields that they write."""

    pid: int
    parent: int
    started: float
    directory: str
    faults: list[str] = []
    python: Python = field(default_factory=Python)
    torch: Build | None = None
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
    step_stacks: dict[str, list[Place]] = {}
    cpu_forward: Place | None = None
    moved: list[Moved] = []
    loaders: list[Loader] = []
    uploads: list[Uploads] = []
    waits: list[Wait] = []
    intervals: list[Interval] = []
    captured: Captured | None = None
    profile: Profile = field(default_factory=Profile)
    hoards: list[Grown] = []
    rank: int | None = None
    joined: bool = False

    @property
    def seconds(self) -> float:
        """In steps of any kind."""
        return sum(window.seconds for window in self.windows)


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
    """From faulthandler, which lists the frames from the inside out."""
    text = _text(path)
    if not text.startswith("Fatal Python error"):  # on Windows it also reports exceptions that are then handled
        return None
    frames = re.findall(r'File "(.+)", line (\d+)', text)
    own = (
        each for each in frames if not re.search(r"-packages[/\\]|[/\\]probes[/\\]watch|[/\\][Ll]ib[/\\]|^<f", each[0])
    )
    place = next(((name, int(line)) for name, line in own), None)
    return Raised(path.stat().st_mtime, text.splitlines()[0], text, place)


def load(folder: Path) -> list[Process]:
    """In the order in which they started."""
    found = []
    for path in folder.glob("*.json"):
        if process := _decode(_text(path), Process):
            lines = _text(path.with_suffix(".windows")).splitlines()
            process.windows = [window for line in lines if (window := _decode(line, Window))]
            done = {window.kind: window.count for window in process.windows}
            if (last := process.open_window) and done.get(last.kind, 1) == last.count - last.steps:
                process.windows.append(last)
            process.failure = process.failure or _crash(path.with_suffix(".crash"))
            found.append(process)
    return sorted(found, key=lambda process: process.started)
