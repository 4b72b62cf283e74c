"""Gives back the findings of an envdoctor report that was pasted without its facts."""

from envdoctor.diagnosis.observation import place
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.facts import Facts
from envdoctor.model.findings import Finding, Fix

ITS_OWN = Fix("Follow the fix in that report", [])
PRINTED_AGAIN = Fix(
    "Follow the fix in that report. On that machine, this prints its commands again",
    ["envdoctor fix"],
    note="Commands are never copied out of a paste, which may have broken or changed them.",
)


def with_reported(findings: list[Finding], facts: Facts, book: Rulebook) -> list[Finding]:
    """Puts the pasted report's findings first. It saw the whole machine, and the paste shows only part."""
    if not facts.paste or not facts.paste.own_report:
        return findings
    derived = {finding.id: finding for finding in findings}
    result = []
    for reported in facts.paste.own_report.findings:
        if reported.id not in book.rules:
            continue
        evidence = [f"envdoctor found this on that machine, and says so in the report ({place(reported.origin)})."]
        fixes = [ITS_OWN if book.families[reported.id].in_code else PRINTED_AGAIN]
        if same := derived.pop(reported.id, None):
            evidence, fixes = evidence + same.evidence, fixes + same.fixes
        result.append(Finding(reported.id, reported.severity, reported.title, evidence, fixes))
    return [*result, *derived.values()]
