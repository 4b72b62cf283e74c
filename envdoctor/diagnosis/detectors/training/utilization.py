"""Finds a GPU that swings between idle and busy."""

from statistics import mean

from envdoctor.diagnosis.detectors.training.common import at, judged_loops, line_name, percent
from envdoctor.diagnosis.signs import Signs
from envdoctor.machine import Patient
from envdoctor.model.facts.run import Line, Load, Loop

FEWEST_SWINGS, SWING_SHARE = 4, 0.2
# NVML's average smears each pause a little.
SMEAR = 1.25
NOTABLE_SHARE = 0.25


def _share_of(line: Line, loop: Loop) -> float:
    return line.seconds * loop.timed / loop.seconds


def _busiest_aside(loop: Loop) -> Line | None:
    """Returns the line outside the model that takes a notable part of the time."""
    lines = [line for line in loop.lines if line.location and line.area not in ("model", "background")]
    busiest = max(lines, key=lambda line: line.seconds, default=None)
    return busiest if busiest and loop.well_sampled and _share_of(busiest, loop) >= NOTABLE_SHARE else None


def _swings(load: Load, paused: float) -> dict[str, int] | None:
    """Returns the figures of a GPU that swings. `paused` is the share of the time for which it may be idle."""
    if not load.readings:
        return None
    idle = mean(reading.idle for reading in load.readings)
    busy = mean(reading.busy for reading in load.readings)
    swings = sum(reading.swings for reading in load.readings)
    if swings < FEWEST_SWINGS or min(idle - paused, busy) < SWING_SHARE:
        return None
    return {"swings": swings, "idle": percent(idle), "busy": percent(busy), "mean": round(load.utilization)}


def utilization_unstable(patient: Patient) -> Signs:
    run, loops = patient.facts.run, judged_loops(patient)
    if run is None or not loops:
        return
    # Validation and checkpoints may leave the GPU idle.
    paused = SMEAR * max(sum(span.paused for span in loop.spans) / loop.seconds for loop in loops)
    loop = loops[0]
    for load in run.loads:
        figures = _swings(load, paused)
        if figures is None:
            continue
        aside = _busiest_aside(loop)
        location = aside.location if aside else loop.location
        yield at(location, "swings", gpu=load.name, seconds=round(loop.seconds), **figures)
        if aside:
            yield at(location, "aside", percent=percent(_share_of(aside, loop)))
        for seen in patient.facts.observations:
            if (seen.rule, seen.case) == ("optimizer-before-move", "stateless"):
                yield at(location, "optimizer", line=line_name(seen.location))
        return
