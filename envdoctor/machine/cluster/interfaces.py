"""Which network interface NCCL and gloo take on each machine, and which they should take."""

from typing import Literal

from envdoctor.machine.cluster.nodes import Cluster, Node
from envdoctor.model.facts.network import Backend, Interface

VARIABLES: dict[Backend, str] = {"gloo": "GLOO_SOCKET_IFNAME", "nccl": "NCCL_SOCKET_IFNAME"}
LOOPBACK = "lo"
Flaw = Literal["absent", "loopback", "duplicate", "unreached", "bridge"]


def _named_for_gloo(node: Node) -> list[str]:
    value = node.setting(VARIABLES["gloo"]) or ""
    return value.split(",") if len(value) > 1 else []  # torch ignores a value of one letter


def taken(node: Node, library: Backend) -> Interface | None:
    """Returns the interface that a library takes as things are, if that is known."""
    if library == "nccl":
        logged = [round_.log.interface for round_ in node.part.rounds if VARIABLES["nccl"] not in round_.variables]
        name = node.network.nccl.interface or next(filter(None, logged), None)
    elif named := _named_for_gloo(node):
        name = named[0]
    elif node.network.host_name_is_on == "none":
        name = LOOPBACK
    else:
        name = node.network.host_name_is_on
    return node.interfaces.get(name or "")


def _is_container_bridge(cluster: Cluster, interface: Interface) -> bool:
    """Returns whether this is a bridge that leads neither to the outside nor to the subnet of any other host."""
    return interface.bridge and not interface.default_route and cluster.hosts_beside(interface) == 1


def candidates(cluster: Cluster, node: Node) -> list[Interface]:
    """Returns the interfaces on which other hosts may be able to reach a machine, the likeliest first."""
    found = []
    for interface in node.interfaces.values():
        if interface.scope != "global" or not interface.running:
            continue
        if not interface.duplicate and not _is_container_bridge(cluster, interface):
            found.append(interface)

    def merit(interface: Interface) -> tuple[int, int, bool]:
        return cluster.hosts_beside(interface), interface.mbps or 0, interface.default_route

    return sorted(found, key=merit, reverse=True)


def is_unreached(cluster: Cluster, node: Node, interface: Interface) -> bool:
    """Returns whether a machine that could connect to this one could not do so on this interface."""
    for connection in cluster.connections_to(node).values():
        if "ok" in connection.interfaces.values() and connection.interfaces.get(interface.name, "ok") != "ok":
            return True
    return False


def best(cluster: Cluster, node: Node) -> Interface | None:
    """Returns the interface to use. Where connections were tried, it is one on which they all arrived."""
    if not cluster.spans_hosts:
        return node.interfaces.get(LOOPBACK)
    for interface in candidates(cluster, node):
        if not is_unreached(cluster, node, interface):
            return interface
    return None


def _is_absent(node: Node, library: Backend) -> bool:
    if library == "nccl":
        return node.network.nccl.finds_no_interface
    return bool(node.interfaces) and any(name not in node.interfaces for name in _named_for_gloo(node))


def flaw(cluster: Cluster, node: Node, library: Backend) -> Flaw | None:
    """Returns what is wrong with a library's choice on one machine, if anything is seen to be."""
    if _is_absent(node, library):
        return "absent"
    interface = taken(node, library)
    if interface is None or not cluster.spans_hosts:
        return None
    if interface.scope == "host":
        return "loopback"
    if interface.duplicate:
        return "duplicate"
    if is_unreached(cluster, node, interface):
        return "unreached"
    return "bridge" if _is_container_bridge(cluster, interface) else None


def value(cluster: Cluster, node: Node, library: Backend) -> str | None:
    """Returns the value of the library's variable that selects the best interface, or "" if it should be unset."""
    if not cluster.spans_hosts and not node.set_in_file(VARIABLES[library]):
        return ""
    interface = best(cluster, node)
    if interface is None:
        return None
    starts_another = any(name.startswith(interface.name) for name in node.interfaces if name != interface.name)
    if library == "nccl" and starts_another:  # NCCL takes a name for a prefix, unless it follows an equals sign
        return f"={interface.name}"
    return interface.name
