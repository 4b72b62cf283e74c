"""From facts and rules to a report. A pure function, so a ticket is diagnosed the same anywhere."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

import envdoctor
from envdoctor.diagnosis import templates
from envdoctor.diagnosis.detectors import DETECTORS
from envdoctor.diagnosis.signs import Sign
from envdoctor.diagnosis.verdict import headline, next_step, verdict_of
from envdoctor.knowledge import patterns
from envdoctor.knowledge.conditions import allowed
from envdoctor.knowledge.rulebook import Case, Rule, Rulebook
from envdoctor.machine import Patient, transfers
from envdoctor.model.facts import Facts, Location, Origin
from envdoctor.model.findings import SEVERITIES, Edit, Finding, Fix, Severity
from envdoctor.model.report import Report

LONGEST_QUOTE = 240


class Seen(NamedTuple):
    case: Case
    values: dict[str, Any]
    severity: Severity
    location: Location | None = None
    change: Sequence[str] = ()


def _quotation(line: str, match: re.Match[str]) -> str:
    """Enough of an error message to recognise it, without torch's own advice, which can be wrong."""
    end = re.search(r"\.( |$)| \(Triggered", line[match.end() :])
    line = line[: match.end() + end.start()] if end else line
    return line if len(line) <= LONGEST_QUOTE else "..." + line[max(0, match.start() - 60) :][:LONGEST_QUOTE]


def _error(case: Case, patient: Patient) -> str | None:
    lines = [(line, "") for line in ([] if case.pasted else patient.messages)]
    lines += [(each.text or "", f" ({_place(each)})") for each in patient.facts.messages]
    found = ((line, place, patterns.search(pattern, line)) for line, place in lines for pattern in case.signatures)
    return next((_quotation(line, match) + place for line, place, match in found if match), None)


def _place(origin: Origin) -> str:
    return f"{origin.file}, line {origin.line}" if origin.file else f"line {origin.line}"


def _quotes(rule: Rule, facts: Facts) -> list[str]:
    """The lines of a paste that the rule's facts came from."""
    origins = (facts.origins.get(path) for path in rule.quotes)
    return [f"From {_place(each)}: {each.text}" for each in origins if each and each.text]


def _brief(evidence: str, patient: Patient) -> str:
    """Paths inside the environment lose its long prefix, which the report gives once."""
    return evidence.replace(patient.site + ("\\" if patient.windows else "/"), "") if patient.site else evidence


def observe(rule: Rule, patient: Patient) -> Iterator[Seen]:
    """The cases of a rule that hold, in the order of the rule file."""
    signs = list(DETECTORS[rule.id](patient)) if rule.id in DETECTORS else []
    signs += [
        Sign(each.case, each.values, None, each.location, each.change)
        for each in patient.facts.observations
        if each.rule == rule.id
    ]
    for case in rule.case:
        severity = case.severity or rule.severity
        if case.computed:
            for each in signs:
                if each.case == case.name:
                    yield Seen(case, each.values, each.severity or severity, each.location, each.change)
        elif allowed(case.when, case.unless, patient.facts):
            error = _error(case, patient)
            if error or (not case.signatures and (patient.pasted or not case.pasted)):
                yield Seen(case, {"error": error}, severity)


def _fixes(rule: Rule, seen: list[Seen], patient: Patient) -> list[Fix]:
    fixes: list[Fix] = []
    for remedy in rule.fix:
        values = [each.values for each in seen if not remedy.cases or each.case.name in remedy.cases]
        if values and not (remedy.otherwise and fixes):
            fixes += [fix for fix in templates.fixes(remedy, patient, values) if fix not in fixes]
    edits = (Edit(each.location.path, "python", list(each.change)) for each in seen if each.location and each.change)
    if fixes and (edit := next(edits, None)):
        fixes[0] = replace(fixes[0], edit=edit)
    return fixes


