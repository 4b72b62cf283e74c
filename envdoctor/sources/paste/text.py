"""A paste without its packaging, with the number of each line kept."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence

from envdoctor.base.text import common_start
from envdoctor.knowledge import patterns
from envdoctor.model.facts import Origin
from envdoctor.redact import secrets
from envdoctor.sources.paste import sieve
from envdoctor.sources.paste.sieve import PIECE, Line

LONGEST_QUOTE = 200
USUAL_WIDTHS = (80, 100, 120, 132)
TERMINAL_CODES = re.compile(
    r"(?:\x1b|\\u001b|\\x1b|␛|�)\[[0-9;?]{0,20}[A-Za-z]|\x1b\][^\x07\x1b\n]{0,200}(?:\x07|\x1b\\)"
)
PREFIX = re.compile(
    r"^(?:[ \t]{0,40}(?:>(?!>>)|[\w.-]{1,60}[-_]\d{1,3} {1,20}\||\[rank\d{1,5}\]:|\(\w{1,30} pid=\d{1,9}\)"
    r"|#\d{1,3} \d{1,5}\.\d{1,3}"
    r"|\[?\d{4}-\d\d-\d\d[T ][\d:.,]{5,20}(?:Z|[+-][\d:]{4,5})?\]?)){1,8} ?"
)
PLAIN = str.maketrans(
    {**dict.fromkeys("\u00a0\u2007\u202f\u3000\ufffd\t", " "), **dict.fromkeys("\u200b\ufeff\0", None), "\uff1a": ":"}
    | {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
)


def plain(text: str) -> str:
    """Without colours, and without the spaces and quotation marks that a word processor puts in."""
    return TERMINAL_CODES.sub("", text).translate(PLAIN)


def clean(line: str) -> str:
    line = PREFIX.sub("", plain(line))
    # Markdown's bold, and what an escaped string leaves behind.
    return line.replace("**", "").replace("\\'", "'").replace('\\"', '"').replace("#012", " ").rstrip()


def _without_log_prefix(lines: list[Line]) -> list[Line]:
    """Whatever every line starts with, numbers aside, if it holds a time of day."""
    shapes = [re.sub(r"\d", "0", line[:200]) for _, line in lines if line.strip()]
    common = common_start(shapes) if len(shapes) > 2 else ""
    length = max(common.rfind(end) + 2 for end in (": ", "] ", "| ", "- ", "Z ")) if "00:00" in common else 0
    return [(number, line[length:]) for number, line in lines] if length > 1 else lines


def _unescaped(lines: list[Line]) -> Iterator[Line]:
    """A traceback that was logged as one string has its line breaks escaped. A Windows path only looks so."""
    for number, line in lines:
        escaped = line.count("\\n") > 1 and not re.search(r"(?:[A-Za-z]:|packages)\\(?![\\n])|packages\\n[uv]", line)
        parts = re.split(r"(?<!\\)(?:\\r)?\\n", line) if escaped else [line]
        yield from ((number, part.replace("\\t", " ") if escaped else part) for part in parts)


def _rejoined(lines: list[Line]) -> list[Line]:
    """Undoes a terminal's wrapping, which leaves every long line at exactly its width."""
    widths = Counter(len(line) for _, line in lines if not line.endswith(("|", "+", "--", "==")))
    width = max(widths, default=0)
    # Wrapping between words leaves most lines a little short instead.
    if (
        not 40 <= width <= 250
        or widths[width] < 2 - (width in USUAL_WIDTHS)
        or sum(widths[width - n] for n in range(2, 8)) > widths[width]
    ):
        return lines
    joined: list[Line] = []
    last = 0
    for number, line in lines:
        if last in (width, width - 1) and len(joined[-1][1]) < PIECE and not re.match(r"[\w ]{2,30}: ", line):
            new_word = joined[-1][1][-1].islower() and line[:1].isupper()  # the line may be that long by chance
            joined[-1] = (joined[-1][0], joined[-1][1] + " " * (last < width or new_word) + line)
        else:
            joined.append((number, line))
        last = len(line)
    return joined


class Text:
    """One pasted text, ready to be searched."""

    def __init__(self, raw: str, name: str | None = None, wanted: Sequence[str] = ()) -> None:
        """`name` tells several files apart. Of a long text, the lines that match a `wanted` signature are kept."""
        kept, self.shortened = sieve.lines(raw, wanted)
        self.garbled = any("\ufffd" in TERMINAL_CODES.sub("", line) for _, line in kept)
        lines = _rejoined([(number, clean(line)) for number, line in _unescaped(_without_log_prefix(kept))])
        self.name = name
        self.text = "\n".join(re.sub(" {3,}", "  ", line) for _, line in lines if line) + "\n"
        self._lowered = self.text.lower()
        self._numbers = [number for number, line in lines if line] or [1]
        self._starts = [0, *(match.end() for match in re.finditer("\n", self.text))]

    def all(self, pattern: str) -> Iterator[re.Match[str]]:
        return patterns.matches(pattern, self.text, self._lowered)

    def first(self, pattern: str) -> re.Match[str] | None:
        return next(self.all(pattern), None)

    def origin(self, match: re.Match[str], reach: int = LONGEST_QUOTE // 2) -> Origin:
        """Returns the lines of a match. Of a long one, it keeps the whole words within `reach` to either side."""
        index = min(bisect_right(self._starts, match.start()), len(self._numbers)) - 1
        end = self.text.find("\n", max(match.start(), match.end() - 1))
        line = " ".join(self.text[self._starts[index] : end].split())
        # Secrets go first, since one that is cut, or that has lost its label, cannot be recognised.
        line = secrets.remove(line)
        found = " ".join(match[0].split())
        start = max(line.find(found[:40]), 0)
        first = line.rfind(" ", 0, start - reach) + 1 if start > reach else 0
        last = line.find(" ", start + min(len(found), 6 * reach) + reach)
        return Origin("paste", self.name, self._numbers[index], line[first:last] if last > 0 else line[first:])
