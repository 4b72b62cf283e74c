"""What the links under an all-reduce should carry."""

import re
from typing import NamedTuple

from envdoctor.machine import pcie
from envdoctor.machine.architectures import sm
from envdoctor.machine.cluster import interfaces
from envdoctor.machine.cluster.attempts import Attempt
from envdoctor.machine.cluster.nodes import Cluster, Node
from envdoctor.model.facts import Gpu, Link
from envdoctor.model.facts.network import Interface, Round

# The GB/s that NCCL itself reckons with for one NVLink, from each architecture on (src/graph/topo.h).
NVLINK_GBPS = {60: 18.0, 70: 20.0, 86: 12.0, 90: 20.6, 100: 40.1}
# These sit on a board that links them all. Cards have a bridge to one neighbour, or none.
ON_A_BOARD = re.compile(r"SXM|HBM\d|\b(H200|H20|H800|B200|B300)$")


class Limit(NamedTuple):
    """The bus bandwidth that some links allow, with their names.

    It is `firm` if a healthy machine comes close to it. TCP and PCIe often fall far short.
    """

    gbps: float
    links: str
    firm: bool


def speed(mbps: int) -> str:
    """Gives a link's speed as its makers do."""
    return f"{mbps / 1000:g} Gb/s" if mbps >= 1000 else f"{mbps} Mb/s"


def carrier(cluster: Cluster, node: Node, part: Round) -> Interface | None:
    """Returns the interface that carried a machine's data over TCP."""
    if cluster.backend == "nccl" and part.log.devices:
        return node.interfaces.get(part.log.devices[0])
    if changed := part.variables.get(interfaces.VARIABLES[cluster.backend]):
        return node.interfaces.get(changed.lstrip("="))
    if interfaces.flaw(cluster, node, cluster.backend) == "loopback":  # so it made the connections, from a real one
        return interfaces.best(cluster, node)
    return interfaces.taken(node, cluster.backend)


def uses_rdma(part: Round) -> bool:
    """Returns whether NCCL took InfiniBand or RoCE, by itself or through a plugin such as IBext."""
    return (part.log.network or "").startswith("IB")


def _to_other_hosts(cluster: Cluster, node: Node, part: Round) -> Limit | None:
    if uses_rdma(part):
        used = [port for port in node.active_ports if port.name.partition(":")[0] in part.log.devices]
        # A rank sends through one port, so only as many ports count as there are ranks.
        rates = sorted((port.mbps for port in used if port.mbps), reverse=True)[: len(node.part.devices)]
        if not rates:
            return None
        return Limit(sum(rates) / 8000, f"{len(rates)} x {speed(rates[-1])} RDMA", firm=True)
    interface = carrier(cluster, node, part)
    over_one_socket_device = part.log.network in (None, "Socket") and len(part.log.devices) < 2
    if interface and interface.mbps and over_one_socket_device:
        return Limit(interface.mbps / 8000, f"{interface.name} at {speed(interface.mbps)}", firm=False)
    return None


def _nvlinks(node: Node, gpus: list[Gpu]) -> Limit | None:
    active = {links.gpu: links.active for links in node.network.nvlinks}
    fewest = min(active.get(gpu.index, 0) for gpu in gpus)
    on_a_board = bool(ON_A_BOARD.search(gpus[0].name or ""))
    rates = [gbps for since, gbps in NVLINK_GBPS.items() if since <= (sm(gpus[0].capability) or 0)]
    if not fewest or not rates or not (on_a_board or len(node.patient.gpus) == 2):
        return None
    # A board without switches spreads each GPU's links over its neighbours, so a few of its GPUs get only some.
    gets_all_links = not on_a_board or len(gpus) >= 4
    return Limit(fewest * rates[-1], f"{fewest} NVLinks", firm=gets_all_links)


def _between_gpus(node: Node) -> Limit | None:
    gpus = list(filter(None, map(node.patient.at_ordinal, node.part.devices)))
    if len(gpus) < 2:
        return None
    if over_nvlink := _nvlinks(node, gpus):
        return over_nvlink
    fastest = [Link(gpu.link.max_gen, gpu.link.max_width) for gpu in gpus if gpu.link]
    slowest = min(fastest, key=pcie.rate, default=None)
    if slowest is None or not pcie.rate(slowest):
        return None
    return Limit(pcie.rate(slowest), f"PCIe gen {slowest.gen} x{slowest.width}", firm=False)


def limit(cluster: Cluster, attempt: Attempt) -> Limit | None:
    """Returns the limit of the slowest links that an attempt crossed, or None if the speed of some is unknown."""
    nodes = [cluster.nodes[position] for position in attempt.parts]
    crosses_hosts = len({node.network.stack for node in nodes}) > 1
    limits = []
    for node in nodes:
        if crosses_hosts:
            outwards = _to_other_hosts(cluster, node, attempt.parts[node.position])
            if outwards is None:
                return None
            limits.append(outwards)
        if cluster.backend == "nccl" and (within := _between_gpus(node)):
            limits.append(within)
    return min(limits, default=None)
