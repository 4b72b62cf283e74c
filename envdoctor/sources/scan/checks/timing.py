"""unsynced-timing"""

import ast
import math
from bisect import bisect

from envdoctor.sources.scan import edits
from envdoctor.sources.scan.checks.base import Mistake, Mistakes, Names, falls_back
from envdoctor.sources.scan.checks.variables import is_on
from envdoctor.sources.scan.model.events import Aim, Backward, Elapsed, Event, Move, Setting, Site, Trace, Wait, Work
from envdoctor.sources.scan.model.values import Device
from envdoctor.sources.scan.source import Source

MANY_STEPS = 1000


def _waits(event: Event) -> bool:
    """An ordinary upload waits for the work that was queued before it."""
    return isinstance(event, Wait) or (isinstance(event, Move) and event.blocking and event.source != event.target)


def _unawaited(elapsed: Elapsed, between: list[Event]) -> Work | None:
    """The work that is timed, if nothing waits for any of it.

    With one wait in each round of a loop, the clock misses only the last round, which is no mistake worth a word.
    """
    outside = len(elapsed.end.loops)
    works = [each for each in between if isinstance(each, Work) and each.at.goes_with(elapsed.end)]
    work = next((each for each in works if each.heavy or len(each.at.loops) > outside), None)
    if work is None:
        return None
    loops = set(work.at.loops[outside:])
    waits = (each.at for each in between if _waits(each))
    return None if any(at.tick > work.at.tick or loops.intersection(at.loops) for at in waits) else work


def _wait_before(trace: Trace, source: Source, at: Site, device: Device) -> list[edits.Patch]:
    names = Names(trace, at.frames[-1], at.tick)
    synchronize, available = (names.library(f"torch.cuda.{name}") for name in ("synchronize", "is_available"))
    name = names.device(device)
    argument = name or ("" if device.index == 0 else names.device_or_literal(device))
    if not synchronize or not available or argument is None:
        return []
    if isinstance(at.node, ast.Call) and at.node.args:  # timeit, which is given a function
        timed = at.node.args[0]
        body = source.code(timed.body) if isinstance(timed, ast.Lambda) else f"{source.code(timed)}()"
        wait = f"{available}() and " * falls_back(source) + f"{synchronize}({argument})"
        return edits.replace(source, timed, f"lambda: ({body}, {wait})")
    lines = [f"{synchronize}({argument})"]
    if falls_back(source):
        value = names.values.get(name or "")
        test = f'{name}.type == "cuda"' if isinstance(value, Device) and not value.text else f"{available}()"
        lines = [f"if {test}:", f"    {lines[0]}"]
    return edits.insert_before(source, at.statement, lines)


def unsynced_timing(trace: Trace, source: Source) -> Mistakes:
    readings = list(trace.own(Elapsed))
    if not readings or any(each.variable == "CUDA_LAUNCH_BLOCKING" and is_on(each) for each in trace.all(Setting)):
        return
    events: list[Event] = [each for each in trace.events if isinstance(each, Work | Wait | Move | Aim)]
    ticks = [each.at.tick for each in events]
    for elapsed in readings:
        start, end = elapsed.start, elapsed.end
        if start.loops != end.loops:
            continue  # a running total or a deadline
        first, last = bisect(ticks, start.tick), bisect(ticks, end.tick)
        if not (work := _unawaited(elapsed, events[first:last])):
            continue
        waits_next = last < len(events) and isinstance(events[last], Aim)
        if waits_next and any(each.start in (start, end) and each.end.tick > ticks[last] for each in readings):
            continue  # the launches are timed on purpose, and then the whole
        patches = _wait_before(trace, source, end, work.device)
        earlier = next(
            (each for each in reversed(events[:first]) if _waits(each) or getattr(each, "heavy", False)), None
        )
        if isinstance(earlier, Work) and start.node is not end.node:
            patches = edits.together(_wait_before(trace, source, start, work.device), patches) or patches
        # The queue of launches is short, so of a long stretch only a small part is missed.
        rounds = [loop.rounds for loop in work.at.loops[len(end.loops) :] if not loop.unrolled]
        trains = any(start.tick < each.at.tick < end.tick for each in trace.all(Backward))
        case = "long" if trains and math.prod(each or MANY_STEPS for each in rounds) >= MANY_STEPS else "no-wait"
        yield Mistake("unsynced-timing", case, end.frames[-1], {"start": source.place(start.node)}, patches)
