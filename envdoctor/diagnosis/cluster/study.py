"""What a detector over many machines is given, and what it gives back."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from envdoctor.base.text import listing
from envdoctor.machine.cluster.attempts import Attempt, attempts
from envdoctor.machine.cluster.nodes import Cluster, Node
from envdoctor.machine.cluster.pairs import Standing
from envdoctor.model.facts import Observation

MOST_NAMED = 3
SWITCHES = ("NCCL_P2P_DISABLE", "NCCL_IB_DISABLE")
Blames = Iterator[tuple[Node, Observation]]


def blame(node: Node, rule: str, case: str, /, **values: str | float | None) -> tuple[Node, Observation]:
    """Says that a case of a rule holds for one machine. The values fill its placeholders."""
    known = {name: value for name, value in values.items() if value is not None}
    return node, Observation(rule, case, values=known)


def gbps(rate: float) -> str:
    """Gives a rate to three digits, or whole if it is higher."""
    return f"{rate:.0f} GB/s" if rate >= 100 else f"{rate:.3g} GB/s"


class Study:
    """The machines of one run, with all the all-reduces that they tried."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.nodes = cluster, cluster.nodes
        self.attempts = attempts(cluster)
        self.of_all = [attempt for attempt in self.attempts if attempt.of_all]

    def names(self, positions: Iterable[int]) -> str:
        """Lists the first few of these machines."""
        names = [self.nodes[position].name for position in sorted(positions)]
        if len(names) > MOST_NAMED + 1:
            names[MOST_NAMED:] = [f"{len(names) - MOST_NAMED} more"]
        return listing(names)

    @cached_property
    def success(self) -> Attempt | None:
        """The all-reduce of all machines that worked with the fewest changes."""
        working = [attempt for attempt in self.of_all if attempt.ok]
        return min(working, key=lambda attempt: len(attempt.variables), default=None)

    @cached_property
    def switch(self) -> str | None:
        """The variable that turns off a transport, if it worked only that way."""
        return next((name for name in SWITCHES if self.success and name in self.success.variables), None)

    @cached_property
    def failure(self) -> Attempt | None:
        """The failure of all machines that neither another interface nor leaving a machine out has explained."""
        with_all_transports = [attempt for attempt in self.of_all if set(SWITCHES).isdisjoint(attempt.variables)]
        if any(attempt.ok for attempt in with_all_transports):
            return None
        failed = [attempt for attempt in with_all_transports if attempt.failed]
        if not failed or failed[-1].ending == "lost" or failed[-1].stage == "context":
            return None
        return failed[-1]

    @cached_property
    def pairs(self) -> Standing:
        """What the search in pairs found. It was for speed if all machines together had worked."""
        searched = [attempt.worst.number for attempt in self.attempts if attempt.purpose == "pair"]
        after_success = bool(self.success and not self.switch and self.success.worst.number < min(searched, default=0))
        return Standing(self.cluster, self.attempts, by_speed=after_success)

    def is_shared(self, node: Node) -> bool:
        """Returns whether other programs were computing on the GPUs that a machine's ranks used."""
        if self.cluster.backend != "nccl":
            return False
        gpus = map(node.patient.at_ordinal, node.part.devices)
        return any(gpu and (gpu.utilization or 0) >= 10 for gpu in gpus)
