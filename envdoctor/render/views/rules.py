"""The knowledge base for a reader: the list of rules, or one of them in full."""

import json
from collections.abc import Iterable
from itertools import groupby

from envdoctor.fixes.advisors import ADVISORS
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.knowledge.rules import PLACEHOLDER, Case, Remedy, Rule
from envdoctor.render.document import Block, Bullets, Document, Prose, Rows, Section
from envdoctor.render.views import findings


def generic(text: str) -> str:
    """Shows the placeholders of a rule's text in angle brackets."""
    return PLACEHOLDER.sub(lambda match: f"<{match[1]}>", text)


def remedy_title(remedy: Remedy) -> str:
    return ADVISORS[remedy.advice].summary if remedy.advice else generic(remedy.title)


def _remedy(remedy: Remedy) -> str:
    steps = [f"unset {name}" for name in remedy.unset]
    steps += [f"set {name} to {value}" for name, value in remedy.set.items()]
    steps += [" ".join(["pip", *arguments]) for arguments in remedy.pip_operations]
    if remedy.conda:
        steps.append(" ".join(["conda install", *remedy.conda]))
    steps += remedy.commands
    if remedy.reboot:
        steps.append("sudo reboot")
    return f"{remedy_title(remedy)}: {generic('; '.join(steps))}" if steps else remedy_title(remedy)


def _case(case: Case) -> str:
    conditions = [f"[{condition.describe()}]" for condition in case.when]
    signatures = [f"/{pattern}/" for pattern in case.patterns]
    return " ".join([generic(case.evidence), *conditions, *signatures])


def listing(book: Rulebook) -> Document:
    width = max(map(len, book.rules))
    sections = []
    for family, rules in groupby(book.rules.values(), key=lambda rule: book.families[rule.id]):
        sections.append(Section([Rows([(rule.id.ljust(width), generic(rule.title)) for rule in rules])], family.title))
    return Document("", None, sections, [f"Knowledge of {book.date}. `envdoctor rules ID` explains one rule."])


def explanation(rule: Rule, book: Rulebook) -> Document:
    blocks: list[Block] = [Section([], generic(rule.title), findings.label(rule.severity, rule.id), rule.severity)]
    if rule.about:
        blocks.append(Section([Prose(rule.about)]))
    lists = {
        "Raised on any of": [_case(case) for case in rule.case if not case.supporting],
        "Further evidence": [_case(case) for case in rule.case if case.supporting],
        "An error when": [condition.describe() for condition in rule.error_when],
        "Fixes, of which a report shows those that apply": [_remedy(remedy) for remedy in rule.fix],
        "Takes the place of": [", ".join(rule.supersedes)] if rule.supersedes else [],
        "Sources": [book.sources.get(key, key) for key in rule.sources],
    }
    for heading, lines in lists.items():
        if lines:
            blocks.append(Section([Bullets(list(dict.fromkeys(lines)), "- ")], heading))
    return Document("", None, blocks)


def as_json(rules: Iterable[Rule], book: Rulebook) -> str:
    described = [
        {
            "id": rule.id,
            "severity": rule.severity,
            "title": generic(rule.title),
            "family": book.families[rule.id].name,
            "about": rule.about,
            "fixes": list(dict.fromkeys(map(_remedy, rule.fix))),
            "supersedes": rule.supersedes,
            "sources": [book.sources.get(key, key) for key in rule.sources],
        }
        for rule in rules
    ]
    return json.dumps({"schema": "envdoctor.rules/1", "knowledge_date": book.date, "rules": described}, indent=2) + "\n"
