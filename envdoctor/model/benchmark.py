"""What bench-transfer reports for one device. Rates are in 10^9 bytes a second."""

from msgspec import Struct

from envdoctor.model.facts import Link, Model


class Spread(Struct, frozen=True):
    """Of repeated timings, in seconds. It is `noisy` if their middle half spans over a quarter of the median."""

    median: float
    low: float
    high: float
    samples: int
    noisy: bool


class Point(Struct, frozen=True):
    bytes: int
    gbps: float
    seconds: Spread


class Way(Struct, frozen=True):
    """Another way to move the model. `setup` is paid once, and `speedup` is over the warm transfer."""

    name: str
    setup: float
    seconds: Spread
    speedup: float


class Peer(Struct, frozen=True, omit_defaults=True):
    to: str
    gbps: float | None = None
    intact: bool | None = None


class Stall(Struct, frozen=True):
    """The phase that had not ended at the deadline."""

    phase: str
    seconds: float


class Benchmark(Struct, frozen=True, omit_defaults=True):
    """The figures of one device.

    `seconds` and `gbps` hold only what was measured. `shared` says that others were using the GPU.
    """

    device: str
    seconds: dict[str, float]
    gbps: dict[str, float]
    name: str | None = None
    model: Model | None = None
    stalled: Stall | None = None
    warm_transfer: Spread | None = None
    expected_seconds: dict[str, float] = {}
    latency_us: dict[str, float] = {}
    curves: dict[str, list[Point]] = {}
    link: Link | None = None
    alternatives: list[Way] = []
    fastest: str | None = None
    peers: list[Peer] = []
    shared: bool = False
    notes: list[str] = []
