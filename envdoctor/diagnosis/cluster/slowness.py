"""Links that hold the all-reduce back, whether that was measured or shows in what they have negotiated."""

from collections import Counter
from collections.abc import Iterable
from statistics import median_high

from envdoctor.diagnosis.cluster.study import Blames, Study, blame, gbps
from envdoctor.machine.cluster import interfaces, links
from envdoctor.machine.cluster.nodes import Node
from envdoctor.machine.cluster.pairs import SLOW_SHARE

# Below this size, even healthy links reach only a small part of their rate.
TELLING_BYTES = 64 << 20


def _slow_alone(study: Study, node: Node) -> tuple[float, float] | None:
    """Returns a machine's rate between its own GPUs and the usual one, if it is slow there."""
    rates = {}
    for attempt in study.attempts:
        if attempt.purpose == "alone" and attempt.ok and attempt.best_gbps:
            rates[attempt.worst.group] = attempt.best_gbps
    if node.position not in rates:
        return None
    usual = median_high(rates.values())
    return (rates[node.position], usual) if rates[node.position] < usual * SLOW_SHARE["nccl"] else None


def _in_pairs(study: Study) -> Blames:
    standing = study.pairs
    for position in sorted(standing.culprits & standing.best_gbps.keys()) if standing.by_speed else []:
        node = study.nodes[position]
        part = next(pair.parts[position] for pair in standing.pairs if position in pair.parts)
        values = {
            "partners": study.names(set(standing.partners[position])),
            "rate": gbps(standing.best_gbps[position]),
            "usual": gbps(standing.usual_gbps),
        }
        interface = links.carrier(study.cluster, node, part)
        if study.is_shared(node):
            yield blame(node, "link-slow", "shared", **values)
        elif alone := _slow_alone(study, node):
            yield blame(node, "link-slow", "inside", rate=gbps(alone[0]), usual=gbps(alone[1]))
        elif links.uses_rdma(part):
            yield blame(node, "link-slow", "rdma", devices=", ".join(part.log.devices), **values)
        else:
            yield blame(node, "link-slow", "tcp", interface=interface.name if interface else None, **values)


def _against_the_links(study: Study) -> Blames:
    """Yields all machines if they are slow together, and no one of them stands out."""
    success = study.success
    if not success or not success.peak or study.switch or study.pairs.culprits:
        return
    (rate, size), limit = success.peak, links.limit(study.cluster, success)
    nodes = [study.nodes[position] for position in success.parts]
    if (
        limit
        and limit.firm
        and size >= TELLING_BYTES
        and rate < limit.gbps / 4
        and not any(map(study.is_shared, nodes))
    ):
        for node in nodes:
            yield blame(node, "link-slow", "all", rate=gbps(rate), links=limit.links, limit=gbps(limit.gbps))


def usual_number(numbers: Iterable[int]) -> int:
    """Returns the commonest number, and of equally common ones the highest."""
    counts = Counter(numbers)
    return max(counts, key=lambda number: (counts[number], number), default=0)


def _negotiated(study: Study) -> Blames:
    """Yields the machines whose link runs at a lower speed than that of most others."""
    speeds: dict[str, dict[Node, tuple[str, int]]] = {"port": {}, "interface": {}}
    for node in study.nodes.values():
        ports = [port for port in node.active_ports if port.infiniband and port.mbps]
        interface = interfaces.best(study.cluster, node)
        if ports and study.cluster.backend == "nccl":
            slowest = min(ports, key=lambda port: port.mbps or 0)
            speeds["port"][node] = slowest.name, slowest.mbps or 0
        elif interface and interface.mbps and not interface.bridge:
            speeds["interface"][node] = interface.name, interface.mbps
    for kind, by_node in speeds.items():
        usual = usual_number(mbps for _, mbps in by_node.values())
        for node, (name, mbps) in by_node.items():
            measured_as_good = study.pairs.by_speed and node.position in study.pairs.cleared
            if 2 * mbps <= usual and not measured_as_good:
                values = {kind: name, "speed": links.speed(mbps), "usual": links.speed(usual)}
                yield blame(node, "link-slow", f"{kind}-speed", **values)


def link_slow(study: Study) -> Blames:
    yield from _in_pairs(study)
    yield from _against_the_links(study)
    if study.cluster.spans_hosts:
        yield from _negotiated(study)


DETECTORS = [link_slow]
