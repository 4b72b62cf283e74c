"""Finds steps that wait for their data."""

from envdoctor.diagnosis.detectors.training.common import at, judged_loops, line_name, ms, once_for_each_line, percent
from envdoctor.diagnosis.detectors.training.stragglers import slowest_rank
from envdoctor.diagnosis.signs import Sign, Signs
from envdoctor.machine import Patient
from envdoctor.model.facts.run import Loop, Run, Source

WAITING_SHARE, SHORTEST_WAIT_S, SHORTEST_TOTAL_S, SHORTEST_STARTS_S = 0.3, 0.004, 0.4, 10
WELL_USED_PERCENT = 80


def _is_slow(source: Source, loop: Loop, run: Run) -> bool:
    if source.workers is None:
        # For a source that was only sampled, nothing but the GPU's utilisation says that the wait was hidden.
        hidden = run.loads and all(load.utilization >= WELL_USED_PERCENT for load in run.loads)
        if hidden or not loop.well_sampled:
            return False
    # In a toy loop, fetching a batch is a large share of next to nothing, and a busy machine stretches it.
    running = 1 - loop.starved / loop.seconds
    return running * source.seconds >= SHORTEST_WAIT_S * source.batches


def _waiting(loop: Loop, run: Run) -> list[Sign]:
    slow = [source for source in loop.sources if _is_slow(source, loop, run)]
    waited = sum(source.seconds for source in slow)
    if waited < max(SHORTEST_TOTAL_S, WAITING_SHARE * loop.seconds):
        return []
    source = max(slow, key=lambda source: source.seconds)
    line = source.location
    share = percent(waited / loop.seconds)
    signs = [at(line, "waiting", percent=share, per_step=ms(waited / loop.timed), seconds=f"{waited:.1f}")]
    if source.workers is None:
        signs.append(at(line, "other"))
    elif source.workers:
        signs.append(at(line, "workers", workers=source.workers))
    else:
        signs.append(at(line, "no-workers"))
    if source.busiest:
        signs.append(at(line, "busiest", line=line_name(source.busiest)))
    return signs


def _restarting(loop: Loop) -> list[Sign]:
    for source in loop.sources:
        if source.workers and source.starting >= max(SHORTEST_STARTS_S, WAITING_SHARE * loop.seconds):
            share = percent(source.starting / loop.seconds)
            return [at(source.location, "restarts", percent=share, seconds=f"{source.starting:.1f}")]
    return []


def input_bound(patient: Patient) -> Signs:
    run, loops = patient.facts.run, judged_loops(patient)
    if run is None:
        return
    waiting_loops, groups = [], []
    for loop in loops:
        if signs := _waiting(loop, run) or _restarting(loop):
            waiting_loops.append(loop)
            groups.append(signs)
    # Where only the rank that holds the others up waits, the question is what is wrong with that rank.
    slowest = slowest_rank(loops)
    if slowest is None or waiting_loops != [slowest.loop]:
        yield from once_for_each_line(groups)
