"""Searching pasted text, where any space may have become a line break."""

import re
from collections.abc import Iterator
from functools import cache

ESCAPE_OR_CLASS = r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]"
ESCAPED = re.compile(ESCAPE_OR_CLASS)
QUANTIFIER = re.compile(r"(?<!\()(?:[?*]|\{[\d,]+\})\??")
OPTIONAL_CHARACTER = re.compile(r"[^()|]\*")
INNERMOST_GROUP = re.compile(r"\((\?:|\?p<\w+>|\?)?([^()]*)\)(\*?)")
WORD = re.compile(r"[\w:/=-]{2,}")
SPACE = re.compile(ESCAPE_OR_CLASS + r"| \?| (?![*+{])")


@cache
def _needles(pattern: str) -> list[list[str]]:
    """Returns lists of words, of each of which every match contains one.

    Looking for those first spares compiling the hundreds of patterns that cannot match.
    """
    if "(?x" in pattern:
        return []
    # Whatever is no fixed text becomes a dot, and a group that may be absent gets a star.
    text = QUANTIFIER.sub("*", ESCAPED.sub(".", pattern)).lower()
    text = OPTIONAL_CHARACTER.sub(".", text)
    choices: list[str] = []

    def without_group(group: re.Match[str]) -> str:
        is_required = group[1] != "?" and not group[3]
        is_outermost = group.string.count("(", 0, group.start()) == group.string.count(")", 0, group.start())
        if is_required and is_outermost:
            choices.append(group[2])
        return "."

    while "(" in text and (shorter := INNERMOST_GROUP.sub(without_group, text)) != text:
        text = shorter
    if "|" in text:
        return _one_of(text)
    found = [[word] for word in WORD.findall(text)]
    for choice in choices:
        found += _one_of(choice)
    return found


def _one_of(alternatives: str) -> list[list[str]]:
    """Returns the longest word of each alternative, or nothing if one of them has none."""
    words = [WORD.findall(part) for part in alternatives.split("|")]
    return [[max(found, key=len) for found in words]] if all(words) else []


def _may_match(pattern: str, lowered: str) -> bool:
    for words in _needles(pattern):
        for word in words:
            if word in lowered:
                break
        else:
            return False
    return True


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
