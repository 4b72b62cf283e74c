"""Machines that others cannot reach, or reach only at another address than the one that NCCL or gloo gives them."""

import ipaddress
from contextlib import suppress

from envdoctor.diagnosis.cluster.study import Blames, Study, blame, gbps
from envdoctor.machine.cluster import connections, interfaces
from envdoctor.machine.cluster.attempts import Attempt
from envdoctor.machine.cluster.nodes import Node
from envdoctor.model.facts.network import Backend, Connection, Interface

NAMES: dict[Backend, str] = {"gloo": "gloo", "nccl": "NCCL"}


def _got_through(attempt: Attempt, library: Backend) -> bool:
    """Returns whether the library made its connections. NCCL makes some only when it first needs them."""
    return attempt.passed("gloo") if library == "gloo" else attempt.ok


def _choice(study: Study, node: Node, library: Backend) -> dict[str, str | None]:
    """Returns the values that describe a library's choice on one machine, and the better one."""
    variable = interfaces.VARIABLES[library]
    taken, value = interfaces.taken(node, library), interfaces.value(study.cluster, node, library)
    line = node.set_in_file(variable)
    reason = f"{variable} is {node.setting(variable)}"
    if line:
        reason = f"{line.file} sets {variable} to {line.value}"
    elif node.setting(variable) is None and library == "nccl":
        reason = "it is the first that NCCL finds"
    elif node.setting(variable) is None:
        resolves = "to none of its addresses" if node.network.host_name_is_on == "none" else "there"
        reason = f"the machine's own name resolves {resolves}"
    return {
        "library": NAMES[library],
        "variable": variable,
        "reason": reason,
        "taken": taken.name if taken else None,
        "address": taken.address if taken else None,
        "present": ", ".join(node.interfaces),
        "value": value or None,
        "stale": variable if value == "" else None,
    }


def _case(study: Study, library: Backend, flaw: str, on_loopback: int) -> str:
    """Returns the case for a flaw. Some are only suspicions until an all-reduce has failed."""
    failed = any(attempt.failed and not _got_through(attempt, library) for attempt in study.of_all)
    if flaw == "loopback" and library == "gloo" and on_loopback == 1 and not failed:
        return "loopback-once"
    if flaw == "bridge" and not failed:
        return "bridge-untried"
    return flaw


def _outcome(study: Study, node: Node, library: Backend, values: dict[str, str | None]) -> Blames:
    """Yields what happened when the fix was tried."""
    retries = []
    for attempt in study.of_all:
        part = attempt.parts.get(node.position)
        if part and interfaces.VARIABLES[library] in part.variables and attempt.ending != "stopped":
            retries.append(attempt)
    mended = [attempt for attempt in retries if _got_through(attempt, library)]
    if mended and mended[0].ok and mended[0].peak:
        yield blame(node, "network-interface", "mended", rate=gbps(mended[0].peak[0]), **values)
    elif mended:
        yield blame(node, "network-interface", "connected", **values)
    elif retries:
        yield blame(node, "network-interface", "not-enough", **values)


def _of_library(study: Study, library: Backend) -> Blames:
    variable = interfaces.VARIABLES[library]
    working = [attempt for attempt in study.of_all if _got_through(attempt, library)]
    flaws = {node: interfaces.flaw(study.cluster, node, library) for node in study.nodes.values()}
    on_loopback = len({node.network.stack for node, flaw in flaws.items() if flaw == "loopback"})
    for node, flaw in flaws.items():
        parts = [attempt.parts[node.position] for attempt in working if node.position in attempt.parts]
        if any(variable not in part.variables for part in parts):  # what was seen to work outranks any suspicion
            continue
        if not flaw and not parts:
            continue
        values = _choice(study, node, library)
        case = _case(study, library, flaw, on_loopback) if flaw else "tried"
        # NCCL by itself needs no gloo, so that is only a warning.
        rule = "network-interface" if library == study.cluster.backend else "gloo-interface"
        if rule == "network-interface":
            yield blame(node, rule, case, **values)
            yield from _outcome(study, node, library, values)
        elif case not in ("loopback-once", "bridge-untried"):
            yield blame(node, rule, "tried" if parts else "untried", **values)


