"""Finds what a bundle printed, also in a log or a quote, and among the labelled lines of other machines."""

import html
import re
from collections.abc import Callable, Iterator

import msgspec

from envdoctor.base.errors import InputError
from envdoctor.model.facts import Facts
from envdoctor.sources.paste.cleaning import PREFIX, plain
from envdoctor.sources.probing import transcript
from envdoctor.sources.remote import printout

START = re.compile(r'\{\s*"schema"\s*:\s*"' + re.escape(printout.SCHEMA))
# Open MPI puts its label before each block that it reads, also where that starts in the middle of a line.
MPI_LABEL = re.compile(r"(?<=[^\n])(?=\[\d+,\d+\]<stdout>:)")
DIGITS = str.maketrans("123456789", "000000000")


def _lines(text: str, start: int) -> Iterator[str]:
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        yield text[start:end]
        start = end


def _readings(text: str, at: int) -> Iterator[str]:
    """The lines from there on without what stands before them: the same label, a like one, or any that is known."""
    first = text.rfind("\n", 0, at) + 1
    label = text[first:at]
    shape = label.translate(DIGITS)
    ways: list[Callable[[str], str]] = [
        lambda line: line[len(label) :] if line.startswith(label) else "",
        lambda line: line[len(label) :] if line[: len(label)].translate(DIGITS) == shape else "",
        lambda line: PREFIX.sub("", line),
    ]
    for strip in ways:
        lines = _lines(text, at)
        kept = [next(lines)]
        while printout.END not in kept[-1] and (line := next(lines, None)) is not None:
            kept.append(strip(line))
        yield "".join(kept)


def _facts(text: str, at: int, name: str) -> Facts:
    for reading in _readings(text, at):
        try:
            return transcript.facts_of(printout.read(reading))
        except msgspec.ValidationError as error:
            raise InputError(f"{name} is not what a bundle prints: {error}") from None
        except (ValueError, RecursionError):
            continue
    raise InputError(f"{name} holds a bundle's output that is cut short or altered: it must end with {printout.END}")


def find(text: str, name: str) -> tuple[list[Facts], str]:
    """The facts of each machine, and the text around them."""
    text = plain(html.unescape(text) if "&quot;schema&quot;" in text else text)
    text = MPI_LABEL.sub("\n", text) if "<stdout>:" in text else text
    starts = [match.start() for match in START.finditer(text)]
    if not starts:
        raise InputError(f"{name} holds a bundle's output whose start is missing")
    end = text.find(printout.END, starts[-1])
    rest = text[: starts[0]] + ("\n" * text.count("\n", starts[0], end) + text[end:] if end > 0 else "")
    return [_facts(text, at, name) for at in starts], rest
