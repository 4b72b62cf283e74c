"""Finds the errors that a program printed and then went on from, so that they are not taken for its failure."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from envdoctor.knowledge import symptoms
from envdoctor.sources.paste.notes import Sheet
from envdoctor.sources.paste.text import Text

MOST_OF_A_KIND = 200
MOST_MATCHES = 500


@lru_cache(maxsize=8)
def _spans(text: Text, harmless: bool) -> list[range]:
    spans = []
    for aside in symptoms.load().aside:
        if aside.harmless != harmless:
            continue
        for signature in aside.signatures:
            spans += [range(*match.span()) for match in islice(text.all(signature.pattern), MOST_OF_A_KIND)]
    return spans


def is_survived(text: Text, match: re.Match[str]) -> bool:
    """Whether a match lies in a real fault that the program went on from."""
    return any(match.end() - 1 in span for span in _spans(text, harmless=False))


def meant(text: Text, pattern: str) -> Iterator[re.Match[str]]:
    """Yields the matches that are not part of a harmless message, first those that the program did not survive."""
    survived = []
    for match in islice(text.all(pattern), MOST_MATCHES):
        if any(match.end() - 1 in span for span in _spans(text, harmless=True)):
            continue
        if is_survived(text, match):
            survived.append(match)
        else:
            yield match
    yield from survived


def first(text: Text, pattern: str) -> re.Match[str] | None:
    """Returns the match that is most likely the program's failure."""
    return next(meant(text, pattern), None)


def failure(sheet: Sheet, pattern: str) -> re.Match[str] | None:
    """Returns the first match, unless the program went on from that, and then failed for another reason."""
    match = first(sheet.text, pattern)
    if match and is_survived(sheet.text, match) and sheet.notes.get("paste.fatal"):
        return None
    return match
