"""Decides which all-reduces to run.

All machines go first, as they are. If that works, pairs look for a slow machine. If it fails, likely settings are
tried, and then single machines and pairs look for the one that fails.
"""

from envdoctor.machine.cluster import interfaces, links
from envdoctor.machine.cluster.attempts import Attempt
from envdoctor.machine.cluster.pairs import Standing
from envdoctor.model.facts.network import Backend, Purpose
from envdoctor.sources.collective import pairing
from envdoctor.sources.collective.conductor import Conductor, Plan, Variables

KIB, MIB = 1 << 10, 1 << 20
SIZES = [8, 4 * KIB, 64 * KIB, MIB, 4 * MIB, 16 * MIB, 64 * MIB, 256 * MIB, 1024 * MIB]
LARGEST: dict[Backend, int] = {"gloo": 64 * MIB, "nccl": 1024 * MIB}
# Pairs and single machines time one size, so that their rates can be compared.
COMPARED: dict[Backend, int] = {"gloo": 16 * MIB, "nccl": 256 * MIB}
# The shares of the timeout that a stage may take. The first round is the slowest, since it reads the libraries.
FIRST_PATIENCE, PATIENCE = 1 / 4, 1 / 8
HOPELESS_ROUNDS = 3


def _with(variables: Variables, name: str, values: dict[int, str]) -> Variables:
    """Returns the variables with one more, which has a value of its own on each machine."""
    merged = dict(variables)
    for position, value in values.items():
        merged[position] = variables.get(position, {}) | {name: value}
    return merged


