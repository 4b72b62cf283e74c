"""Gathers what the readers find. Where two disagree, the more trustworthy wins, and then the first."""

import re
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from envdoctor.knowledge.packages import Entry
from envdoctor.model.facts import Origin
from envdoctor.sources.paste.text import Text

# Each of these has the group `value`.
# What follows a version's numbers, as in 2.9.0.dev20250801+cu128.
SUFFIXES = r"(?:(?:\.?(?:dev|post|a|b|rc)\d{1,9})*)(?:\+[\w.]{0,40}\w)?"
# A release of torch: 2.9.1+cu128.
RELEASE = rf"(?P<value>[012]\.\d{{1,2}}(?:\.\d{{1,2}})?{SUFFIXES})(?!\d)"
# A release of any package: 0.0.28.post3, 14.2.0.
VERSION = rf"(?P<value>\d{{1,4}}(?:\.\d{{1,4}}){{1,3}}{SUFFIXES})(?!\d)"
# The 12.4 of 12.4.131.
CUDA = r"(?P<value>(?:[89]|1\d)\.\d)(?:\.\d{1,4})?(?!\d)"
# 550.54.15
DRIVER = r"(?P<value>[3-9]\d\d\.\d{1,3}(?:\.\d{1,3})?)(?!\d)"
# 3.12.5
PYTHON = r"(?P<value>(?:2\.7|3\.\d{1,2})(?:\.\d{1,2})?)(?!\d)"


class Trust(IntEnum):
    GUESSED = 0
    LISTED = 1  # a package list may be another environment's
    STATED = 2
    REPORTED = 3  # by a tool that looked
    FAILED = 4  # by the failing process itself


class Note(NamedTuple):
    trust: Trust
    value: Any
    origin: Origin


class Notes:
    """What was noted, by the path of its fact. `packages.NAME.FIELD` is one package's."""

    def __init__(self) -> None:
        self.entries: dict[str, Note] = {}

    def add(self, path: str, value: Any, origin: Origin, trust: Trust) -> None:
        if value is not None and (path not in self.entries or trust > self.entries[path].trust):
            self.entries[path] = Note(trust, value, origin)

    def get(self, path: str) -> Any:
        return self.entries[path].value if path in self.entries else None

    def drop(self, prefix: str) -> None:
        self.entries = {path: entry for path, entry in self.entries.items() if not path.startswith(prefix)}


class Sheet:
    """One text, for one reader to take notes from. `known` are the packages that the knowledge base has."""

    def __init__(self, text: Text, notes: Notes, trust: Trust, known: Mapping[str, Entry]) -> None:
        self.text, self.notes, self.trust, self.known = text, notes, trust, known
        self.all, self.first, self.last = text.all, text.first, text.last

    def at(self, trust: Trust) -> "Sheet":
        """Returns the same sheet, for notes of another trust."""
        return Sheet(self.text, self.notes, trust, self.known)

    def add(self, match: re.Match[str], path: str, value: Any) -> None:
        self.notes.add(path, value, self.text.origin(match), self.trust)

    def take(self, path: str, pattern: str, convert: Callable[[str], Any] = str) -> None:
        """Notes the group `value` of the first match."""
        if match := self.first(pattern):
            self.add(match, path, convert(match["value"]))

    def mark(self, pattern: str, facts: dict[str, Any]) -> None:
        """Notes these facts if the pattern occurs."""
        if match := self.first(pattern):
            for path, value in facts.items():
                self.add(match, path, value)


def truth(word: str) -> bool:
    return word.lower() in ("true", "yes")
