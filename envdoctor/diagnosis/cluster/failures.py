"""All-reduces that failed although the machines can reach each other, and the machines that made them fail."""

import re

from envdoctor.base.text import counted
from envdoctor.diagnosis.cluster.study import Blames, Study, blame, gbps
from envdoctor.machine.cluster import connections, interfaces, links
from envdoctor.machine.cluster.attempts import Attempt
from envdoctor.machine.cluster.nodes import Node
from envdoctor.model.facts.network import Round

DOINGS = {
    "store": "meeting the other ranks",
    "gloo": "connecting over gloo",
    "context": "starting CUDA",
    "nccl": "starting NCCL",
    "check": "doing the first all-reduce",
    "timing": "timing larger all-reduces",
}
# What a rank says when another has gone.
ONLY_SUFFERED = re.compile(
    r"(?i)closed by (remote )?peer|reset by peer|broken pipe|Failed to recv|remote process exited"
)


def how(part: Round) -> str:
    """Says how a machine's part ended badly, as the end of a sentence."""
    doing = DOINGS.get(part.stage or "", "starting")
    if part.ending == "wrong":
        return f"gave a wrong result: {part.error}."
    if part.ending == "hung":
        warning = f" NCCL had warned: {part.log.warnings[-1]}" if part.log.warnings else ""
        return f"hung while {doing}, and was stopped after {part.waited or 0:.0f} s.{warning}"
    return f"failed while {doing}: {(part.error or 'it was stopped').rstrip('.')}."


def _by_their_errors(attempt: Attempt) -> list[int]:
    """Returns the machines that ended in the most telling way, without those that only saw another go."""
    worst = []
    for position, part in attempt.parts.items():
        if (part.ending, part.stage) == (attempt.ending, attempt.stage):
            worst.append(position)
    own_fault = [position for position in worst if not ONLY_SUFFERED.search(attempt.parts[position].error or "")]
    return own_fault or worst


def _singled_out(study: Study) -> Blames:
    """Yields the machines that failed alone, or with every partner."""
    for attempt in study.attempts:
        if attempt.purpose == "alone" and attempt.failed and attempt.ending != "lost":
            yield blame(study.nodes[attempt.worst.group], "collective-failed", "alone", how=how(attempt.worst))
    for position in sorted(study.pairs.culprits):
        partners = set(study.pairs.partners[position]) & study.pairs.cleared
        pair = next(
            pair for pair in study.pairs.pairs if position in pair.parts and not partners.isdisjoint(pair.parts)
        )
        own = pair.parts[position]
        told = own if own.ending == pair.ending else pair.worst
        if pair.ending != "lost":
            values = {"how": how(told), "partners": study.names(partners)}
            yield blame(study.nodes[position], "collective-failed", "in-pairs", **values)


def _unexplained(study: Study, failure: Attempt) -> Blames:
    """Yields the best guess at who is at fault, when splitting the group has singled out no one."""
    cleared = study.pairs.cleared
    bad_pairs = [pair for pair in study.pairs.pairs if pair.failed and cleared.issuperset(pair.parts)]
    for pair in bad_pairs:
        for position in pair.parts:
            (partner,) = set(pair.parts) - {position}
            values = {"how": how(pair.worst), "partners": study.nodes[partner].name}
            yield blame(study.nodes[position], "collective-failed", "between", **values)
    if bad_pairs:
        return
    suspects = _by_their_errors(failure)
    for position in [position for position in suspects if position not in cleared] or suspects:
        node = study.nodes[position]
        yield blame(node, "collective-failed", "together", how=how(failure.parts[position]))
        if position in cleared:
            yield blame(node, "collective-failed", "pairs-work")


