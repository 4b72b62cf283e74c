"""Finds GPU mistakes in source code, without running it. docs/scan.md describes how."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from envdoctor.model.facts import Observation
from envdoctor.model.facts.scan import Scan, Skipped
from envdoctor.sources.scan import analysis, files, notebooks
from envdoctor.sources.scan.source import Source, Unreadable, decode
from envdoctor.sources.scan.suppression import Suppressions

__all__ = ["observe", "survey"]

# Up to this many files, parsing them all takes no time worth saving, and names each one that is broken.
FEW_FILES = 200


@dataclass
class Reading:
    """What came of one file. `problems` say why it, or a part of it, was skipped."""

    lines: int | None = None
    observations: list[Observation] = field(default_factory=list)
    suppressed: int = 0
    problems: list[str] = field(default_factory=list)


def _examine(path: str, always_parse: bool) -> Reading:
    data = files.read(path)
    cells = notebooks.cells(data) if path.lower().endswith(".ipynb") else None
    text = decode(data) if cells is None else "\n".join(line for lines in cells.values() for line in lines)
    reading = Reading(text.count("\n") + (text[-1:] not in ("", "\n")))
    checks = analysis.relevant(text)
    if not checks and not always_parse:
        return reading
    source = Source(_printable(path), text) if cells is None else notebooks.program(_printable(path), cells)
    mistakes = analysis.mistakes(source, checks)
    reading.problems = source.problems
    suppressions = Suppressions(source) if mistakes else None
    for each in mistakes:
        if suppressions and suppressions.silences(each.rule, each.at.statement):
            reading.suppressed += 1
        else:
            location, change = source.location(each.at.node), each.change()
            reading.observations.append(Observation(each.rule, each.case, location, each.described(), change))
    return reading


@contextmanager
def _collecting_afterwards() -> Iterator[None]:
    """A file's tree and values all live until it is done. Looking among them for garbage took a third of the time."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        gc.enable()


def _read(path: str, always_parse: bool) -> Reading:
    try:
        with _collecting_afterwards():
            return _examine(path, always_parse)
    except Unreadable as error:
        return Reading(problems=[str(error)])
    except RecursionError:
        return Reading(problems=["it is nested too deeply"])
    except Exception as error:  # one odd file must not cost the findings in all the others
        return Reading(problems=[f"a fault in envdoctor, please report it: {error!r}"])


def _printable(path: str) -> str:
    """A name need not be valid text, and a report must."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")


def observe(path: Path) -> list[Observation]:
    """The mistakes in one script or notebook: none if it cannot be read."""
    return _read(str(path), always_parse=False).observations


def survey(paths: Sequence[str]) -> tuple[Scan, list[Observation]]:
    """Reads files and folders. Raises InputError if one of them does not exist."""
    found = list(files.find(paths))
    readings = [
        (each.path, _read(each.path, each.named or len(found) <= FEW_FILES))
        if isinstance(each, files.File)
        else (each.path, Reading(problems=[each.reason]))
        for each in found
    ]
    lines = [reading.lines for _, reading in readings if reading.lines is not None]
    skipped = [Skipped(_printable(path), problem) for path, reading in readings for problem in reading.problems]
    scan = Scan(len(lines), sum(lines), skipped, sum(reading.suppressed for _, reading in readings))
    return scan, [each for _, reading in readings for each in reading.observations]
