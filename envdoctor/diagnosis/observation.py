"""Finds which cases of a rule hold."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from envdoctor.diagnosis.detectors import DETECTORS
from envdoctor.diagnosis.signs import Sign
from envdoctor.knowledge import patterns
from envdoctor.knowledge.conditions import allowed
from envdoctor.knowledge.rules import Case, Rule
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


def place(origin: Origin) -> str:
    return f"{origin.file}, line {origin.line}" if origin.file else f"line {origin.line}"


def _quotation(line: str, match: re.Match[str]) -> str:
    """Returns enough of an error message to recognise it, without torch's own advice, which can be wrong."""
    if end := re.search(r"\.( |$)| \(Triggered", line[match.end() :]):
        line = line[: match.end() + end.start()]
    if len(line) <= LONGEST_QUOTE:
        return line
    return "..." + line[max(0, match.start() - 60) :][:LONGEST_QUOTE]


def _error(case: Case, patient: Patient) -> str | None:
    """Returns the first line of error text that one of the case's signatures matches."""
    lines = [] if case.pasted else [(line, "") for line in patient.messages]
    lines += [(message.text or "", f" ({place(message)})") for message in patient.facts.messages]
    for line, where in lines:
        for pattern in case.patterns:
            if match := patterns.search(pattern, line):
                return _quotation(line, match) + where
    return None


def _signs(rule: Rule, patient: Patient) -> list[Sign]:
    """Returns what the rule's detector computes, and what `scan` or `run` saw."""
    signs = list(DETECTORS[rule.id](patient)) if rule.id in DETECTORS else []
    for seen in patient.facts.observations:
        if seen.rule == rule.id:
            signs.append(Sign(seen.case, seen.values, None, seen.location, seen.change))
    return signs


def _stated(case: Case, patient: Patient) -> list[Sign]:
    """Returns a sign if a case with conditions or signatures holds."""
    if not allowed(case.when, case.unless, patient.facts):
        return []
    if case.signatures:
        error = _error(case, patient)
        return [Sign("", {"error": error})] if error else []
    return [Sign("", {})] if patient.pasted or not case.pasted else []


def observe(rule: Rule, patient: Patient) -> Iterator[Seen]:
    """Yields the cases of a rule that hold, in the order of the rule file."""
    computed = _signs(rule, patient)
    for case in rule.case:
        signs = [sign for sign in computed if sign.case == case.name] if case.computed else _stated(case, patient)
        for sign in signs:
            yield Seen(case, sign.values, sign.severity or case.severity or rule.severity, sign.location, sign.change)
