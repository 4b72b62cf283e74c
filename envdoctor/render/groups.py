"""One mistake on many lines is explained once."""

from msgspec.structs import replace

from envdoctor.model.findings import Finding


def _rest(finding: Finding, first: Finding) -> Finding:
    evidence = [line for line in finding.evidence if line not in first.evidence]
    return replace(
        finding, evidence=evidence, fixes=[fix for fix in finding.fixes if fix.edit or fix not in first.fixes]
    )


def grouped(findings: list[Finding]) -> list[list[Finding]]:
    """Those that share a heading. After the first of a group, each has only what is its own."""
    groups: dict[object, list[Finding]] = {}
    for at, each in enumerate(findings):
        group = groups.setdefault((each.id, each.severity, each.title) if each.location else at, [])
        group.append(_rest(each, group[0]) if group else each)
    return list(groups.values())


def title(group: list[Finding]) -> str:
    return group[0].title + (f" ({len(group)} places)" if len(group) > 1 else "")
