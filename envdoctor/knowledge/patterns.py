"""Searching pasted text, where any space may have become a line break."""

import re
from collections.abc import Iterator
from functools import cache

ESCAPE_OR_CLASS = r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]"
SPACE = re.compile(ESCAPE_OR_CLASS + r"| \?| (?![*+{])")
DEEPEST_GROUP = 4


def _group(depth: int) -> str:
    """Returns an expression that matches a group of a pattern, with the groups inside it."""
    inner = f"{ESCAPE_OR_CLASS}|{_group(depth - 1)}" if depth > 1 else ESCAPE_OR_CLASS
    return rf"\([^()\\\[]*(?:(?:{inner})[^()\\\[]*)*\)"


# The parts of a pattern that say what a match must hold: a word, a bar, or a group with the start of its quantifier.
# A bracket by itself opens a group that is too deep.
TELLING = rf"[\w:/=-]{{2,}}(?![?*{{])|\||{_group(DEEPEST_GROUP)}(?:[?*]|\{{[\d,]*\}})?|\("
# Those that say nothing: a character's code or name, any other escape, a class, or a count.
SILENT = rf"\\[xu\d][\da-f]*|\\n\{{[\w -]*\}}|{ESCAPE_OR_CLASS}|\{{[\d,]*\}}"
PART = re.compile(f"({TELLING})|{SILENT}")
REQUIRED_GROUP = re.compile(r"(?s)\((?:\?[ims-]*:|\?=|\?p<\w+>|(?!\?))(.*)\)")
# In these, a word of the pattern may be a comment.
COMMENTED = re.compile(r"\(\?(?:#|[a-z]*x)")


@cache
def _alternatives(pattern: str) -> list[list[str]]:
    """Returns the words and groups of each of a pattern's alternatives, in lower case."""
    parts = PART.findall(pattern.lower())
    if "(" in parts or COMMENTED.search(pattern):
        return [[]]
    alternatives: list[list[str]] = [[]]
    for part in filter(None, parts):
        if part == "|":
            alternatives.append([])
        else:
            alternatives[-1].append(part)
    return alternatives


def _may_match(pattern: str, lowered: str) -> bool:
    """Returns False if the text lacks words that every match has.

    That spares compiling the hundreds of patterns that cannot match. Most are ruled out by their first word, so a
    group is only looked into when it is reached.
    """
    for parts in _alternatives(pattern):
        for part in parts:
            if part[0] != "(":
                if part not in lowered:
                    break
            elif (group := REQUIRED_GROUP.fullmatch(part)) and not _may_match(group[1], lowered):
                break
        else:
            return True
    return False


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    def widen(match: re.Match[str]) -> str:
        return {" ": r"\s+", " ?": r"\s*"}.get(match[0], match[0])

    return re.compile(SPACE.sub(widen, pattern))


def matches(pattern: str, text: str, lowered: str) -> Iterator[re.Match[str]]:
    """Yields the matches of a signature.

    In `pattern`, a space stands for any run of white space. `lowered` is `text` in lower case.
    """
    return _compiled(pattern).finditer(text) if _may_match(pattern, lowered) else iter(())


def search(pattern: str, text: str) -> re.Match[str] | None:
    return next(matches(pattern, text, text.lower()), None)
