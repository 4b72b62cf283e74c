"""Gathers the findings of many machines, so that each is given once."""

from collections.abc import Sequence

import msgspec

from envdoctor.model.comparison import Occurrence, SharedFinding
from envdoctor.model.findings import SEVERITIES, Severity
from envdoctor.model.report import Report


def shared(names: Sequence[str], reports: Sequence[Report]) -> list[SharedFinding]:
    """Returns the findings, gravest first and then commonest.

    Machines that need different fixes are kept apart, so that none is given a wrong one.
    """
    by_finding: dict[tuple[str, Severity], dict[bytes, Occurrence]] = {}
    for name, report in zip(names, reports, strict=True):
        for finding in report.findings:
            by_fixes = by_finding.setdefault((finding.id, finding.severity), {})
            fixes = msgspec.json.encode(finding.fixes)
            if fixes not in by_fixes:
                by_fixes[fixes] = Occurrence([], finding.title, finding.evidence, finding.fixes)
            by_fixes[fixes].machines.append(name)
    result = []
    for (rule, severity), by_fixes in by_finding.items():
        cases = sorted(by_fixes.values(), key=lambda case: -len(case.machines))
        machines = []
        for case in cases:
            machines += case.machines
        result.append(SharedFinding(rule, severity, cases[0].title, list(dict.fromkeys(machines)), cases))
    return sorted(result, key=lambda finding: (SEVERITIES.index(finding.severity), -len(finding.machines)))
