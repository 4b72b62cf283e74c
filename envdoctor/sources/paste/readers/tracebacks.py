"""The first error in a text, and the packages that its traceback passes through."""

import re

from envdoctor.model.facts.pasted import Raised
from envdoctor.sources.paste.notes import Sheet

EXCEPTION = (
    r"(?<![\w.'\"])(?<!raise\s)(?<!except\s)(?:\w+\.){0,8}(?:[A-Z]\w*)?(?:Error|Exception|Failed|Timeout): (?=\S)"
)
# Without an exception, most telling first. Any of these means that not all is well.
TROUBLE = (
    r"Segmentation fault|core dumped|Fatal Python error|Illegal instruction|Bus error|SIG(?:SEGV|ABRT|KILL)",
    r"(?m)^Killed$",
    r"\b(?:ERROR|FATAL|CRITICAL)\b|(?i:\b(?:error|fatal|panic)(?: \w{1,6})?:)",
    r"Traceback \(most recent",
    r"(?i)\b(?:failed|fails|crash(?:es|ed)|hangs|cannot|unable to|out of memory|not found|not supported on)\b",
)
FRAME = re.compile(r"(?:site|dist)-packages[/\\]{1,2}(\w+)[\w./\\-]*\.py[xi]?(?:\"?, line |:)\d")
TRACEBACK = re.compile(r"Traceback \(most recent")
REACH = 240


def _packages(before: str) -> list[str]:
    """Returns the packages in the frames of the last traceback in a text, each where it last appears."""
    frames = FRAME.findall(TRACEBACK.split(before)[-1])
    return list(dict.fromkeys(reversed(frames)))[::-1]


def read(sheet: Sheet) -> None:
    for pattern in (EXCEPTION, *TROUBLE):
        if match := sheet.first(pattern):
            packages = _packages(sheet.text.text[: match.start()]) if pattern == EXCEPTION else []
            sheet.add(match, "paste.error", Raised(sheet.text.origin(match, REACH), packages))
            return
