"""Each finding of many machines once."""

from collections.abc import Sequence

import msgspec

from envdoctor.model.comparison import Occurrence, SharedFinding
from envdoctor.model.findings import SEVERITIES, Severity
from envdoctor.model.report import Report


def shared(names: Sequence[str], reports: Sequence[Report]) -> list[SharedFinding]:
    """Gravest first, then commonest. Machines that need other fixes are kept apart, so that none gets a wrong one."""
    found: dict[tuple[str, Severity], dict[bytes, Occurrence]] = {}
    for name, report in zip(names, reports, strict=True):
        for finding in report.findings:
            cases = found.setdefault((finding.id, finding.severity), {})
            case = Occurrence([], finding.title, finding.evidence, finding.fixes)
            cases.setdefault(msgspec.json.encode(finding.fixes), case).machines.append(name)
    result = []
    for (rule, severity), cases in found.items():
        ordered = sorted(cases.values(), key=lambda occurrence: -len(occurrence.machines))
        machines = list(dict.fromkeys(name for occurrence in ordered for name in occurrence.machines))
        result.append(SharedFinding(rule, severity, ordered[0].title, machines, ordered))
    return sorted(result, key=lambda shared: (SEVERITIES.index(shared.severity), -len(shared.machines)))
