"""The figures of a bench-collective, from the raw samples of its machines."""

from itertools import groupby
from statistics import median

from msgspec.structs import replace

from envdoctor.base.text import counted
from envdoctor.diagnosis.cluster.study import Study
from envdoctor.machine.cluster import links
from envdoctor.machine.cluster.attempts import LARGE_BYTES, Attempt, telling
from envdoctor.model.collective import Collective, CollectivePoint, CollectiveRound

WORDS = {"P2P": "direct copies", "SHM": "shared memory", "GDRDMA": "GPUDirect RDMA"}


def _rounded(number: float) -> float:
    return float(f"{number:.4g}")


def _rounds(study: Study) -> list[CollectiveRound]:
    rounds = []
    for _, of_round in groupby(study.attempts, key=lambda attempt: attempt.worst.number):
        attempts = list(of_round)
        worst = min(attempts, key=lambda attempt: telling(attempt.worst))
        rates = [_rounded(attempt.peak[0]) for attempt in attempts if attempt.ok and attempt.peak and attempt.ranks > 1]
        variables = sorted({name for attempt in attempts for name in attempt.variables})
        failed = sum(attempt.failed for attempt in attempts)
        span = [min(rates), max(rates)] if rates else []
        rounds.append(CollectiveRound(worst.purpose, len(attempts), failed, worst.ending, worst.stage, variables, span))
    return rounds


def _curve(attempt: Attempt) -> list[CollectivePoint]:
    points = []
    for timing in attempt.timings:
        seconds = median(timing.seconds)
        algorithm, bus = timing.bytes / seconds / 1e9, attempt.bus_gbps(timing.bytes, seconds)
        points.append(CollectivePoint(timing.bytes, seconds, _rounded(algorithm), _rounded(bus)))
    return points


def _ways(study: Study, attempt: Attempt) -> tuple[list[str], list[str]]:
    """Returns the transports that carried the data, and the interfaces or adapters under them."""
    transports, devices = set(), set()
    for position, part in attempt.parts.items():
        for name in part.log.transports:
            transports.add(WORDS.get(name) or part.log.network or "a network")
        if "NET" in part.log.transports:
            devices.update(part.log.devices)
        if study.cluster.backend == "gloo":
            transports.add("TCP")
            interface = links.carrier(study.cluster, study.nodes[position], part)
            if interface and study.cluster.spans_hosts:
                devices.add(interface.name)
    return sorted(transports), sorted(devices)


def _notes(study: Study, attempt: Attempt) -> list[str]:
    notes = []
    nodes = [study.nodes[position] for position in attempt.parts]
    if study.cluster.backend == "gloo" and any(node.patient.gpus for node in nodes):
        notes.append("gloo sums in host memory, so this says nothing about the links between the GPUs.")
    if attempt.timings[-1].bytes < LARGE_BYTES:
        notes.append("There was no time or memory for large sizes, so the links may carry more.")
    if busy := [node.position for node in nodes if study.is_shared(node)]:
        where = f" of {study.names(busy)}" if len(study.nodes) > 1 else ""
        notes.append(f"Other programs were using the GPUs{where}, which lowers these figures.")
    if study.cluster.backend == "nccl":
        full = sum(node.patient.busy(gpu) for node in nodes for gpu in node.patient.visible)
        if full:
            notes.append(f"It left out {counted(full, 'GPU')} that other programs have filled or locked.")
    return notes


def _with_figures(result: Collective, study: Study, attempt: Attempt) -> Collective:
    assert attempt.peak
    curve, (rate, size) = _curve(attempt), attempt.peak
    transports, devices = _ways(study, attempt)
    result = replace(
        result,
        bus_gbps=_rounded(rate),
        bytes=size,
        latency_us=_rounded(curve[0].seconds * 1e6),
        curve=curve,
        transports=transports,
        interfaces=devices,
        variables=attempt.variables,
        notes=_notes(study, attempt),
    )
    limit = links.limit(study.cluster, attempt)
    # A virtual interface reports a speed that does not bind it.
    if limit and (limit.firm or rate <= 1.1 * limit.gbps):
        result = replace(result, limit_gbps=_rounded(limit.gbps), links=limit.links)
    return result


def collective(study: Study) -> Collective:
    """Returns the result, with the figures of the all-reduce of all machines that came furthest."""
    attempt = study.success or max(study.of_all, key=lambda attempt: len(attempt.timings), default=None)
    if attempt is None:
        return Collective(backend=study.cluster.backend, ranks=0, machines=0)
    checks: set[bool | None] = set()
    for tried in study.of_all:
        checks.update(part.correct for part in tried.parts.values())
    correct = None
    if False in checks or attempt.passed("check"):
        correct = False not in checks
    result = Collective(
        backend=study.cluster.backend,
        ranks=attempt.ranks,
        machines=len(attempt.parts),
        correct=correct,
        rounds=_rounds(study),
    )
    return _with_figures(result, study, attempt) if attempt.timings else result
