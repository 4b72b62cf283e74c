"""Gives orders to the machines of a run, waits for their replies, and adds those to their facts."""

import itertools
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from envdoctor.machine.cluster import interfaces
from envdoctor.machine.cluster.attempts import Attempt, attempts
from envdoctor.machine.cluster.nodes import Cluster, Node
from envdoctor.model.facts import Facts
from envdoctor.model.facts.network import Participation, Purpose, Round
from envdoctor.model.fleet import MachineFacts
from envdoctor.sources.collective import replies
from envdoctor.sources.collective.crew import Crew, Progress
from envdoctor.sources.collective.replies import Reply
from envdoctor.sources.probing import transcript

TICK_S = 0.02
# After one machine has failed, the others of its group get this long to say what they saw.
GRACE_S = 1.0
# For a reply's way back, beyond the time of its order.
WAY_BACK_S = 5.0
# No round starts with less time than this, and no stage counts as hung sooner.
SHORTEST_S = 5.0
LONGEST_TIMING_S = 8.0
MOST_ADDRESSES = 12
ANNOUNCEMENTS: dict[Purpose, str] = {
    "all": "All together",
    "retry": "Trying {trying}",
    "again": "All together again",
    "alone": "Each machine alone",
    "pair": "In pairs",
}
# What to change on each machine, by its position.
Variables = dict[int, dict[str, str]]


@dataclass
class Seat:
    """One machine of the run. `record` is its survey's, and `latest` its last reply, or None if it takes no orders."""

    agent: str
    machine: MachineFacts
    record: dict[str, Any]
    ready: Reply | None
    latest: Reply | None

    @property
    def facts(self) -> Facts:
        return self.machine.facts

    @property
    def part(self) -> Participation:
        assert self.facts.collective
        return self.facts.collective

    def note(self, **changes: Any) -> None:
        """Changes what its facts say of its participation."""
        self.machine = self.machine._replace(facts=replace(self.facts, collective=replace(self.part, **changes)))


class Plan(NamedTuple):
    """One round of all-reduces. A stage that takes longer than the `patience`, a share of the timeout, has hung."""

    purpose: Purpose
    groups: list[list[int]]
    sizes: list[int]
    patience: float
    variables: Variables
    trying: str | None = None


def _order(probe: str, copies: list[dict[str, Any]], options: dict[str, Any]) -> dict[str, Any]:
    return {"probe": probe, "options": options, "copies": copies, "variables": {}}


def _peers(position: int, everyone: list[int]) -> list[int]:
    """Returns whom a machine connects to: the first, and those 1, 2, 4 and so on places further round the ring."""
    place = everyone.index(position)
    steps = [1 << power for power in range((len(everyone) - 1).bit_length())]
    peers = {everyone[0], *(everyone[(place + step) % len(everyone)] for step in steps)}
    return sorted(peers - {position})