def network_interface(study: Study) -> Blames:
    yield from _of_library(study, "gloo")
    if study.cluster.backend == "nccl":
        yield from _of_library(study, "nccl")


def _subnet(interface: Interface) -> str:
    with suppress(ValueError):  # it has been redacted
        return str(ipaddress.ip_network((interface.address, interface.prefix), strict=False))
    return f"{interface.address}/{interface.prefix}"


def _arrived(connection: Connection) -> bool:
    return "ok" in connection.interfaces.values()


def _why_cut_off(study: Study, node: Node) -> Blames:
    cluster = study.cluster
    incoming = cluster.connections_to(node)
    refused = [position for position, connection in incoming.items() if not _arrived(connection)]
    missed = [connection.peer for connection in node.part.connections if not _arrived(connection)]
    candidates = interfaces.candidates(cluster, node)
    if not candidates:
        yield blame(node, "peer-unreachable", "no-address", others=study.names(refused or missed))
        return
    interface = candidates[0]
    errors = [incoming[position].interfaces.get(interface.name) for position in refused]
    values = {"interface": interface.name, "address": interface.address, "subnet": _subnet(interface)}
    values["error"] = next(filter(None, errors), "no answer")
    takes_none = bool(refused) and len(refused) == len(incoming)
    if takes_none and len(missed) < len(node.part.connections):
        yield blame(node, "peer-unreachable", "one-way", others=study.names(refused), **values)
    elif refused:
        yield blame(node, "peer-unreachable", "cut-off", others=study.names(refused), **values)
    elif len(study.nodes) > 2:  # of two machines, the one that takes no connection is named
        yield blame(node, "peer-unreachable", "outgoing", others=study.names(missed), **values)


def _is_on_a_network_of_its_own(study: Study, node: Node, outside: set[int]) -> bool:
    """Returns whether a machine is a container that shares no subnet with any machines that can connect."""
    if node.facts.machine.container not in ("docker", "podman"):
        return False
    subnets = {interface.subnet for interface in interfaces.candidates(study.cluster, node)}
    for other in study.nodes.values():
        if other.position not in outside and any(near.subnet in subnets for near in other.interfaces.values()):
            return False
    # On the host's own network it would have Docker's bridge, too.
    return not any(interface.bridge for interface in node.interfaces.values())


def peer_unreachable(study: Study) -> Blames:
    outside = connections.cut_off(study.cluster)
    for node in study.nodes.values():
        if node.position in outside:
            yield from _why_cut_off(study, node)
            if _is_on_a_network_of_its_own(study, node, outside):
                yield blame(node, "peer-unreachable", "contained")
        if node.part.lost:
            yield blame(node, "peer-unreachable", "lost")
            continue
        # Some pairs may be cut off from each other, while each of the two reaches all the rest.
        refused = []
        for position, connection in study.cluster.connections_to(node).items():
            if not _arrived(connection) and outside.isdisjoint({position, node.position}):
                refused.append(position)
        if refused and not study.success:
            candidates = interfaces.candidates(study.cluster, node)
            interface = candidates[0].name if candidates else None
            yield blame(node, "peer-unreachable", "some", others=study.names(refused), interface=interface)


def host_name_unknown(study: Study) -> Blames:
    for node in study.nodes.values():
        askers = []
        for position, connection in study.cluster.connections_to(node).items():
            if _arrived(connection) and connection.name_resolves is False:
                askers.append(position)
        if askers and study.cluster.spans_hosts:
            yield blame(node, "host-name-unknown", "seen", others=study.names(askers))


DETECTORS = [network_interface, peer_unreachable, host_name_unknown]
