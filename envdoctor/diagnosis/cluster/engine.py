"""From the facts of a bench-collective to a report on each machine, and to its result."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from envdoctor.base.text import counted
from envdoctor.diagnosis import engine
from envdoctor.diagnosis.cluster import addressing, failures, nccl_setup, result, slowness
from envdoctor.diagnosis.cluster.study import Study, gbps
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.machine.cluster.nodes import Cluster, Node
from envdoctor.model.collective import Collective
from envdoctor.model.comparison import BADNESS
from envdoctor.model.facts import Facts, Observation, Stage
from envdoctor.model.report import Report

# On a machine with one of these, the ranks' errors are matched against every rule's signatures, as a paste would be.
OF_FAILURES = ("collective-failed", "p2p-broken", "rdma-broken")


class Diagnosis(NamedTuple):
    """A report on each machine, and what they come to together."""

    reports: list[Report]
    collective: Collective
    headline: str


def observations(study: Study) -> dict[int, list[Observation]]:
    """Returns what the detectors hold against each machine, by its position."""
    detectors = [*addressing.DETECTORS, *failures.DETECTORS, *slowness.DETECTORS]
    if study.cluster.backend == "nccl":
        detectors += nccl_setup.DETECTORS
    found = defaultdict(list)
    for detector in detectors:
        for node, observation in detector(study):
            found[node.position].append(observation)
    return found


def _errors(node: Node) -> list[Stage]:
    """Returns what went wrong in a machine's ranks, as the stages that rules search for errors."""
    stages = []
    for part in node.part.rounds:
        if part.ending != "ok":
            lines = filter(None, [part.error, *part.log.warnings])
            stages.append(Stage("rank", "all-reduce", "failed", 0, error="\n".join(lines)))
    return stages


def _report(node: Node, seen: list[Observation], proved: bool, book: Rulebook, redacted: bool) -> Report:
    """Diagnoses one machine. What was derived stays out of its facts, since `explain` derives it again."""
    facts = replace(node.facts, observations=seen)
    if any(observation.rule in OF_FAILURES for observation in seen):
        facts = replace(facts, stages=[*facts.stages, *_errors(node)])
    report = replace(engine.diagnose(facts, book, redacted), facts=node.facts)
    if report.verdict == "error":  # which says why no all-reduce was run
        findings = [finding for finding in report.findings if finding.id != "collective-not-run"]
        return replace(report, findings=findings)
    if report.verdict == "ok" and not proved:
        return replace(report, verdict="unknown", headline="No all-reduce with this machine came to its end")
    return report


def _without_alarms(study: Study, reports: list[Report]) -> str:
    """Returns the headline of a run that found no fault, and has no all-reduce of all machines to show."""
    for report in reports:
        for finding in report.findings:
            if finding.id == "collective-not-run":
                return finding.title
    if study.cluster.quick and all(report.verdict == "ok" for report in reports):
        return "Nothing is wrong in what the ranks would use; none was started"
    if reports[0].facts.options.ignore and study.success:
        return "Nothing is wrong but what you ignore"
    return "The check did not finish"


def _headline(study: Study, reports: list[Report], collective: Collective, book: Rulebook) -> str:
    gravest = max(reports, key=lambda report: BADNESS[report.verdict])
    where = f" on {counted(collective.machines, 'machine')}" if len(reports) > 1 else ""
    success = f"{collective.ranks:,} ranks{where} can talk to each other"
    works = study.success and not study.success.variables and collective.machines == len(reports)
    if gravest.verdict in ("error", "warning"):
        first = gravest.findings[0]
        if works and first.id not in ("link-slow", "collective-failed"):
            trouble = "is broken" if first.severity == "error" else "needs a look"
            return f"{success}, but something {trouble}"
        return first.title if book.families[first.id].name == "distributed" else gravest.headline
    if works and collective.bus_gbps:
        return f"{success}, at {gbps(collective.bus_gbps)}"
    return _without_alarms(study, reports)


def diagnose(names: Sequence[str], machines: Sequence[Facts], book: Rulebook, redacted: Sequence[bool]) -> Diagnosis:
    """Diagnoses all machines of one run. `redacted` says for each whether its facts are."""
    study = Study(Cluster(names, machines))
    seen = observations(study)
    proved: set[int] = set(study.nodes) if study.cluster.quick else set()
    for attempt in study.attempts:
        if attempt.ok and attempt.purpose != "alone":
            proved.update(attempt.parts)
    reports = []
    for node, is_redacted in zip(study.nodes.values(), redacted, strict=True):
        reports.append(_report(node, seen[node.position], node.position in proved, book, is_redacted))
    collective = result.collective(study)
    return Diagnosis(reports, collective, _headline(study, reports, collective, book))


def report(facts: Facts, book: Rulebook, redacted: bool) -> Report:
    """Diagnoses a run on one machine."""
    (only,), collective, headline = diagnose(["this machine"], [facts], book, [redacted])
    return replace(only, collective=collective, headline=headline)