class Conductor:
    """Has one method for each kind of order. Machines are given by their positions in `seats`."""

    def __init__(self, crew: Crew, seats: list[Seat], timeout: float, progress: Progress) -> None:
        self._crew, self.seats, self._timeout, self._progress = crew, seats, timeout, progress
        self._numbers = itertools.count(1)

    def cluster(self) -> Cluster:
        """Returns what is known so far."""
        return Cluster([seat.agent for seat in self.seats], [seat.facts for seat in self.seats])

    def attempts(self) -> list[Attempt]:
        """Returns the all-reduces so far."""
        return attempts(self.cluster())

    def seconds_left(self) -> float:
        return self._crew.began + self._timeout - time.monotonic()

    def has_time(self) -> bool:
        """Returns whether another round is worth starting."""
        return self.seconds_left() >= SHORTEST_S

    def _seconds(self, share: float) -> float:
        return max(SHORTEST_S, self._timeout * share)

    def _collect(self, number: int, waiting: set[int]) -> list[int]:
        """Takes the machines that have replied, or never will, out of `waiting`. Returns those that did badly."""
        bad = []
        for position in sorted(waiting):
            seat = self.seats[position]
            message = self._crew.reply(seat.agent)
            if message and message.get("number") == number:
                seat.latest = replies.read(message)
            elif self._crew.is_lost(seat.agent):
                seat.latest = None
            elif self.seconds_left() < -WAY_BACK_S:
                seat.latest = Reply(number, "stopped", port=1, records=[])
            else:
                continue
            waiting.remove(position)
            if seat.latest is None:
                seat.note(lost=True)
            if seat.latest is None or seat.latest.outcome != "ok":
                bad.append(position)
        return bad

    def _carry_out(
        self, orders: dict[int, dict[str, Any]], groups: list[list[int]], patience: float, announcement: str
    ) -> int:
        """Gives the orders, waits for every reply, and returns their number.

        When a machine fails, the others of its group are stopped rather than left to wait for it.
        """
        number = next(self._numbers)
        common = {"number": number, "patience": self._seconds(patience), "seconds": self.seconds_left()}
        self._crew.tell({self.seats[position].agent: order | common for position, order in orders.items()})
        group_of = {position: tuple(group) for group in groups for position in group}
        waiting = set(orders)
        stop_at: dict[tuple[int, ...], float] = {}
        while True:
            for position in self._collect(number, waiting):
                stop_at.setdefault(group_of.get(position, ()), time.monotonic() + GRACE_S)
            if not waiting:
                return number
            for group, moment in stop_at.items():
                if time.monotonic() > moment:
                    stop_at[group] = float("inf")
                    self._crew.tell({self.seats[other].agent: {"number": number, "stop": True} for other in group})
            status = self._crew.status([self.seats[position].agent for position in waiting])
            self._progress(status._replace(heard=0, purpose=announcement))
            time.sleep(TICK_S)

    def count_gpus(self, positions: list[int]) -> dict[int, int]:
        """Returns the number of GPUs that torch can start on each machine."""
        self._carry_out(dict.fromkeys(positions, _order("collective.gpus", [{}], {})), [], 1 / 3, "")
        return {position: replies.result(self.seats[position].latest).gpus for position in positions}

    def check(self, positions: list[int]) -> None:
        """Runs the live probe of `check`, which says why these machines cannot take part."""
        positions = [position for position in positions if self.seats[position].latest]
        if not positions or not self.has_time():
            return
        self._carry_out(dict.fromkeys(positions, _order("live", [{}], {})), [], 1 / 3, "")
        for position in positions:
            seat = self.seats[position]
            if seat.latest and seat.latest.records:
                checked = msgspec.to_builtins(seat.latest.records[0])
                # The worker's events come first, since they hold the real import with its warnings.
                imported = seat.record["probes"]["live"]["events"][:-1]
                seat.record["probes"]["live"] = checked | {"events": [*imported, *checked["events"]]}
                facts = transcript.facts_of(seat.record)
                facts = replace(facts, options=seat.facts.options, network=seat.facts.network, collective=seat.part)
                seat.machine = seat.machine._replace(facts=facts)

    def _directions(self, cluster: Cluster, caller: Node, peer: Node) -> dict[str, Any]:
        """Returns how one machine may reach another. It is given only addresses that the other holds."""
        addresses = {interfaces.LOOPBACK: "127.0.0.1"}
        if caller.network.stack != peer.network.stack:
            addresses = {}
            own_subnets = {interface.subnet for interface in caller.interfaces.values()}
            for interface in interfaces.candidates(cluster, peer)[:MOST_ADDRESSES]:
                # A self-assigned address means something only on its own cable.
                if interface.subnet in own_subnets or not interface.address.startswith("169.254."):
                    addresses[interface.name] = interface.address
        ready = self.seats[peer.position].ready
        assert ready and ready.listener
        listener = msgspec.to_builtins(ready.listener)
        return {"position": peer.position, "name": ready.name, "addresses": addresses, **listener}

    def connect(self, positions: list[int]) -> None:
        """Has each machine open plain TCP connections to a few of the others, and look up their names."""
        cluster = self.cluster()
        orders = {}
        for position in positions:
            peers = [cluster.nodes[peer] for peer in _peers(position, positions)]
            directions = [self._directions(cluster, cluster.nodes[position], peer) for peer in peers]
            orders[position] = _order("collective.dial", [{}], {"peers": directions})
        self._carry_out(orders, [], 1 / 3, "")
        for position in positions:
            self.seats[position].note(connections=replies.result(self.seats[position].latest).connections)

    def _rank_orders(self, cluster: Cluster, group: list[int], plan: Plan) -> dict[int, dict[str, Any]]:
        """Returns the orders of one group, whose first machine holds the store."""
        nodes = [cluster.nodes[position] for position in group]
        interface, latest = interfaces.best(cluster, nodes[0]), self.seats[group[0]].latest
        assert latest
        one_host = len({node.network.stack for node in nodes}) == 1
        if not one_host and interface is None:  # no one interface was reached by all, so the failure is to be seen
            interface = next(iter(interfaces.candidates(cluster, nodes[0])), None)
        shared = {
            "backend": cluster.backend,
            "address": interface.address if interface and not one_host else "127.0.0.1",
            "port": latest.port,
            "machines": len(group),
            "ranks": sum(len(node.part.devices) for node in nodes),
            "sizes": plan.sizes,
            "timing_seconds": min(LONGEST_TIMING_S, self._seconds(plan.patience) / 2, self.seconds_left() / 3),
        }
        orders, ranks = {}, itertools.count()
        for machine, node in enumerate(nodes):
            copies: list[dict[str, Any]] = []
            for device in node.part.devices:
                copies.append({"rank": next(ranks), "device": device, "first_here": not copies})
            order = _order("collective.rank", copies, shared | {"machine": machine})
            orders[node.position] = order | {"variables": plan.variables.get(node.position, {})}
        return orders

    def all_reduce(self, plan: Plan) -> list[Attempt]:
        """Runs one round, and returns the attempt of each group."""
        cluster = self.cluster()
        orders = {}
        for group in plan.groups:
            orders.update(self._rank_orders(cluster, group, plan))
        announcement = ANNOUNCEMENTS[plan.purpose].format(trying=plan.trying)
        number = self._carry_out(orders, plan.groups, plan.patience, announcement)
        for group in plan.groups:
            for position in group:
                seat, variables = self.seats[position], plan.variables.get(position, {})
                blank = Round(number, plan.purpose, group[0], "lost", variables, plan.trying)
                seat.note(rounds=[*seat.part.rounds, replies.part(blank, seat.latest)])
        return [attempt for attempt in self.attempts() if attempt.worst.number == number]