def _switched_off(study: Study, failure: Attempt, success: Attempt, culprits: list[Node]) -> Blames:
    """Yields the machines on which a transport fails, given that all worked without it."""
    changed = [study.nodes[position] for position, part in success.parts.items() if study.switch in part.variables]
    cost = gbps(success.peak[0]) if success.peak else "an unknown rate"
    if limit := links.limit(study.cluster, failure):
        cost += f", where {limit.links} would carry {gbps(limit.gbps)}"
    rule = "p2p-broken" if study.switch == "NCCL_P2P_DISABLE" else "rdma-broken"
    for node in [node for node in changed if node in culprits] or changed:
        yield blame(node, rule, "all-reduce", how=how(failure.worst), cost=cost)


def _has_a_known_cause(study: Study, failure: Attempt) -> bool:
    """Returns whether an interface or a connection that another rule names accounts for the failure."""
    library = "gloo" if failure.stage == "gloo" else study.cluster.backend
    for position, part in failure.parts.items():
        node = study.nodes[position]
        unmended = interfaces.VARIABLES[library] not in part.variables
        if unmended and not failure.passed(library) and interfaces.flaw(study.cluster, node, library):
            return True
        for connection in node.part.connections:
            if connection.peer in failure.parts and "ok" not in connection.interfaces.values():
                return True
    return False


def _of_the_failure(study: Study, failure: Attempt) -> Blames:
    found = list(_singled_out(study))
    if study.success:
        yield from _switched_off(study, failure, study.success, [node for node, _ in found])
        return
    if _has_a_known_cause(study, failure):
        return
    versions = {study.nodes[position].network.nccl.version for position in failure.parts} - {None}
    if not found and not (study.cluster.backend == "nccl" and len(versions) > 1):
        found = list(_unexplained(study, failure))
    yield from found
    tried = {attempt.worst.trying for attempt in study.of_all if attempt.failed and attempt.worst.trying}
    for node in dict.fromkeys(node for node, _ in found) if tried else []:
        yield blame(node, "collective-failed", "tried", variables=" or ".join(sorted(filter(None, tried))))


def collective_failed(study: Study) -> Blames:
    for attempt in study.of_all:
        if attempt.failed and attempt.stage == "context":
            for position in _by_their_errors(attempt):
                yield blame(study.nodes[position], "collective-failed", "gpu", how=how(attempt.parts[position]))
    if study.failure:
        yield from _of_the_failure(study, study.failure)
    elif study.success and study.success.purpose == "again":
        first = [attempt for attempt in study.of_all if attempt.failed and attempt.variables == study.success.variables]
        for position in _by_their_errors(first[-1]) if first else []:
            yield blame(study.nodes[position], "collective-failed", "once", how=how(first[-1].parts[position]))
    else:  # all together worked, and a pair that was to measure speed may still have failed
        for pair in study.pairs.pairs:
            for position in _by_their_errors(pair) if pair.failed and pair.ending != "lost" else []:
                yield blame(study.nodes[position], "collective-failed", "once", how=how(pair.parts[position]))


def collective_not_run(study: Study) -> Blames:
    """Yields why a machine did no all-reduce, where no fault is to blame for that."""
    if study.cluster.quick:
        return
    ranks = sum(len(node.part.devices) for node in study.nodes.values())
    outside = connections.cut_off(study.cluster)
    any_lost = any(node.part.lost for node in study.nodes.values())
    finished = any(attempt.ending != "stopped" for attempt in study.of_all)
    for node in study.nodes.values():
        backends = node.network.backends
        if backends is not None and study.cluster.backend not in backends:
            yield blame(
                node, "backend-missing", "seen", backend=study.cluster.backend, other=next(iter(backends), None)
            )
        elif not node.part.devices:
            yield blame(node, "collective-not-run", "left-out")
        elif ranks == 1:
            has = counted(len(node.patient.visible), "visible GPU")
            yield blame(node, "collective-not-run", "one-rank", has=has)
        elif not finished and node.position not in outside and not any_lost:
            longer = round(max(300, 3 * (node.facts.options.timeout or 0)))
            yield blame(node, "collective-not-run", "deadline", longer=longer)


DETECTORS = [collective_failed, collective_not_run]
