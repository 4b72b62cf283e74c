"""What the steps of a run show: waiting for data, drift, swings, growth and a straggler."""

from collections.abc import Callable, Iterator
from operator import attrgetter
from statistics import mean, median
from typing import Any

from envdoctor.diagnosis import trends
from envdoctor.diagnosis.signs import Detector, Sign, Signs
from envdoctor.machine import Patient
from envdoctor.model.facts import Location
from envdoctor.model.facts.run import Line, Loop, Run, Source, Span

FEWEST_SAMPLES = 20
WAITING_SHARE, SHORTEST_WAIT_S, SHORTEST_TOTAL_S, SHORTEST_STARTS_S = 0.3, 0.004, 0.4, 10
WELL_USED_PERCENT = 80
SLOWER, MUCH_SLOWER, SHORTEST_DRIFT_S = 1.3, 2.0, 1.0
LARGER_SHARE = 0.15
FEWEST_SWINGS, SWING_SHARE = 4, 0.2
LEAST_GROWTH_MIB = {"Host": 20, "GPU": 4}
LEAST_GROWTH_MIB_A_STEP = 1 / 1024
MANY_RESULTS_MIB = 200
LATE_SHARE, SHORTEST_DELAY_S, MOSTLY = 0.2, 0.002, 0.8


def _loops(patient: Patient) -> list[Loop]:
    run = patient.facts.run
    return [loop for loop in run.loops if loop.enough] if run else []


def _at(location: Location | None, case: str, **values: Any) -> Sign:
    return Sign(case, values, None, location)


def _name(location: Location | None) -> str:
    return f"{location.path}:{location.line}" if location else "a library"


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:.{0 if seconds >= 0.00995 else 1 if seconds >= 0.000995 else 2}f}"


def _first_for_each_line(groups: Iterator[list[Sign]]) -> Signs:
    """Every rank has the same fault, and one's figures stand for all."""
    found: dict[Location | None, list[Sign]] = {}
    for signs in filter(None, groups):
        found.setdefault(signs[0].location, signs)
    return (sign for signs in found.values() for sign in signs)


def _waiting(loop: Loop, run: Run) -> list[Sign]:
    well_used = bool(run.loads) and all(load.utilization >= WELL_USED_PERCENT for load in run.loads)
    running = 1 - sum(span.starved for span in loop.spans) / loop.seconds

    def slow(source: Source) -> bool:
        # For a source that was only sampled, nothing but the GPU's utilisation says that the wait was hidden.
        credible = source.workers is not None or (loop.samples >= FEWEST_SAMPLES and not well_used)
        # In a toy loop, fetching a batch is a large share of next to nothing, and a busy machine stretches it.
        return credible and running * source.seconds >= SHORTEST_WAIT_S * source.batches

    sources = [source for source in loop.sources if slow(source)]
    waited = sum(source.seconds for source in sources)
    if waited >= max(SHORTEST_TOTAL_S, WAITING_SHARE * loop.seconds):
        source = max(sources, key=lambda each: each.seconds)
        figures = {"percent": min(100, round(100 * waited / loop.seconds)), "seconds": f"{waited:.1f}"}
        kind = "other" if source.workers is None else "workers" if source.workers else "no-workers"
        signs = [
            _at(source.location, "waiting", each=_ms(waited / loop.timed), **figures),
            _at(source.location, kind, workers=source.workers),
        ]
        return signs + [_at(source.location, "busiest", line=_name(each)) for each in [source.busiest] if each]
    for source in loop.sources:
        if source.workers and source.starting >= max(SHORTEST_STARTS_S, WAITING_SHARE * loop.seconds):
            percent = round(100 * source.starting / loop.seconds)
            return [_at(source.location, "restarts", percent=percent, seconds=f"{source.starting:.1f}")]
    return []


def input_bound(patient: Patient) -> Signs:
    if run := patient.facts.run:
        loops = _loops(patient)
        waiting = [(loop, signs) for loop in loops if (signs := _waiting(loop, run))]
        # Where only the rank that holds the others up waits, the question is what is wrong with that rank.
        late = _straggler(loops)
        if not (late and [loop for loop, _ in waiting] == [late[0]]):
            yield from _first_for_each_line(signs for _, signs in waiting)


