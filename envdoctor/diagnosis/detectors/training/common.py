"""What the detectors of a run share: the loops that can be judged, and the wording of figures."""

from collections.abc import Iterable
from typing import Any

from envdoctor.diagnosis.signs import Sign, Signs
from envdoctor.machine import Patient
from envdoctor.model.facts import Location
from envdoctor.model.facts.run import Loop


def judged_loops(patient: Patient) -> list[Loop]:
    """Returns the loops that have enough steps to be judged."""
    run = patient.facts.run
    return [loop for loop in run.loops if loop.enough] if run else []


def at(location: Location | None, case: str, **values: Any) -> Sign:
    """Returns a sign on a line of the program."""
    return Sign(case, values, None, location)


def once_for_each_line(groups: Iterable[list[Sign]]) -> Signs:
    """Yields the first group of signs on each line. Every rank has the same fault, and one's figures stand for all."""
    seen = set()
    for signs in groups:
        if signs and signs[0].location not in seen:
            seen.add(signs[0].location)
            yield from signs


def line_name(location: Location | None) -> str:
    return f"{location.path}:{location.line}" if location else "a library"


def ms(seconds: float) -> str:
    """Gives a time in milliseconds, with two significant digits if it is short."""
    milliseconds = seconds * 1000
    if milliseconds >= 9.95:
        return f"{milliseconds:.0f}"
    if milliseconds >= 0.995:
        return f"{milliseconds:.1f}"
    return f"{milliseconds:.2f}"


def percent(share: float) -> int:
    return min(100, round(100 * share))
