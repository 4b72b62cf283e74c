"""Finds the mistakes in a rule that its types cannot."""

import re
from collections.abc import Container, Iterable, Iterator

from envdoctor.base.versions import satisfies
from envdoctor.knowledge import patterns
from envdoctor.knowledge.conditions import Condition, why_not_a_fact
from envdoctor.knowledge.packages import Entry
from envdoctor.knowledge.rules import PLACEHOLDER, Case, Remedy, Rule, Signature
from envdoctor.model.facts import Facts

GROUP = re.compile(r"\(\?P<(\w+)>")
# Pairs of a key and what is wrong with it.
Mistakes = Iterator[tuple[str, str]]


def _in_pattern(key: str, pattern: str) -> Mistakes:
    try:
        re.compile(pattern)
    except re.error as error:
        yield key, f"not a regular expression: {error}"


def _in_conditions(key: str, conditions: list[Condition]) -> Mistakes:
    for position, condition in enumerate(conditions):
        place = f"{key}[{position}]"
        if reason := why_not_a_fact(condition.fact):
            yield f"{place}.fact", reason
        if condition == Condition(condition.fact):
            yield place, "needs one of is, is_not, version, matches, above and below"
        if condition.matches is not None:
            yield from _in_pattern(f"{place}.matches", condition.matches)
        if condition.version is not None and satisfies("0", condition.version) is None:
            yield f"{place}.version", f'{condition.version!r} is not a range such as ">=550,<570"'


def _from_signatures(rule: Rule) -> set[str]:
    """Returns the placeholders that a rule's signatures can fill."""
    names = {"error"}
    for case in rule.case:
        for signature, pattern in zip(case.signatures, case.patterns, strict=True):
            names.update(GROUP.findall(pattern))
            if isinstance(signature, Signature):
                names.update(signature.values)
    return names


def _in_placeholders(key: str, texts: Iterable[str | None], rule: Rule, builtin: bool) -> Mistakes:
    given = _from_signatures(rule)
    for text in texts:
        for name in PLACEHOLDER.findall(text or ""):
            from_detector = builtin and name.partition(".")[0] not in Facts.__struct_fields__
            if name not in given and not from_detector and (reason := why_not_a_fact(name)):
                yield key, reason


def _in_signature(key: str, signature: str | Signature) -> Mistakes:
    if isinstance(signature, str):
        yield from _in_pattern(key, signature)
    elif broken := list(_in_pattern(key, signature.pattern)):
        yield from broken
    elif not patterns.search(signature.pattern, signature.example):
        yield key, f"{signature.pattern} does not match its example"


def _in_case(key: str, case: Case, rule: Rule, builtin: bool) -> Mistakes:
    if case.computed and not (builtin and case.name):
        yield key, "needs 'when' or 'signatures'"
    yield from _in_conditions(f"{key}.when", case.when)
    yield from _in_conditions(f"{key}.unless", case.unless)
    for signature in case.signatures:
        yield from _in_signature(f"{key}.signatures", signature)
    yield from _in_placeholders(f"{key}.evidence", [case.evidence, case.title], rule, builtin)


def _in_remedy(key: str, remedy: Remedy, rule: Rule, builtin: bool) -> Mistakes:
    if not remedy.title and not remedy.advice:
        yield key, "needs a 'title'"
    for name in remedy.cases:
        if not any(case.name == name for case in rule.case):
            yield f"{key}.cases", f"this rule has no case {name}"
    if len(set(map(type, remedy.pip))) > 1:
        yield f"{key}.pip", "give either the arguments of one call, or a list of them for each call"
    yield from _in_conditions(f"{key}.when", remedy.when)
    yield from _in_conditions(f"{key}.unless", remedy.unless)
    yield from _in_placeholders(key, [*remedy.texts, remedy.note], rule, builtin)


def mistakes(rule: Rule, ids: Container[str], builtin: bool) -> Mistakes:
    """Yields a rule's mistakes. Only a built-in rule has a detector, which may raise cases and fill placeholders."""
    for name in rule.supersedes:
        if name not in ids:
            yield "supersedes", f"there is no rule {name}"
    yield from _in_conditions("error_when", rule.error_when)
    yield from _in_placeholders("title", [rule.title], rule, builtin)
    if all(case.supporting for case in rule.case):
        yield "case", "needs one that is not merely supporting"
    for position, case in enumerate(rule.case):
        yield from _in_case(f"case[{position}]", case, rule, builtin)
    for position, remedy in enumerate(rule.fix):
        yield from _in_remedy(f"fix[{position}]", remedy, rule, builtin)


def in_package(entry: Entry) -> Mistakes:
    """Yields the mistakes in a package's entry."""
    patterns_by_key = {
        "libraries": [entry.libraries] if entry.libraries else [],
        "cuda_in": [entry.cuda_in.file, entry.cuda_in.pattern] if entry.cuda_in else [],
        "system": [entry.system.libraries] if entry.system else [],
        "published": [build.variants for build in entry.published],
    }
    for key, found in patterns_by_key.items():
        for pattern in found:
            yield from _in_pattern(key, pattern)
    ranges = [("optional", entry.optional), ("any_minor", entry.any_minor)]
    ranges += [("opens", opened.versions) for opened in entry.opens]
    ranges += [("torch", text) for pair in entry.torch for text in (pair.versions, pair.torch)]
    ranges += [("published", text) for build in entry.published for text in (build.torch, build.python)]
    for key, text in ranges:
        if text and satisfies("0", text) is None:
            yield key, f'{text!r} is not a range such as ">=1.2,<2"'