def _grown_line(loop: Loop, series: list[float]) -> Line | None:
    """The line that accounts for most of the rise."""
    early, late = mean(series[:2]), mean(series[-2:])
    lines = loop.lines if loop.samples >= FEWEST_SAMPLES else []
    # A thread that holds the interpreter makes some line of the main thread slower too, and comes first.
    threads = [line for line in lines if line.area == "background" and line.late - line.early >= LARGER_SHARE]
    rises = [(line.late * late - line.early * early, at) for at, line in enumerate(lines) if line.area != "background"]
    rise, at = max(rises, default=(0, 0))
    return threads[0] if threads else lines[at] if rises and rise >= 0.4 * (late - early) else None


def _own(span: Span) -> float:
    """The mean step, without the time for which other programs had the processors."""
    return (span.seconds - span.starved) / max(1, span.steps)


def _drift(loop: Loop) -> list[Sign]:
    if loop.seconds < SHORTEST_DRIFT_S or trends.work_grows(loop):
        return []
    # The median shows what every step suffers; the mean, what only every tenth does.
    means = trends.levels(loop, _own)
    candidates = [(trends.levels(loop, lambda span: min(span.median, _own(span))), 1), (means, 0)]
    series = next(
        (each for each, lapses in candidates if trends.steady(each, lapses) and each[-1] >= SLOWER * each[0] > 0), None
    )
    if series is None:
        return []
    rise = series[-1] - series[0]
    collecting = trends.levels(loop, lambda span: span.collecting / max(1, span.steps), mean)
    by_collector = collecting[-1] - collecting[0] >= rise / 2
    line = None if by_collector else _grown_line(loop, series)
    # On a machine that gets busier all lines slow down alike, and seldom by this much.
    stands_out = by_collector or (line is not None and line.late - line.early >= LARGER_SHARE)
    if not stands_out and series[-1] < MUCH_SLOWER * series[0]:
        return []
    sized = any(span.inputs for span in loop.spans)
    if not sized and not by_collector and (line is None or line.area == "model"):
        return []  # for all that is known, the inputs grew
    location = line.location if line and line.location else loop.location
    percent = round(100 * (1 - series[0] / mean(series)))
    signs = [_at(location, "slower", early=_ms(series[0]), late=_ms(series[-1]), percent=percent)]
    if by_collector:
        signs.append(_at(location, "collector", early=_ms(collecting[0]), late=_ms(collecting[-1])))
    elif line:
        inside = f", in {line.called}," if line.called else ""
        case = "thread" if line.area == "background" else "line"
        signs.append(_at(location, case, early=round(100 * line.early), late=round(100 * line.late), inside=inside))
    else:
        signs.append(_at(location, "everywhere"))
    return signs


def step_drift(patient: Patient) -> Signs:
    yield from _first_for_each_line(map(_drift, _loops(patient)))


def _rise(loop: Loop, measure: Callable[[Span], float | None]) -> tuple[float, float, float] | None:
    """The first level, the rise and the rise for each step, if it is steady and still going on."""
    # The lowest of each part, so that what is freed at the end of an epoch does not count.
    if not trends.steady(trends.levels(loop, measure, min), 0):
        return None
    parts = [[(span.steps, mib) for span in part if (mib := measure(span)) is not None] for part in trends.parts(loop)]
    first, last = parts[0][0][1], parts[-1][-1][1]
    if len(parts[-1]) > 2 and last - parts[-1][0][1] < 0.02 * (last - first):  # a cache or a buffer that is now full
        return None
    return (
        first,
        last - first,
        (last - first) / max(1, sum(steps for part in parts for steps, _ in part) - parts[0][0][0]),
    )


def _growth(loop: Loop) -> list[Sign]:
    measures = {"GPU": attrgetter("gpu_mib"), "Host": attrgetter("host_mib")}
    for memory, measure in measures.items() if not trends.work_grows(loop) else ():
        first, rise, each_step = _rise(loop, measure) or (0, 0, 0)
        if rise < LEAST_GROWTH_MIB[memory] or each_step < LEAST_GROWTH_MIB_A_STEP:
            continue
        # A buffer that was allocated whole takes up memory only as it is filled, and a bounded one will stop.
        reserved = trends.levels(loop, attrgetter("reserved_mib")) if memory == "Host" else []
        if reserved and reserved[-1] - reserved[0] < rise / 4:
            continue
        hoards = [each for each in loop.hoards if each.graph or each.mib >= rise / 20]
        hoard = max(hoards, key=lambda each: (each.mib >= rise / 4, each.graph, each.mib), default=None)
        if hoard and hoard.bounded:
            continue
        location = hoard.location if hoard else loop.location
        rate = f"{each_step:.1f} MiB" if each_step >= 1 else f"{each_step * 1024:.0f} KiB"
        # Inference is there to make results, and keeping them on the host is the usual thing while they fit.
        results = memory == "Host" and loop.marked_by != "optimizer" and hoard and not hoard.graph
        case = "collects" if results and rise < MANY_RESULTS_MIB else "grows"
        signs = [_at(location, case, memory=memory, first=f"{first:,.0f}", last=f"{first + rise:,.0f}", rate=rate)]
        if hoard:
            return [*signs, _at(location, "graph" if hoard.graph else "kept", variable=hoard.variable)]
        return [*signs, _at(location, "unseen")]
    return []


