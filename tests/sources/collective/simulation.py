"""A made-up cluster that answers the real conductor's orders at once, and counts the time that they would take.

It stands in for the launchers and the probes, so it shows what is decided and concluded, and nothing about NCCL.
"""

import ipaddress
import json
import time
from dataclasses import dataclass, field

import msgspec

from envdoctor import pipeline
from envdoctor.knowledge import rulebook
from envdoctor.sources.collective import session
from envdoctor.sources.remote import answers, frames
from envdoctor.sources.remote.dispatch import Status
from envdoctor.sources.remote.responders import Answer
from tests.machines import cards, gpu, machine

# Assumed, not measured: what the survey, a round that works and a round that fails at once take.
SURVEY_S, WORKING_S, FAILING_S = 10, 5, 2
LATENCY_S = 20e-6
STAGES = {"gloo": ["store", "gloo", "check", "timing"], "nccl": ["store", "gloo", "context", "nccl", "check", "timing"]}


@dataclass
class Fault:
    """What goes wrong in a stage of every group that a machine is in.

    `ending` is hung, failed, wrong, crashed or lost. It needs the machine `beside` in the group, or with `across` any
    other, and strikes only so many `times`. Changing the variable `mended_by` ends it.
    """

    stage: str
    ending: str = "hung"
    error: str = "RuntimeError: boom"
    mended_by: str | None = None
    across: bool = False
    beside: int | None = None
    fewest: int = 1
    times: float = float("inf")


@dataclass
class Host:
    """One machine. `facts` are changes to the healthy one, and `deaf` lists its interfaces that take no connection."""

    facts: dict = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    gpus: int = 2
    gbps: float = 20.0
    own_gbps: float = 200.0
    deaf: tuple[str, ...] = ()
    deaf_to: tuple[int, ...] = ()
    mute: bool = False
    leaves_early: bool = False
    name_resolves: bool = True
    network: str = "Socket"
    more_interfaces: list[dict] = field(default_factory=list)
    mbps: int = 200_000


def interface(name, address, prefix=16, **more):
    return {"name": name, "address": address, "prefix": prefix, **more}


def facts(position, host):
    own = interface("eth0", str(ipaddress.ip_address("10.7.0.1") + position), mbps=host.mbps, default_route=True)
    network = {
        "stack": 1000 + position,
        "interfaces": [interface("lo", "127.0.0.1", 8, scope="host"), *host.more_interfaces, own],
        "host_name_is_on": "eth0",
        "backends": ["gloo", "nccl"],
        "nccl": {"version": "2.30.7", "interface": "eth0"},
    }
    gpus = [gpu(index, "NVIDIA A100-SXM4-80GB") for index in range(host.gpus)]
    changes = [cards(*gpus), {"network": network, "machine.hostname": name(position)}, host.facts]
    return msgspec.to_builtins(machine(*changes))


def name(position):
    return f"gpu{position:02}"


def ran(*stages, result=None):
    events = []
    for stage in stages:
        events += [{"event": "start", "name": stage, "device": None}, {"event": "end", "seconds": 0.1, "error": None}]
    return [*events, {"event": "facts", "facts": {"result": result or {}}}]


def done(events):
    return {"events": [*events, {"event": "done"}]}


