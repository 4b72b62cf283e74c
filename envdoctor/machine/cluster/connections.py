"""Which machines can connect to each other."""

from collections import defaultdict

from envdoctor.machine.cluster.nodes import Cluster

Graph = dict[int, set[int]]


def _reachable(start: int, graph: Graph) -> set[int]:
    found, waiting = {start}, [start]
    while waiting:
        new = graph[waiting.pop()] - found
        found |= new
        waiting += new
    return found


def islands(cluster: Cluster) -> list[set[int]]:
    """Returns the sets of machines that have connections both ways, directly or through each other, largest first.

    A machine that never said how its connections went is left out, since it may just have been lost.
    """
    outwards: Graph = defaultdict(set)
    inwards: Graph = defaultdict(set)
    left = set()
    for node in cluster.nodes.values():
        for connection in node.part.connections:
            if not cluster.nodes[connection.peer].part.connections:
                continue
            left.add(node.position)
            if "ok" in connection.interfaces.values():
                outwards[node.position].add(connection.peer)
                inwards[connection.peer].add(node.position)
    found = []
    while left:
        first = min(left)
        found.append(_reachable(first, outwards) & _reachable(first, inwards))
        left -= found[-1]
    return sorted(found, key=len, reverse=True)


def cut_off(cluster: Cluster) -> set[int]:
    """Returns the machines outside the largest island. If no two machines are connected, that is all of them."""
    found = islands(cluster)
    if found and len(found[0]) > 1:
        found = found[1:]
    return set().union(*found)
