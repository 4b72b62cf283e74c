"""Searching pasted text, where any space may have become a line break."""

import re
from collections.abc import Iterator
from functools import cache

ESCAPE_OR_CLASS = r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]"


@cache
def _needle(pattern: str) -> str:
    """A word that every match contains. Looking for it first spares compiling the hundreds that cannot match."""
    text = re.sub(ESCAPE_OR_CLASS, ".", pattern)
    while (shorter := re.sub(r"\([^()]*\)", ".", text)) != text:
        text = shorter
    words = re.findall(r"[\w:/=-]+", re.sub(r".[?*]|.\{[^}]*\}", ".", text))
    return "" if "|" in text or "(?x" in pattern else max(words, key=len, default="").lower()


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    def widen(match: re.Match[str]) -> str:
        return {" ": r"\s+", " ?": r"\s*"}.get(match[0], match[0])

    return re.compile(re.sub(ESCAPE_OR_CLASS + r"| \?| (?![*+{])", widen, pattern))


def matches(pattern: str, text: str, lowered: str) -> Iterator[re.Match[str]]:
    """In `pattern`, a space stands for any run of white space. `lowered` is `text` in lower case."""
    return _compiled(pattern).finditer(text) if _needle(pattern) in lowered else iter(())


def search(pattern: str, text: str) -> re.Match[str] | None:
    return next(matches(pattern, text, text.lower()), None)
