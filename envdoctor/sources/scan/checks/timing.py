"""The check for unsynced-timing: a clock is read before and after GPU work, and nothing waits for the work."""

import math
from bisect import bisect
from collections.abc import Iterator

from envdoctor.sources.scan.checks.mistake import Mistake
from envdoctor.sources.scan.checks.variables import is_on
from envdoctor.sources.scan.edits import timing as edits
from envdoctor.sources.scan.edits.patches import together
from envdoctor.sources.scan.model.events import Aim, Backward, Elapsed, Event, Move, Setting, Site, Trace, Wait, Work

MANY_STEPS = 1000


def _waits(event: Event) -> bool:
    if isinstance(event, Move):
        # An ordinary upload waits for the work that was queued before it.
        return event.blocking and event.source != event.target
    return isinstance(event, Wait)


def _timed_work(events: list[Event], end: Site) -> Work | None:
    """Finds the first work that is worth timing: heavy, or in a loop within the timed stretch."""
    for event in events:
        in_inner_loop = len(event.at.loops) > len(end.loops)
        if isinstance(event, Work) and (event.heavy or in_inner_loop) and event.at.goes_with(end):
            return event
    return None


def _is_awaited(work: Work, events: list[Event], end: Site) -> bool:
    """Tells whether anything waits for the work.

    With one wait in each round of a loop, the clock misses only the last round, which is no mistake worth a word.
    """
    inner_loops = set(work.at.loops[len(end.loops) :])
    for event in filter(_waits, events):
        if event.at.tick > work.at.tick or inner_loops.intersection(event.at.loops):
            return True
    return False


def _times_launches_on_purpose(trace: Trace, elapsed: Elapsed, next_event: Event) -> bool:
    """Tells whether the code goes on to wait for the GPU, and then times the whole as well."""
    if not isinstance(next_event, Aim):
        return False
    for other in trace.own(Elapsed):
        if other.start in (elapsed.start, elapsed.end) and other.end.tick > next_event.at.tick:
            return True
    return False


def _is_busy(earlier_events: list[Event]) -> bool:
    """Tells whether heavy work may still be running after these events."""
    for event in reversed(earlier_events):
        if _waits(event):
            return False
        if isinstance(event, Work) and event.heavy:
            return True
    return False


def _is_long(trace: Trace, elapsed: Elapsed, work: Work) -> bool:
    """Tells whether many training steps are timed. The queue of launches is short, so few of them are missed."""
    inner_loops = [loop for loop in work.at.loops[len(elapsed.end.loops) :] if not loop.unrolled]
    steps = math.prod(loop.rounds or MANY_STEPS for loop in inner_loops)
    return steps >= MANY_STEPS and bool(trace.between(Backward, elapsed.start, elapsed.end))


def _launches_block(trace: Trace) -> bool:
    return any(setting.variable == "CUDA_LAUNCH_BLOCKING" and is_on(setting) for setting in trace.all(Setting))


def unsynced_timing(trace: Trace) -> Iterator[Mistake]:
    """Finds the differences of two clock readings that measure only the launches of kernels."""
    if not trace.own(Elapsed) or _launches_block(trace):
        return
    events: list[Event] = [event for event in trace.events if isinstance(event, Work | Wait | Move | Aim)]
    ticks = [event.at.tick for event in events]
    for elapsed in trace.own(Elapsed):
        start, end = elapsed.start, elapsed.end
        if start.loops != end.loops:
            continue  # a running total or a deadline
        first, last = bisect(ticks, start.tick), bisect(ticks, end.tick)
        timed = events[first:last]
        work = _timed_work(timed, end)
        if work is None or _is_awaited(work, timed, end):
            continue
        if last < len(events) and _times_launches_on_purpose(trace, elapsed, events[last]):
            continue
        patches = edits.wait_before(trace, end, work)
        if _is_busy(events[:first]) and start.node is not end.node:
            patches = together(edits.wait_before(trace, start, work), patches) or patches
        case = "long" if _is_long(trace, elapsed, work) else "no-wait"
        yield Mistake("unsynced-timing", case, end.frame, places={"start": start.frame}, patches=patches)
