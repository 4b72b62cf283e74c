"""Small operations on text. This module travels in the bundle, so it must run on Python 3.7."""

from __future__ import annotations

import re
from collections.abc import Sequence

# Control characters, and those that reorder or break a line unseen.
ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """Escapes what could act on a terminal, for text from a path, a variable or an error message."""
    return ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def listing(names: Sequence[str]) -> str:
    """Joins names as in "a, b and c"."""
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"


def counted(count: int, noun: str) -> str:
    """Gives a number with its noun, as in "1 file" and "2,000 files"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def first_line(text: str | None) -> str:
    """Returns the first line that is not blank."""
    return (text or "").strip().partition("\n")[0].strip()


def common_start(texts: Sequence[str]) -> str:
    """Returns what all the texts start with. Python 3.15 deprecates os.path.commonprefix."""
    first, last = min(texts, default=""), max(texts, default="")
    for position, letter in enumerate(first):
        if letter != last[position]:
            return first[:position]
    return first