def apply(rule: Rule, patient: Patient) -> list[Finding]:
    """One finding for each line of code at fault. What was seen without a line belongs to the first."""
    places: dict[Location | None, list[Seen]] = {}
    for each in observe(rule, patient):
        places.setdefault(each.location, []).append(each)
    if len(places) > 1 and (nowhere := places.pop(None, None)):
        next(iter(places.values())).extend(nowhere)
    return [finding for seen in places.values() if (finding := _finding(rule, seen, patient))]


def _finding(rule: Rule, seen: list[Seen], patient: Patient) -> Finding | None:
    facts, location = patient.facts, seen[0].location
    deciding = [each for each in seen if not each.case.supporting]
    if not deciding:
        return None
    lead = min(deciding, key=lambda each: SEVERITIES.index(each.severity))
    escalated = rule.error_when and all(condition.holds(facts) for condition in rule.error_when)
    seen.sort(key=lambda each: each is not lead)
    evidence = [_brief(templates.fill(each.case.evidence, each.values, facts), patient) for each in seen]
    return Finding(
        rule.id,
        "error" if escalated else lead.severity,
        templates.fill(lead.case.title or rule.title, lead.values, facts),
        list(dict.fromkeys(evidence + _quotes(rule, facts))),
        _fixes(rule, seen, patient),
        location,
    )


def _one_alarm_for_each_fault(findings: list[Finding], book: Rulebook) -> list[Finding]:
    """Consequences become evidence of their cause. A cause never silences something graver than itself."""
    specific = any(each.severity == "error" and not book.rules[each.id].fallback for each in findings)
    kept = {at: each for at, each in enumerate(findings) if not (specific and book.rules[each.id].fallback)}
    for at, cause in enumerate(findings):
        for name in book.rules[cause.id].supersedes:
            for other, effect in [(other, each) for other, each in kept.items() if each.id == name]:
                if at in kept and SEVERITIES.index(cause.severity) <= SEVERITIES.index(effect.severity):
                    del kept[other]
                    evidence = [*kept[at].evidence, *(effect.evidence[:1] if effect.severity != "info" else [])]
                    kept[at] = replace(cause, evidence=list(dict.fromkeys(evidence)))
    return sorted(kept.values(), key=lambda each: SEVERITIES.index(each.severity))


def _without_undoing(findings: list[Finding], book: Rulebook) -> list[Finding]:
    """Packages that match the present build would be wrong for the one that an earlier finding installs."""
    result: list[Finding] = []
    for finding in findings:
        earlier = next((each for each in result if each.fixes and each.fixes[0].install), None)
        best = finding.fixes[0] if finding.fixes and book.families[finding.id] == "libraries" else None
        if earlier and best and best != earlier.fixes[0] and book.is_settled_by_a_build(finding.id, best):
            finding = replace(
                finding, fixes=[Fix(f"Fix {earlier.id} first, which replaces PyTorch, and check again", [])]
            )
        result.append(finding)
    return result


def _only_about_cuda(rule: Rule, book: Rulebook) -> bool:
    builds = ("torch-cpu-build", "torch-wrong-backend")
    return rule.id in builds or book.families[rule.id] in ("driver", "gpu", "toolkit", "speed")


def diagnose(facts: Facts, book: Rulebook, redacted: bool = False) -> Report:
    patient = Patient(facts)
    rules = [rule for rule in book.rules.values() if not (patient.other_backend and _only_about_cuda(rule, book))]
    findings = [finding for rule in rules for finding in apply(rule, patient)]
    findings = [each for each in _one_alarm_for_each_fault(findings, book) if each.id not in facts.options.ignore]
    findings = _without_undoing(findings, book)
    verdict = verdict_of(findings, facts)
    return Report(
        schema="envdoctor.report/1",
        envdoctor=envdoctor.__version__,
        knowledge_date=book.date,
        redacted=redacted,
        verdict=verdict,
        headline=headline(verdict, findings, patient, book),
        findings=findings,
        next_step=next_step(findings, facts),
        benchmarks=transfers.benchmarks(patient),
        facts=facts,
    )
