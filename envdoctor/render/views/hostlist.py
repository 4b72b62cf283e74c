"""Many names on few lines, as Slurm writes them: gpu[01-03,07]."""

import re
import textwrap
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

# The width of one pair of brackets, so that a line never has to break inside a number.
WIDEST = 44
LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,9})([^0-9]*)", re.DOTALL)


class _Range(NamedTuple):
    """Names that differ only in consecutive `numbers`, such as "01-03". A name without a number has none."""

    before: str
    numbers: str
    after: str | None
    size: int


def _consecutive(numbers: list[str]) -> list[list[str]]:
    runs: list[list[str]] = []
    for number in sorted(numbers, key=lambda digits: (len(digits), digits)):
        if runs and number == str(int(runs[-1][-1]) + 1).zfill(len(runs[-1][-1])):
            runs[-1].append(number)
        else:
            runs.append([number])
    return runs


def _ranges(names: Iterable[str]) -> list[_Range]:
    families: dict[tuple[str, str | None], list[str]] = {}
    for name in names:
        if match := LAST_NUMBER.fullmatch(name):
            families.setdefault((match[1], match[3]), []).append(match[2])
        else:
            families.setdefault((name, None), []).append("")
    ranges = []
    for (before, after), numbers in families.items():
        if after is None:
            ranges.append(_Range(before, "", None, len(numbers)))
            continue
        for run in _consecutive(numbers):
            ranges.append(_Range(before, run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}", after, len(run)))
    return ranges


def _with_rest(parts: list[str], rest: int) -> str:
    return f"{', '.join(parts)} and {rest} more" if rest else ", ".join(parts)


def fold(names: Iterable[str], most: int | None = None) -> str:
    """Folds names into ranges. Beyond `most` names or ranges, it gives only the number of the rest."""
    ranges = _ranges(names)
    shown = ranges[:most]
    parts = []
    for (before, after), family in groupby(shown, key=lambda span: (span.before, span.after)):
        lines = textwrap.wrap(" ".join(span.numbers for span in family), WIDEST, break_on_hyphens=False)
        for line in lines or [""]:
            numbers = line if line.isdigit() or not line else f"[{line.replace(' ', ',')}]"
            parts.append(before + numbers + (after or ""))
    return _with_rest(parts, sum(span.size for span in ranges[len(shown) :]))


def listed(items: list[str], most: int | None) -> str:
    """Lists the first `most` items as they are, and counts the rest."""
    return _with_rest(items[:most], len(items) - len(items[:most]))
