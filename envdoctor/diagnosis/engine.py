"""From facts and rules to a report. It is a pure function, so a ticket is diagnosed the same anywhere."""

from msgspec.structs import replace

import envdoctor
from envdoctor.diagnosis import precedence, templates
from envdoctor.diagnosis.benchmark import benchmarks
from envdoctor.diagnosis.next_step import next_step
from envdoctor.diagnosis.observation import Seen, observe, place
from envdoctor.diagnosis.reported import with_reported
from envdoctor.diagnosis.symbols import readable
from envdoctor.diagnosis.verdict import headline, verdict_of
from envdoctor.fixes.packages import bystanders
from envdoctor.fixes.torch import vendors
from envdoctor.knowledge.conditions import allowed
from envdoctor.knowledge.rulebook import Rulebook, builtin
from envdoctor.knowledge.rules import Rule
from envdoctor.machine import Patient
from envdoctor.model.facts import Facts, Location
from envdoctor.model.findings import SEVERITIES, Edit, Finding, Fix
from envdoctor.model.report import Report


def _evidence(rule: Rule, cases: list[Seen], patient: Patient) -> list[str]:
    """Returns a line for each case, and then the lines of a paste that the rule's facts came from."""
    lines = [readable(templates.fill(seen.case.evidence, seen.values, patient.facts)) for seen in cases]
    if patient.site:  # the report gives this long prefix once
        prefix = patient.site + ("\\" if patient.windows else "/")
        lines = [line.replace(prefix, "") for line in lines]
    for path in rule.quotes:
        origin = patient.facts.origins.get(path)
        if origin and origin.text:
            lines.append(f"From {place(origin)}: {origin.text}")
    return list(dict.fromkeys(lines))


def _fixes(rule: Rule, cases: list[Seen], patient: Patient) -> list[Fix]:
    fixes: list[Fix] = []
    for remedy in rule.fix:
        values = [seen.values for seen in cases if not remedy.cases or seen.case.name in remedy.cases]
        if values and not (remedy.otherwise and fixes):
            fixes += [fix for fix in templates.fixes(remedy, patient, values) if fix not in fixes]
        if rule.id in builtin().rules:  # a site knows where its own build comes from
            fixes = [fix for fix in fixes if not vendors.endangers(fix, patient)]
    for seen in cases:
        if fixes and seen.location and seen.change:
            fixes[0] = replace(fixes[0], edit=Edit(seen.location.path, "python", list(seen.change)))
            break
    return [bystanders.with_warning(fix, patient) for fix in fixes]


def _gravity(seen: Seen) -> tuple[int, int]:
    """Orders cases: by severity, then what an error says, then a guess, and last an info about the machine."""
    if seen.is_a_guess:
        return SEVERITIES.index(seen.severity), 1
    is_about_the_error = seen.severity != "info" or seen.values.get("error") or seen.location
    return SEVERITIES.index(seen.severity), 0 if is_about_the_error else 2


def _finding(rule: Rule, cases: list[Seen], patient: Patient) -> Finding | None:
    """Makes one finding of cases. The gravest of them gives its title and severity."""
    deciding = [seen for seen in cases if not seen.case.supporting]
    if not deciding:
        return None
    lead = min(deciding, key=_gravity)
    if not lead.is_a_guess:
        cases = [seen for seen in cases if not seen.case.guess]
    lead_first = sorted(cases, key=lambda seen: seen is not lead)
    escalated = rule.error_when and not lead.is_a_guess and allowed(rule.error_when, [], patient.facts)
    return Finding(
        id=rule.id,
        severity="error" if escalated else lead.severity,
        title=templates.fill(lead.case.title or rule.title, lead.values, patient.facts),
        evidence=_evidence(rule, lead_first, patient),
        fixes=_fixes(rule, lead_first, patient),
        location=cases[0].location,
        package=next((seen.values["package"] for seen in cases if seen.values.get("package")), None),
        guess=lead.is_a_guess,
    )


def apply(rule: Rule, patient: Patient) -> list[Finding]:
    """Returns one finding for each line of code or package at fault. What names neither belongs to the first."""
    if rule.needs == "cuda" and patient.other_backend:
        return []
    by_place: dict[tuple[Location | None, str | None], list[Seen]] = {}
    for seen in observe(rule, patient):
        by_place.setdefault((seen.location, seen.values.get("package")), []).append(seen)
    if len(by_place) > 1 and (None, None) in by_place:
        nowhere = by_place.pop((None, None))
        next(iter(by_place.values())).extend(nowhere)
    return [finding for cases in by_place.values() if (finding := _finding(rule, cases, patient))]


def diagnose(facts: Facts, book: Rulebook, redacted: bool = False) -> Report:
    """Applies every rule. `redacted` only records that the facts are."""
    patient = Patient(facts, book.packages)
    findings = [finding for rule in book.rules.values() for finding in apply(rule, patient)]
    findings = precedence.root_causes(with_reported(findings, facts, book), book)
    findings = [finding for finding in findings if finding.id not in facts.options.ignore]
    findings = precedence.without_conflicting_fixes(findings, book)
    verdict = verdict_of(findings, facts)
    return Report(
        schema="envdoctor.report/1",
        envdoctor=envdoctor.__version__,
        knowledge_date=book.date,
        redacted=redacted,
        verdict=verdict,
        headline=headline(verdict, findings, patient, book),
        findings=findings,
        next_step=next_step(findings, patient),
        benchmarks=benchmarks(patient),
        facts=facts,
    )
