"""The result of bench-collective, as a report or a summary gives it."""

from msgspec import Struct

from envdoctor.model.facts.network import Backend, Ending, Purpose


class CollectivePoint(Struct, frozen=True):
    """The median time of an all-reduce of one size, with its two bandwidths as nccl-tests defines them."""

    bytes: int
    seconds: float
    algorithm_gbps: float
    bus_gbps: float


class CollectiveRound(Struct, frozen=True):
    """One round, in which `groups` of machines each did an all-reduce. `ending` and `stage` are the worst group's."""

    purpose: Purpose
    groups: int
    failed: int
    ending: Ending
    stage: str | None
    variables: list[str]
    bus_gbps: list[float]


class Collective(Struct, frozen=True, kw_only=True):
    """The all-reduce over all machines that could take part.

    `correct` is None if it never came as far as a result. If it ran only with some `variables` changed, the figures are
    from that run. `bus_gbps` was reached at the size `bytes`, and `limit_gbps` is what the `links` should carry.
    """

    backend: Backend
    ranks: int
    machines: int
    correct: bool | None = None
    bus_gbps: float | None = None
    bytes: int | None = None
    latency_us: float | None = None
    limit_gbps: float | None = None
    links: str | None = None
    transports: list[str] = []
    interfaces: list[str] = []
    variables: list[str] = []
    curve: list[CollectivePoint] = []
    rounds: list[CollectiveRound] = []
    notes: list[str] = []