def memory_growth(patient: Patient) -> Signs:
    yield from _first_for_each_line(map(_growth, _loops(patient)))


def _busiest_aside(loop: Loop) -> Line | None:
    lines = [line for line in loop.lines if line.location and line.area not in ("model", "background")]
    line = max(lines, key=lambda each: each.seconds, default=None)
    return line if line and loop.samples >= FEWEST_SAMPLES and line.seconds * loop.timed >= loop.seconds / 4 else None


def utilization_unstable(patient: Patient) -> Signs:
    run, loops = patient.facts.run, _loops(patient)
    if not run or not loops:
        return
    # Validation and checkpoints may leave the GPU idle, and NVML's average smears each such pause a little.
    paused = 1.25 * max(sum(span.paused for span in loop.spans) / loop.seconds for loop in loops)
    for load in filter(lambda each: each.readings, run.loads):
        idle, busy = mean(each.idle for each in load.readings), mean(each.busy for each in load.readings)
        swings = sum(each.swings for each in load.readings)
        if swings >= FEWEST_SWINGS and min(idle - paused, busy) >= SWING_SHARE:
            line = _busiest_aside(loops[0])
            location = line.location if line else loops[0].location
            shares = {"idle": round(100 * idle), "busy": round(100 * busy), "mean": round(load.utilization)}
            yield _at(location, "swings", gpu=load.index, swings=swings, seconds=round(loops[0].seconds), **shares)
            if line:
                yield _at(
                    location, "aside", percent=min(100, round(100 * line.seconds * loops[0].timed / loops[0].seconds))
                )
            for each in patient.facts.observations:
                if each.rule == "optimizer-before-move" and each.case == "stateless":
                    yield _at(location, "optimizer", line=_name(each.location))
            return


def _straggler(loops: list[Loop]) -> tuple[Loop, str, float] | None:
    ranks = [loop for loop in loops if loop.rank is not None]
    for loop in ranks:
        others = [each for each in ranks if each.rank != loop.rank]
        if not others:
            continue
        starved = [sum(span.starved for span in each.spans) / each.timed for each in (loop, *others)]
        excuse = max(0.0, starved[0] - median(starved[1:]))
        # Ranks that exchange gradients take equally long, and the slow one shows by arriving last.
        slower = loop.median - max(each.median for each in others)
        late = loop.lateness.seconds if loop.lateness and loop.lateness.last >= MOSTLY else 0.0
        for case, delay in (("slower", slower), ("late", min(late, loop.median))):
            if delay - excuse >= max(SHORTEST_DELAY_S, LATE_SHARE * loop.median):
                return loop, case, delay
    return None


def straggler(patient: Patient) -> Signs:
    loops = _loops(patient)
    if not (found := _straggler(loops)):
        return
    loop, case, delay = found

    def excess(line: Line) -> float:
        others = [each for each in loops if each is not loop]
        return line.seconds - median(
            sum(x.seconds for x in each.lines if x.location == line.location) for each in others
        )

    line = max((each for each in loop.lines if each.location and each.area != "background"), key=excess, default=None)
    line = line if line and excess(line) >= delay / 3 else None
    location = line.location if line else loop.location
    last = round(100 * loop.lateness.last) if loop.lateness else None
    yield _at(location, case, rank=loop.rank, delay=_ms(delay), percent=round(100 * delay / loop.median), last=last)
    if line:
        yield _at(location, "data" if line.area == "loader" else "line", rank=loop.rank, more=_ms(excess(line)))


DETECTORS: dict[str, Detector] = {
    "input-bound": input_bound,
    "straggler": straggler,
    "step-drift": step_drift,
    "memory-growth": memory_growth,
    "utilization-unstable": utilization_unstable,
}
