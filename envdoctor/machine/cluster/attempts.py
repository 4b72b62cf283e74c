"""The all-reduces of a run, put together from each machine's part in them."""

from functools import cached_property
from statistics import median

from envdoctor.machine.cluster.nodes import Cluster
from envdoctor.model.facts.network import Ending, Round, Timing

STAGES = ("store", "gloo", "context", "nccl", "check", "timing")
# From the ending that says most about the cause to the one that says least.
ENDINGS: tuple[Ending, ...] = ("wrong", "lost", "crashed", "failed", "hung", "stopped", "ok")
# Smaller messages measure latency more than bandwidth.
LARGE_BYTES = 16 << 20


def telling(round_: Round) -> tuple[int, int]:
    """Sorts parts by how much they say about the cause: by their ending, and then the earliest stage first."""
    stage = STAGES.index(round_.stage) if round_.stage in STAGES else len(STAGES)
    return ENDINGS.index(round_.ending), stage


class Attempt:
    """One all-reduce of one group. `parts` holds each machine's part by its position."""

    def __init__(self, parts: dict[int, Round], ranks: int) -> None:
        self.parts, self.ranks = parts, ranks
        self.worst = min(parts.values(), key=telling)
        self.purpose, self.ending, self.stage = self.worst.purpose, self.worst.ending, self.worst.stage

    @property
    def ok(self) -> bool:
        return self.ending == "ok"

    @property
    def failed(self) -> bool:
        """Whether it went wrong. One that was only stopped at the deadline shows nothing."""
        return self.ending not in ("ok", "stopped")

    @property
    def of_all(self) -> bool:
        """Whether every machine that could take part did."""
        return self.purpose in ("all", "retry", "again")

    @cached_property
    def variables(self) -> list[str]:
        """The variables that were changed on any of its machines."""
        names: set[str] = set()
        for part in self.parts.values():
            names.update(part.variables)
        return sorted(names)

    def passed(self, stage: str) -> bool:
        """Returns whether every machine got through a stage."""
        later = STAGES[STAGES.index(stage) + 1 :]
        return self.ok or self.stage in later

    @property
    def timings(self) -> list[Timing]:
        """The times by size. The ranks agree on them, so any machine's will do."""
        return max((part.timings for part in self.parts.values()), key=len)

    def bus_gbps(self, size: int, seconds: float) -> float:
        """Returns the bus bandwidth of nccl-tests: what each rank of a ring must send and receive in a second."""
        return size / seconds / 1e9 * 2 * (self.ranks - 1) / self.ranks

    @property
    def peak(self) -> tuple[float, int] | None:
        """The best median bus bandwidth among the large sizes, or else that of the largest, with its size."""
        large = [timing for timing in self.timings if timing.bytes >= LARGE_BYTES] or self.timings[-1:]
        return max(
            ((self.bus_gbps(timing.bytes, median(timing.seconds)), timing.bytes) for timing in large), default=None
        )

    @property
    def best_gbps(self) -> float | None:
        """The bus bandwidth of the largest size's fastest sample, which a busy moment does not lower."""
        if not self.timings:
            return None
        return self.bus_gbps(self.timings[-1].bytes, min(self.timings[-1].seconds))


def attempts(cluster: Cluster) -> list[Attempt]:
    """Returns all attempts, in the order of their rounds."""
    groups: dict[tuple[int, int], dict[int, Round]] = {}
    for node in cluster.nodes.values():
        for round_ in node.part.rounds:
            groups.setdefault((round_.number, round_.group), {})[node.position] = round_
    found = []
    for _, parts in sorted(groups.items()):
        ranks = sum(len(cluster.nodes[position].part.devices) for position in parts)
        found.append(Attempt(parts, max(ranks, 1)))
    return found
