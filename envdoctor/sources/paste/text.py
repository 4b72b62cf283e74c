"""A paste without its packaging, with the number of each line kept."""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence

from envdoctor.knowledge import patterns
from envdoctor.model.facts import Origin
from envdoctor.redact import secrets
from envdoctor.sources.paste import cleaning, sieve

USUAL_REACH = 100


class Text:
    """One pasted text, ready to be searched."""

    def __init__(self, raw: str, name: str | None = None, wanted: Sequence[str] = ()) -> None:
        """`name` tells several files apart. Of a long text, the lines that match a `wanted` signature are kept."""
        kept, self.shortened = sieve.lines(raw, wanted)
        self.garbled = any("\ufffd" in cleaning.TERMINAL_CODES.sub("", line) for _, line in kept)
        lines = cleaning.cleaned(kept)
        self.name = name
        self.text = "\n".join(line for _, line in lines) + "\n"
        self.lowered = self.text.lower()
        self._numbers = [number for number, _ in lines] or [1]
        self._starts = [0, *(match.end() for match in re.finditer("\n", self.text))]

    def all(self, pattern: str) -> Iterator[re.Match[str]]:
        return patterns.matches(pattern, self.text, self.lowered)

    def first(self, pattern: str) -> re.Match[str] | None:
        return next(self.all(pattern), None)

    def last(self, pattern: str) -> re.Match[str] | None:
        return next(iter(deque(self.all(pattern), maxlen=1)), None)

    def origin(self, match: re.Match[str], reach: int = USUAL_REACH) -> Origin:
        """Returns the lines of a match. Of a long one, it keeps the whole words within `reach` to either side."""
        index = min(bisect_right(self._starts, match.start()), len(self._numbers)) - 1
        end = self.text.find("\n", max(match.start(), match.end() - 1))
        line = " ".join(self.text[self._starts[index] : end].split())
        # Secrets go first, since one that is cut, or that has lost its label, cannot be recognised.
        line = secrets.remove(line)
        return Origin("paste", self.name, self._numbers[index], _around(line, " ".join(match[0].split()), reach))


def _around(line: str, found: str, reach: int) -> str:
    start = max(line.find(found[:40]), 0)
    first = line.rfind(" ", 0, start - reach) + 1 if start > reach else 0
    last = line.find(" ", start + min(len(found), 6 * reach) + reach)
    return line[first:last] if last > 0 else line[first:]
