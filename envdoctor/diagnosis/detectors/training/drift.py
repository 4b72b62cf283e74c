"""Finds steps that get slower as the run goes on."""

from statistics import mean

from envdoctor.diagnosis import trends
from envdoctor.diagnosis.detectors.training.common import at, judged_loops, ms, once_for_each_line, percent
from envdoctor.diagnosis.signs import Sign, Signs
from envdoctor.machine import Patient
from envdoctor.model.facts.run import Line, Loop, Span

SLOWER, MUCH_SLOWER, SHORTEST_DRIFT_S = 1.3, 2.0, 1.0
LARGER_SHARE, MOST_OF_THE_RISE = 0.15, 0.4


def _mean_step(span: Span) -> float:
    """Returns the mean step, without the time for which other programs had the processors."""
    return (span.seconds - span.starved) / max(1, span.steps)


def _typical_step(span: Span) -> float:
    return min(span.median, _mean_step(span))


def _rising_step_times(loop: Loop) -> list[float] | None:
    """Returns the time of a step in each part of the run, if it rises steadily."""
    # The median shows what every step suffers, and the mean what only every tenth does.
    for measure, lapses in ((_typical_step, 1), (_mean_step, 0)):
        times = trends.levels(loop, measure)
        if trends.steady(times, lapses) and times[-1] >= SLOWER * times[0] > 0:
            return times
    return None


def _stands_out(line: Line) -> bool:
    return line.late - line.early >= LARGER_SHARE


def _grown_line(loop: Loop, times: list[float]) -> Line | None:
    """Returns the line that accounts for most of the rise."""
    if not loop.well_sampled:
        return None
    # A thread that holds the interpreter makes some line of the main thread slower too, so it comes first.
    for line in loop.lines:
        if line.area == "background" and _stands_out(line):
            return line
    early, late = mean(times[:2]), mean(times[-2:])

    def rise(line: Line) -> float:
        return line.late * late - line.early * early

    grown = max((line for line in loop.lines if line.area != "background"), key=rise, default=None)
    return grown if grown and rise(grown) >= MOST_OF_THE_RISE * (late - early) else None


def _cause(loop: Loop, times: list[float]) -> Sign | None:
    """Returns what the steps slow down for, or None if the rise may be innocent."""
    collecting = trends.levels(loop, lambda span: span.collecting / max(1, span.steps), mean)
    if collecting[-1] - collecting[0] >= (times[-1] - times[0]) / 2:
        return at(loop.location, "collector", early=ms(collecting[0]), late=ms(collecting[-1]))
    line = _grown_line(loop, times)
    # On a machine that gets busier all lines slow down alike, and seldom by this much.
    if not (line and _stands_out(line)) and times[-1] < MUCH_SLOWER * times[0]:
        return None
    inputs_are_known = any(span.inputs for span in loop.spans)
    if not inputs_are_known and (line is None or line.area == "model"):
        return None
    if line is None:
        return at(loop.location, "everywhere")
    case = "thread" if line.area == "background" else "line"
    inside = f", in {line.called}," if line.called else ""
    return at(line.location or loop.location, case, early=percent(line.early), late=percent(line.late), inside=inside)


def _drift(loop: Loop) -> list[Sign]:
    if loop.seconds < SHORTEST_DRIFT_S or trends.work_grows(loop):
        return []
    times = _rising_step_times(loop)
    cause = _cause(loop, times) if times else None
    if not times or cause is None:
        return []
    lost = percent(1 - times[0] / mean(times))
    return [at(cause.location, "slower", early=ms(times[0]), late=ms(times[-1]), percent=lost), cause]


def step_drift(patient: Patient) -> Signs:
    return once_for_each_line(map(_drift, judged_loops(patient)))