class Experiment:
    """The rounds of one run, over the machines at these positions."""

    def __init__(self, conductor: Conductor, positions: list[int]) -> None:
        self._conductor, self._positions = conductor, positions
        self._backend = conductor.cluster().backend
        self._compared = COMPARED[self._backend]
        # The choices of interface that have proved necessary. Every later round keeps them.
        self._kept: Variables = {}

    def _members(self) -> list[int]:
        """Returns the machines that still take orders."""
        return [position for position in self._positions if self._conductor.seats[position].latest]

    def _together(self, purpose: Purpose, variables: Variables, trying: str | None = None) -> Attempt | None:
        """Runs all machines together. Returns None if there is no time, or no second rank."""
        members = self._members()
        ranks = sum(len(self._conductor.seats[position].part.devices) for position in members)
        if ranks < 2 or not self._conductor.has_time():
            return None
        sizes = [size for size in SIZES if size <= LARGEST[self._backend]]
        patience = PATIENCE if purpose == "retry" else FIRST_PATIENCE
        return self._conductor.all_reduce(Plan(purpose, [members], sizes, patience, variables, trying))[0]

    def _in_groups(self, purpose: Purpose, groups: list[list[int]]) -> list[Attempt]:
        if not groups or not self._conductor.has_time():
            return []
        return self._conductor.all_reduce(Plan(purpose, groups, [self._compared], PATIENCE, self._kept))

    def _without_dropouts(self, attempt: Attempt | None) -> Attempt | None:
        """Runs it again without the machines that were lost, or whose GPUs failed before NCCL had started."""
        while attempt and (attempt.ending == "lost" or (attempt.failed and attempt.stage == "context")):
            broken = []
            for position, part in attempt.parts.items():
                if (part.ending, part.stage) == (attempt.ending, attempt.stage):
                    broken.append(position)
            self._conductor.check(broken)
            self._positions = [position for position in self._positions if position not in broken]
            attempt = self._together("all", self._kept)
        return attempt

    def _interface_choices(self, library: Backend, attempt: Attempt) -> tuple[dict[int, str], dict[int, str]]:
        """Returns values for the machines whose interface is seen to be wrong, and for all where it may be."""
        cluster = self._conductor.cluster()
        wrong, doubtful = {}, {}
        for position, part in attempt.parts.items():
            node = cluster.nodes[position]
            value = interfaces.value(cluster, node, library)
            if value is None:
                continue
            if interfaces.flaw(cluster, node, library):
                wrong[position] = doubtful[position] = value
                continue
            takes_several = library == "nccl" and part.log.network == "Socket" and len(part.log.devices) > 1
            takes_another = interfaces.taken(node, library) != interfaces.best(cluster, node)
            if cluster.spans_hosts and (takes_several or takes_another):
                doubtful[position] = value
        return wrong, doubtful

    def _try_interface(self, library: Backend, attempt: Attempt) -> Attempt:
        """Names the interface, first only where it is seen to be wrong. Returns the attempt to go on from."""
        name, before = interfaces.VARIABLES[library], self._kept
        wrong, doubtful = self._interface_choices(library, attempt)
        for values in [wrong] if wrong == doubtful else [wrong, doubtful]:
            variables = _with(before, name, values)
            retry = self._together("retry", variables, name) if values else None
            if retry is None:
                continue
            helped = retry.ok or (library == "gloo" and retry.passed("gloo"))
            if helped or values is wrong:
                self._kept, attempt = variables, retry
            if helped:
                break
        return attempt

    def _switches(self, attempt: Attempt, failing_alone: list[int]) -> dict[str, list[int]]:
        """Returns the transports of NCCL that are worth turning off, with the machines to do it on."""
        cluster = self._conductor.cluster()
        over_rdma, peer_to_peer = False, []
        for position, part in attempt.parts.items():
            node = cluster.nodes[position]
            over_rdma = over_rdma or links.uses_rdma(part)
            if len(node.part.devices) > 1 and node.setting("NCCL_P2P_DISABLE") != "1":
                peer_to_peer.append(position)
        switches = {}
        if over_rdma:
            switches["NCCL_IB_DISABLE"] = list(attempt.parts)
        # Where there are several machines, each has run alone, and those that passed have no fault between their GPUs.
        if len(attempt.parts) > 1:
            peer_to_peer = [position for position in peer_to_peer if position in failing_alone]
        if peer_to_peer:
            switches = {"NCCL_P2P_DISABLE": peer_to_peer} | switches
        return switches

    def _try_switches(self, attempt: Attempt, failing_alone: list[int]) -> None:
        for name, positions in self._switches(attempt, failing_alone).items():
            retry = self._together("retry", _with(self._kept, name, dict.fromkeys(positions, "1")), name)
            if retry is None or retry.ok:
                return

    def _search(self, by_speed: bool) -> set[int]:
        """Runs rounds of pairs until every machine is cleared or at fault, and returns those at fault."""
        if len(self._members()) < 3:  # the one pair has been tried
            return set()
        for number in range(pairing.most_rounds(len(self._positions))):
            standing = Standing(self._conductor.cluster(), self._conductor.attempts(), by_speed)
            if number == HOPELESS_ROUNDS and not standing.cleared:
                break
            if not self._in_groups("pair", pairing.next_pairs(self._members(), standing, far=number % 2 == 0)):
                break
        return Standing(self._conductor.cluster(), self._conductor.attempts(), by_speed).culprits

    def _alone(self) -> list[int]:
        """Runs each machine by itself, and returns those that fail."""
        members = self._members()
        if len(members) < 2:
            return []
        attempts = self._in_groups("alone", [[position] for position in members])
        return [attempt.worst.group for attempt in attempts if attempt.failed]

    def _after_failure(self, attempt: Attempt) -> None:
        failing_alone = self._alone()
        if self._backend == "nccl" and attempt.passed("context"):
            self._try_switches(attempt, failing_alone)
        # A first start from a slow disk can look like a hang, and then any setting would seem to mend it.
        if not failing_alone and not self._search(by_speed=False):
            self._together("again", self._kept)

    def _after_success(self, attempt: Attempt) -> None:
        cluster = self._conductor.cluster()
        if cluster.hosts < 3 or not attempt.timings:
            return
        self._compared = min(self._compared, attempt.timings[-1].bytes)
        slow = self._search(by_speed=True)
        if self._backend == "nccl" and any(len(cluster.nodes[position].part.devices) > 1 for position in slow):
            self._alone()  # which tells a slow link between its GPUs from a slow link to the others

    def run(self) -> None:
        """Runs every round that is called for and that the time allows."""
        attempt = self._without_dropouts(self._together("all", {}))
        if attempt and attempt.failed and attempt.stage == "gloo":
            attempt = self._without_dropouts(self._try_interface("gloo", attempt))
        if attempt and attempt.failed and self._backend == "nccl" and attempt.passed("context"):
            attempt = self._try_interface("nccl", attempt)
        if attempt and attempt.failed:
            self._after_failure(attempt)
        elif attempt and attempt.ok:
            self._after_success(attempt)
