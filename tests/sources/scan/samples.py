"""The programs in programs/, one file for each rule.

A line `=== TITLE` starts a program, and the file's lines before the first are the start of each. `# here: CASE` marks a
finding that is due, with `, no edit` if it has none, and `RULE/CASE` one of another rule. Any other finding is false.
"""

import re
from pathlib import Path
from typing import NamedTuple

from envdoctor.sources.scan import analysis
from envdoctor.sources.scan.codefile import CodeFile
from envdoctor.sources.scan.importer import Importer
from envdoctor.sources.scan.interpreter import Entry
from envdoctor.sources.scan.project import Project

MARK = re.compile(r"  # here: (?:([\w-]+)/)?([\w-]+)(, no edit)?")


class Sample(NamedTuple):
    name: str
    text: str
    due: set[tuple[str, str, int]]
    without_edit: set[int]


def _sample(name, rule, marked_text):
    due, without_edit = set(), set()
    for number, line in enumerate(marked_text.split("\n"), 1):
        if mark := MARK.search(line):
            other_rule, case, no_edit = mark.groups()
            due.add((other_rule or rule, case, number))
            if no_edit:
                without_edit.add(number)
    return Sample(name, MARK.sub("", marked_text), due, without_edit)


def _samples(path):
    start, *parts = re.split(r"^=== (.*)\n", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        yield _sample(f"{path.stem}: {title}", path.stem, start + body)


SAMPLES = [sample for path in sorted(Path(__file__).parent.glob("programs/*.txt")) for sample in _samples(path)]


def mistakes(text, checks=None):
    """Gives the mistakes of a program that has no project around it, in the order of their places."""
    project = Project([])
    file = CodeFile("train.py", text.encode())
    entry = Entry(file, project.parsed(file), Importer(project, ()), "script")
    found = analysis.analyse(entry, analysis.relevant([file.sieve]) if checks is None else checks).mistakes
    return sorted(found, key=lambda mistake: entry.source.span(mistake.at.node))


def found(text, checks=None):
    return {(mistake.rule, mistake.case, mistake.at.node.lineno) for mistake in mistakes(text, checks)}


def patched(text, patches):
    lines = text.split("\n")
    for patch in reversed(patches):
        lines[patch.first - 1 : patch.last] = patch.lines
    return "\n".join(lines)
