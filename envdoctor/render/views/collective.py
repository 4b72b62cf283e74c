"""What bench-collective ran and measured."""

from envdoctor.base.text import counted, listing
from envdoctor.machine.cluster import interfaces, links
from envdoctor.machine.cluster.attempts import STAGES
from envdoctor.machine.cluster.nodes import Cluster, Node
from envdoctor.model.collective import Collective, CollectiveRound
from envdoctor.model.facts import Facts
from envdoctor.render import units
from envdoctor.render.document import Bandwidth, Block, Curve, Prose, Rows, Section
from envdoctor.render.views import hostlist
from envdoctor.render.views.machine import Row, under

BACKENDS = {"nccl": "NCCL", "gloo": "gloo"}
PLACES = dict(
    zip(STAGES, ("the store", "gloo", "CUDA's start", "NCCL's start", "the check", "the timing"), strict=True)
)
ENDINGS = {
    "wrong": "gave a wrong result",
    "lost": "lost a machine",
    "crashed": "crashed at {place}",
    "failed": "failed at {place}",
    "hung": "hung at {place}",
    "stopped": "ran out of time at {place}",
}
MOST_KINDS = 3
# Smaller sizes only repeat the latency.
SMALLEST_SHOWN = 1 << 20


def _rate(gbps: float) -> str:
    return f"{gbps:.2g}" if gbps < 0.1 else units.rate(gbps)


def _would_use(cluster: Cluster, node: Node) -> str:
    """Says in one line what a machine's ranks would use."""
    parts = []
    if cluster.backend == "nccl":
        interface = interfaces.taken(node, "nccl")
        library = f"NCCL {node.network.nccl.version}" if node.network.nccl.version else "an NCCL that cannot be asked"
        parts.append(f"{library} on {interface.name}" if interface else library)
    if interface := interfaces.taken(node, "gloo"):
        parts.append(f"gloo on {interface.name}")
    elif interfaces.flaw(cluster, node, "gloo"):
        parts.append("gloo on no interface")
    if node.active_ports:
        slowest = min(port.mbps or 0 for port in node.active_ports)
        parts.append(f"{counted(len(node.active_ports), 'RDMA port')} at {links.speed(slowest)}")
    if nvlinks := min((gpu.active for gpu in node.network.nvlinks), default=0):
        parts.append(f"{counted(nvlinks, 'NVLink')} on each GPU")
    return ", ".join(parts)


def _setup(cluster: Cluster) -> list[Row]:
    """Returns what the machines would use, with their names where they differ in that."""
    kinds: dict[str, list[str]] = {}
    for node in cluster.nodes.values():
        if line := _would_use(cluster, node):
            kinds.setdefault(line, []).append(node.name)
    if len(kinds) == 1:
        return under("Network", list(kinds))
    commonest = sorted(kinds, key=lambda line: -len(kinds[line]))
    lines = [f"{hostlist.fold(kinds[line], MOST_KINDS)}: {line}" for line in commonest[:MOST_KINDS]]
    if len(kinds) > MOST_KINDS:
        lines.append(f"and {counted(len(kinds) - MOST_KINDS, 'more kind')}")
    return under("Network", lines)


def _tested(result: Collective) -> str:
    text = f"{result.ranks:,} ranks over {BACKENDS[result.backend]}"
    if result.transports:
        text += f", through {listing(result.transports)}"
    if result.interfaces:
        text += f" on {hostlist.fold(result.interfaces, MOST_KINDS)}"
    return text + {True: "; the sums are right", False: "; the sums are WRONG", None: ""}[result.correct]


def overview(result: Collective, names: list[str], machines: list[Facts]) -> list[Row]:
    """Returns the rows that follow those about the GPUs and PyTorch."""
    rows = _setup(Cluster(names, machines))
    if result.ranks:
        rows.append(("Tested", _tested(result)))
    return rows


def _who(round_: CollectiveRound) -> str:
    if round_.purpose == "pair":
        return counted(round_.groups, "pair")
    return {"alone": "Each alone", "again": "All again"}.get(round_.purpose, "All")


def _how_it_went(round_: CollectiveRound) -> str:
    parts = []
    if round_.ending != "ok":
        ending = ENDINGS[round_.ending].format(place=PLACES.get(round_.stage or "", "the start"))
        parts.append(f"{round_.failed} {ending}" if round_.groups > 1 and round_.failed else ending)
    if round_.bus_gbps:
        parts.append(f"worked at {' to '.join(dict.fromkeys(map(_rate, round_.bus_gbps)))} GB/s")
    elif round_.ending == "ok":
        parts.append("worked")
    text = ", and the rest ".join(parts)
    return f"{text}, with {listing(round_.variables)} changed" if round_.variables else text


def _chart(result: Collective) -> Section:
    assert result.bus_gbps is not None and result.bytes and result.latency_us
    points = [point for point in result.curve if point.bytes >= SMALLEST_SHOWN] or result.curve
    rates = {point.bytes: point.bus_gbps for point in points}
    title = "GB/s of bus bandwidth, by size of all-reduce"
    chart = Bandwidth(title, [Curve("all-reduce", rates, result.latency_us / 1e6)], result.limit_gbps)
    reading = f"It reaches {_rate(result.bus_gbps)} GB/s at {units.size(result.bytes)}"
    if result.limit_gbps:
        share = result.bus_gbps / result.limit_gbps
        reading += f", which is {share:.0%} of the {_rate(result.limit_gbps)} GB/s of {result.links}"
    if result.variables:
        reading += f". That is with {listing(result.variables)} changed"
    return Section([chart, Prose(f"{reading}."), *map(Prose, result.notes)], title)


def sections(result: Collective, verdict: str, verbose: bool) -> list[Block]:
    """Returns the chart, and the rounds if there is more to say of them than that they worked."""
    blocks: list[Block] = []
    if result.curve:
        blocks.append(_chart(result))
    eventful = len(result.rounds) > 1 or any(round_.ending != "ok" for round_ in result.rounds)
    if result.rounds and (verbose or (eventful and verdict != "ok")):
        rows = [(_who(round_), _how_it_went(round_)) for round_ in result.rounds]
        blocks.append(Section([Rows(rows)], "Rounds"))
    return blocks
