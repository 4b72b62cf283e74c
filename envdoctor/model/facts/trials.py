"""What happened when the probes tried things."""

from typing import Literal

from envdoctor.model.facts.hardware import Link
from envdoctor.model.facts.record import Public, Record


class Trial(Record, frozen=True):
    """What was measured on one device. `link` and `throttle` were read under load."""

    device: Public
    name: Public | None = None
    skipped: bool = False
    round_trip: bool | None = None
    transfer_seconds: float | None = None
    transfer_bytes: int | None = None
    copy_gbps: float | None = None
    link: Link | None = None
    throttle: list[Public] | None = None


class Live(Record, frozen=True):
    available: bool | None = None
    backend: Literal["cuda", "xpu", "mps"] | None = None
    mps_error: str | None = None
    arch_list: list[Public] | None = None
    cudnn: int | None = None
    warnings: list[str] = []
    devices: list[Trial] = []
    libraries: list[str] | None = None


class JitCache(Record, frozen=True):
    """Its size is taken before the first context and after the last stage."""

    path: str | None = None
    writable: bool | None = None
    bytes_before: int | None = None
    bytes_after: int | None = None


class Model(Record, frozen=True):
    name: str
    tensors: int
    bytes: int
    parameters: int


class Copies(Record, frozen=True):
    bytes: int
    seconds: list[float]


class Alternative(Record, frozen=True):
    """Another way to move the model. `setup` is paid once."""

    setup: float
    seconds: list[float]


class PeerCopies(Record, frozen=True):
    to: Public
    bytes: int
    seconds: list[float]
    intact: bool | None = None


class Measurement(Record, frozen=True):
    """The raw samples of bench-transfer on one device. `utilization` was read before it began."""

    device: Public
    utilization: int | None = None
    no_room: str | None = None
    model: Model | None = None
    first_transfer: float | None = None
    warm_transfer: list[float] = []
    copies: dict[str, list[Copies]] = {}
    alternatives: dict[str, Alternative] = {}
    peers: list[PeerCopies] = []


class Stage(Record, frozen=True):
    """One step of a probe. `device` is CUDA's number for the GPU."""

    probe: Public
    name: Public
    outcome: Literal["ok", "failed", "crashed", "timeout"]
    seconds: float
    device: int | None = None
    error: str | None = None


class Probe(Record, frozen=True):
    """How a probe ended. `detail` is the signal or the complaint, and `output` the last that it printed."""

    outcome: Literal["ok", "crashed", "timeout", "garbled", "unsupported"]
    detail: str | None = None
    output: str | None = None
