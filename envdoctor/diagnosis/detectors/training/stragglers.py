"""Finds the rank that holds the others up."""

from statistics import median
from typing import NamedTuple

from envdoctor.diagnosis.detectors.training.common import at, judged_loops, ms, percent
from envdoctor.diagnosis.signs import Signs
from envdoctor.machine import Patient
from envdoctor.model.facts.run import Line, Loop

LATE_SHARE, SHORTEST_DELAY_S, MOSTLY = 0.2, 0.002, 0.8


class Straggler(NamedTuple):
    """A rank that is behind by `delay` seconds in each step. `case` says how that shows."""

    loop: Loop
    case: str
    delay: float


def _behind(loop: Loop, others: list[Loop]) -> Straggler | None:
    # It is not a rank's own fault if it gets less of the processors than the others.
    excuse = max(0.0, loop.starved / loop.timed - median(other.starved / other.timed for other in others))
    notable = excuse + max(SHORTEST_DELAY_S, LATE_SHARE * loop.median)
    slower = loop.median - max(other.median for other in others)
    if slower >= notable:
        return Straggler(loop, "slower", slower)
    # Ranks that exchange gradients take equally long, and the slow one shows by arriving last.
    if loop.lateness and loop.lateness.last >= MOSTLY:
        late = min(loop.lateness.seconds, loop.median)
        if late >= notable:
            return Straggler(loop, "late", late)
    return None


def slowest_rank(loops: list[Loop]) -> Straggler | None:
    """Returns the rank that the others wait for, if there is one."""
    ranks = [loop for loop in loops if loop.rank is not None]
    for loop in ranks:
        others = [other for other in ranks if other.rank != loop.rank]
        if others and (found := _behind(loop, others)):
            return found
    return None


def _excess(line: Line, others: list[Loop]) -> float:
    """Returns how much longer a line takes in a step than it does in the other ranks."""
    usual = []
    for other in others:
        usual.append(sum(theirs.seconds for theirs in other.lines if theirs.location == line.location))
    return line.seconds - median(usual)


def straggler(patient: Patient) -> Signs:
    loops = judged_loops(patient)
    found = slowest_rank(loops)
    if found is None:
        return
    loop, case, delay = found
    others = [other for other in loops if other is not loop]
    lines = [line for line in loop.lines if line.location and line.area != "background"]
    culprit = max(lines, key=lambda line: _excess(line, others), default=None)
    if culprit and _excess(culprit, others) < delay / 3:
        culprit = None
    location = culprit.location if culprit else loop.location
    last = percent(loop.lateness.last) if loop.lateness else None
    yield at(location, case, rank=loop.rank, delay=ms(delay), percent=percent(delay / loop.median), last=last)
    if culprit:
        case = "data" if culprit.area == "loader" else "line"
        yield at(location, case, rank=loop.rank, more=ms(_excess(culprit, others)))
