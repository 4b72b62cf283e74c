"""Finds which cases of a rule hold."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from envdoctor.diagnosis.detectors import DETECTORS
from envdoctor.diagnosis.detectors.pasted import FOR_PASTES
from envdoctor.diagnosis.signs import Sign
from envdoctor.knowledge import patterns
from envdoctor.knowledge.conditions import allowed
from envdoctor.knowledge.rules import Case, Rule, Signature
from envdoctor.machine import Patient
from envdoctor.model.facts import Location, Origin
from envdoctor.model.findings import Severity

LONGEST_QUOTE = 240


class Seen(NamedTuple):
    """A case that holds, with the `values` of its placeholders. `change` is the code as it should be."""

    case: Case
    values: dict[str, Any]
    severity: Severity
    location: Location | None = None
    change: Sequence[str] = ()

    @property
    def is_a_guess(self) -> bool:
        return self.case.guess or bool(self.values.get("survived"))


def place(origin: Origin) -> str:
    return f"{origin.file}, line {origin.line}" if origin.file else f"line {origin.line}"


def _quotation(line: str, match: re.Match[str]) -> str:
    """Returns enough of an error message to recognise it, without torch's own advice, which can be wrong."""
    if end := re.search(r"\.( |$)| \(Triggered", line[match.end() :]):
        line = line[: match.end() + end.start()]
    if len(line) <= LONGEST_QUOTE:
        return line
    return "..." + line[max(0, match.start() - 60) :][:LONGEST_QUOTE]


def _blamed(patient: Patient) -> dict[str, str]:
    failing = patient.facts.paste and patient.facts.paste.failing_package
    return {"package": failing} if failing and failing not in ("torch", "nvidia") else {}


def _matched(case: Case, line: str) -> dict[str, Any] | None:
    """Returns the values that the first signature to match a line gives."""
    for signature, pattern in zip(case.signatures, case.patterns, strict=True):
        if match := patterns.search(pattern, line):
            given = signature.values if isinstance(signature, Signature) else {}
            groups = {name: text for name, text in match.groupdict().items() if text}
            return given | groups | {"error": _quotation(line, match)}
    return None


def _error(case: Case, patient: Patient) -> dict[str, Any] | None:
    """Returns the values of the first error that one of the case's signatures matches."""
    for line in [] if case.pasted else patient.messages:
        if values := _matched(case, line):
            return values
    paste = patient.facts.paste
    for message in sorted(patient.facts.messages, key=lambda message: message.survived):
        if values := _matched(case, message.text or ""):
            values["error"] += f" ({place(message)})"
            # What the program went on from may have nothing to do with the error that ended it.
            values["survived"] = message.survived and bool(paste and paste.fatal)
            values["python_tag"] = patient.python_tag
            return (_blamed(patient) if case.blames else {}) | values
    return None


def _signs(rule: Rule, patient: Patient) -> list[Sign]:
    """Returns what the rule's detector computes, and what `scan` or `run` saw."""
    signs = list(DETECTORS[rule.id](patient)) if rule.id in DETECTORS else []
    if patient.facts.paste and rule.id in FOR_PASTES:
        signs += FOR_PASTES[rule.id](patient, patient.facts.paste)
    if patient.facts.run:
        # These are slow to import, and only `run` and its tickets need them.
        from envdoctor.diagnosis.detectors.training import FOR_RUNS

        if rule.id in FOR_RUNS:
            signs += FOR_RUNS[rule.id](patient)
    for seen in patient.facts.observations:
        if seen.rule == rule.id:
            signs.append(Sign(seen.case, seen.values, None, seen.location, seen.change))
    return signs


def _is_better_known(case: Case, patient: Patient) -> bool:
    """Whether a package was tried here, so that its files and its failure say more than the error's wording does."""
    if not patient.facts.attempts:
        return False
    blamed = patient.package(_blamed(patient).get("package", ""))
    return case.guess or bool(case.blames and blamed and blamed.link_problems)


def _stated(case: Case, patient: Patient) -> list[Sign]:
    """Returns a sign if a case with conditions or signatures holds."""
    if not allowed(case.when, case.unless, patient.facts):
        return []
    if case.signatures:
        values = _error(case, patient)
        return [Sign("", values)] if values else []
    return [Sign("", {})] if patient.pasted or not case.pasted else []


def observe(rule: Rule, patient: Patient) -> Iterator[Seen]:
    """Yields the cases of a rule that hold, in the order of the rule file."""
    computed = _signs(rule, patient)
    for case in rule.case:
        if _is_better_known(case, patient):
            continue
        signs = [sign for sign in computed if sign.case == case.name] if case.computed else _stated(case, patient)
        for sign in signs:
            seen = Seen(case, sign.values, sign.severity or case.severity or rule.severity, sign.location, sign.change)
            yield seen._replace(severity="info") if seen.is_a_guess else seen