class Simulation:
    """A crew, as envdoctor.sources.collective.crew describes it."""

    def __init__(self, hosts, asked):
        self.hosts, self._asked = hosts, asked
        self.began = time.monotonic()
        self.seconds = 0.0
        self.largest_order_bytes = 0
        self.addresses_called = set()
        self._replies, self._lost = {}, set()
        self._positions = {name(position): position for position in range(len(hosts))}

    def _pass(self, seconds):
        self.seconds += seconds
        self.began -= seconds

    def gather(self, progress):
        self._pass(SURVEY_S)
        heard = []
        for position, host in enumerate(self.hosts):
            known = facts(position, host)
            known["options"] |= self._asked
            ready = self._reply(position, 0, "ok", []) | {"listener": {"port": 1, "token": "t"}, "name": name(position)}
            record = {"known": known, "probes": {"live": done(ran("import"))}, "ready": ready}
            heard.append(Answer("srun", name(position), position, record, agent=name(position)))
        return heard

    def _reply(self, position, number, outcome, records):
        self._replies[position] = {"number": number, "outcome": outcome, "records": records, "port": 2000 + position}
        return self._replies[position]

    def tell(self, orders):
        self.largest_order_bytes = max(self.largest_order_bytes, sum(map(len, frames.encode("0" * 12, 1, orders))))
        groups = {}
        for agent, order in json.loads(json.dumps(orders)).items():
            position = self._positions[agent]
            if order.get("probe") == "collective.rank":
                groups.setdefault(order["options"]["port"], {})[position] = order
            elif order.get("probe") == "collective.dial" and self.hosts[position].leaves_early:
                self._lost.add(position)
            elif "probe" in order:
                self._reply(position, order["number"], "ok", [done(ran(result=self._found(position, order)))])
        self._pass(max(map(self._all_reduce, groups.values()), default=FAILING_S))

    def _found(self, position, order):
        connections = []
        for peer in order["options"].get("peers", []):
            other = self.hosts[peer["position"]]
            self.addresses_called.update(peer["addresses"].values())
            blocked = self.hosts[position].mute or other.leaves_early or position in other.deaf_to
            outcomes = {name: "no answer" if blocked or name in other.deaf else "ok" for name in peer["addresses"]}
            connections.append({"peer": peer["position"], "interfaces": outcomes, "name_resolves": other.name_resolves})
        return {"gpus": self.hosts[position].gpus, "connections": connections}

    def _strikes(self, fault, order, group):
        if fault.mended_by in order["variables"] or fault.times < 1 or len(group) < max(fault.fewest, 1 + fault.across):
            return False
        return fault.stage in STAGES[order["options"]["backend"]] and fault.beside in (None, *group)

    def _all_reduce(self, group):
        """Replies for every machine of one group, and returns the seconds that it would have taken."""
        first = next(iter(group.values()))
        stages = STAGES[first["options"]["backend"]]
        struck = {}
        for position, order in group.items():
            for fault in self.hosts[position].faults:
                if self._strikes(fault, order, group):
                    struck.setdefault(position, fault)
        fault = min(struck.values(), key=lambda fault: stages.index(fault.stage), default=None)
        hangs = fault is not None and fault.ending == "hung"
        seconds = first["patience"] if hangs else FAILING_S if fault else WORKING_S
        if seconds > first["seconds"]:
            fault, struck, hangs, seconds = Fault("store"), {}, False, first["seconds"]
        events = ran(*stages, result={"correct": True, "timings": self._timings(group)})
        if fault:
            fault.times -= 1
            events = [
                *ran(*stages[: stages.index(fault.stage)]),
                {"event": "start", "name": fault.stage, "device": None},
            ]
        for position, order in group.items():
            record, outcome = done(events), "ok"
            if fault:
                own = struck.get(position)
                record, outcome = self._ended(position, events, own if own and own.stage == fault.stage else None)
                outcome = "hung" if hangs else outcome
            record |= {"waited": seconds, "log": self._log(position, order, len(group))}
            if position not in self._lost:
                self._reply(position, order["number"], outcome, [record] * len(order["copies"]))
        return seconds

    def _ended(self, position, events, fault):
        if fault is None or fault.ending == "hung":
            return {"events": events}, "stopped"
        if fault.ending == "lost":
            self._lost.add(position)
        if fault.ending in ("crashed", "lost"):
            return {"events": events, "died": "SIGSEGV"}, "failed"
        result = {"event": "facts", "facts": {"result": {"correct": False} if fault.ending == "wrong" else {}}}
        return done([*events, result, {"event": "end", "seconds": 0.1, "error": fault.error}]), "failed"

    def _timings(self, group):
        options = next(iter(group.values()))["options"]
        hosts = [self.hosts[position] for position in group]
        gbps = min(min(host.gbps, host.own_gbps) if len(group) > 1 else host.own_gbps for host in hosts)
        factor = 2 * (options["ranks"] - 1) / options["ranks"]
        return [{"bytes": size, "seconds": [LATENCY_S + size * factor / gbps / 1e9] * 3} for size in options["sizes"]]

    def _log(self, position, order, machines):
        if order["options"]["backend"] == "gloo":
            return {}
        network = "Socket" if "NCCL_IB_DISABLE" in order["variables"] else self.hosts[position].network
        devices = ["mlx5_0", "mlx5_1"] if network == "IB" else ["eth0"]
        if network == "Socket" and "NCCL_SOCKET_IFNAME" not in order["variables"]:
            devices += [more["name"] for more in self.hosts[position].more_interfaces]
        transports = ["SHM" if "NCCL_P2P_DISABLE" in order["variables"] else "P2P"]
        return {
            "network": network,
            "devices": devices,
            "transports": [*transports, "NET"] if machines > 1 else transports,
        }

    def reply(self, name):
        return self._replies[self._positions[name]]

    def is_lost(self, name):
        return self._positions[name] in self._lost

    def status(self, names):
        return Status([], 0, 0, None)

    def stop(self):
        pass


def gather(hosts, backend=None, quick=False, timeout=90, ranks=None):
    """Returns the facts of a run over these hosts, and the simulation."""
    asked = {"backend": backend, "ranks": ranks, "quick": quick, "timeout": timeout}
    crew = Simulation(hosts, asked)
    if quick:
        return session.enrolled(answers.read(crew.gather(None))[0], backend), crew
    return session.run(crew, asked, lambda status: None)[0], crew


def diagnosed(machines, redact=False):
    """Returns the summary, also of one machine."""
    return pipeline.fleet(machines, [], rulebook.builtin(), redact)
