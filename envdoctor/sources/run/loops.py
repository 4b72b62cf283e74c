"""Turns the records of processes into their loops: which are ranks, and how their steps went."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import mean, median, median_low

from msgspec.structs import replace

from envdoctor.model.facts.run import FEWEST_SAMPLES, Hoard, Lateness, Loop, Source, Span
from envdoctor.sources.run import costs, samples
from envdoctor.sources.run.code import Code
from envdoctor.sources.run.records import Grown, Kind, Place, Process, Window

FEWEST_SPANS, MOST_SPANS, MOST_SPANS_OF_A_RUN = 12, 60, 600
MOST_LOOPS, MOST_SOURCES, MOST_HOARDS = 64, 4, 4
FEWEST_ARRIVALS = 10
WARM_UP_S = 30
MIB = 1 << 20
KINDS: tuple[Kind, ...] = ("optimizer", "forward", "batch")


def windows(process: Process) -> list[Window]:
    """Returns the windows of the most telling kind of step.

    A kind that took only a moment is passed over, such as a linear probe after hours of inference.
    """
    shortest = process.seconds / 10 if process.seconds > WARM_UP_S else 0
    for kind in KINDS:
        found = [window for window in process.windows if window.kind == kind]
        if found and sum(window.seconds for window in found) >= shortest:
            return found
    return []


def _stepping_ancestor(process: Process, by_pid: dict[int, Process]) -> Process | None:
    child = process
    # A process id can be used again, so a parent must also be older.
    while (parent := by_pid.get(child.parent)) and parent.started < child.started:
        if windows(parent):
            return parent
        child = parent
    return None


def stepping(processes: list[Process]) -> list[Process]:
    """Returns the processes that made steps, by rank.

    The helpers that such a process has started are left out. They inherit its RANK, and may run a model too.
    """
    by_pid = {process.pid: process for process in processes}
    found = []
    for process in filter(windows, processes):
        ancestor = _stepping_ancestor(process, by_pid)
        if ancestor and not process.joined:
            if windows(process)[0].kind != "optimizer" and ancestor.seconds > process.seconds / 10:
                continue
            process.rank = None
        found.append(process)
    longest = sorted(found, key=lambda process: -process.seconds)[:MOST_LOOPS]
    return sorted(longest, key=lambda process: (process.rank is None, process.rank or 0))


def _middle(values: Sequence[int | None]) -> int | None:
    known = [value for value in values if value is not None]
    return median_low(known) if known else None


def _last_mib(values: Sequence[int | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(known[-1] / MIB, 2) if known else None


def _spent(group: list[Window], purpose: str) -> float:
    return round(sum(window.spent.get(purpose, 0.0) for window in group), 6)


def _span(group: list[Window], began: float) -> Span:
    return Span(
        end=round(group[-1].end - began, 3),
        steps=sum(window.steps for window in group),
        seconds=round(sum(window.seconds for window in group), 6),
        median=round(median(window.median for window in group), 7),
        paused=_spent(group, "paused"),
        starved=_spent(group, "starved"),
        collecting=_spent(group, "collecting"),
        host_mib=_last_mib([window.host for window in group]),
        reserved_mib=_last_mib([window.reserved for window in group]),
        gpu_mib=_last_mib([window.gpu for window in group]),
        inputs=_middle([window.inputs for window in group]),
        parameters=_middle([window.parameters for window in group]),
        trained=_middle([window.trained for window in group]),
    )


def _spans(own: list[Window], loop_count: int, began: float) -> list[Span]:
    """Merges windows into spans of about equal numbers of steps. With many loops, each gets fewer."""
    count = max(FEWEST_SPANS, min(MOST_SPANS, MOST_SPANS_OF_A_RUN // loop_count))
    groups: dict[int, list[Window]] = defaultdict(list)
    for window in own:
        steps_before = window.count - window.steps - 1
        groups[steps_before * count // (own[-1].count - 1)].append(window)
    return [_span(group, began) for group in groups.values()]


def _loaders(process: Process, own: list[Window], stacks: list[samples.Stack], code: Code) -> Iterator[Source]:
    for loader in process.loaders:
        waiting = _spent(own, f"waiting {loader.number}")
        starting = _spent(own, f"starting {loader.number}")
        if not waiting and not starting:
            continue
        # Under a framework the user's line is only `trainer.fit()`, and the one to change is where the loader is made.
        place = loader.place
        if not (place and code.file(place[0]).takes_next(place[1])):
            place = loader.made or place
        busiest = code.locate(samples.busiest_inside(stacks, loader.place))
        yield Source(code.locate(place), waiting, loader.batches, loader.workers, starting, busiest)


def _growing_line(grown: Grown, paths: list[str], step: list[Place], code: Code) -> Place | None:
    """Returns the line that adds to a variable, and if there are several, the one in the loop that holds the step."""
    candidates = []
    for path in dict.fromkeys([grown.path, *paths]):
        file = code.file(path)
        for line in file.additions(grown.name):
            # A tensor with a graph is only carried from step to step if nothing in the loop starts it afresh.
            if not grown.bytes and file.restarts(grown.name, line):
                continue
            if any(place[0] == path and file.loop(line) in file.around(place[1]) for place in step):
                return path, line
            candidates.append((path, line))
    return candidates[0] if candidates else None


def _hoards(process: Process, step: list[Place], code: Code) -> list[Hoard]:
    paths = [path for path, _ in step]
    for stack in process.profile.stacks:
        paths += [path for path, _ in stack.lines]
    found = []
    for grown in sorted(process.hoards, key=lambda grown: -grown.bytes):
        if location := code.locate(_growing_line(grown, paths, step, code)):
            found.append(Hoard(grown.name, location, round(grown.bytes / MIB, 2), grown.graph, grown.bounded))
    return found[:MOST_HOARDS]


def _arrivals(process: Process) -> dict[tuple[int, str], float]:
    """Returns when a process reached each kind of collective, in the steps at which every rank notes that."""
    found = {}
    for window in windows(process):
        for step, marks in window.arrivals:
            for point, moment in marks.items():
                found[step, point] = moment
    return found


def _lateness(process: Process, everyone: list[Process]) -> Lateness | None:
    others = [_arrivals(other) for other in everyone if other.joined and other.rank != process.rank]
    if not process.joined or not others:
        return None
    delays: dict[str, list[float]] = defaultdict(list)
    for (step, point), moment in _arrivals(process).items():
        if all((step, point) in other for other in others):
            delays[point].append(moment - max(other[step, point] for other in others))
    worst = max((series for series in delays.values() if len(series) >= FEWEST_ARRIVALS), key=median, default=None)
    if worst is None:
        return None
    return Lateness(round(median(worst), 6), round(mean(delay > 0 for delay in worst), 2))


def _outline(process: Process, own: list[Window], step: list[Place], spans: list[Span], code: Code) -> Loop:
    """Returns what a process's loop and its evaluation both have."""
    return Loop(
        marked_by=own[0].kind,
        steps=own[-1].count,
        spans=spans,
        rank=process.rank,
        location=code.locate(step[0] if step else None),
        gpus=[f"cuda:{device.ordinal} ({device.name})" for device in process.devices if device.allocations],
        hoards=_hoards(process, step, code),
    )


def loop(process: Process, everyone: list[Process], began: float, code: Code) -> Loop:
    """Returns the loop of a process. `everyone` holds all the processes that made steps."""
    own = windows(process)
    steps = own[-1].count
    step = process.step_stacks.get(own[0].kind, [])
    # The samples are of the last kind of step.
    stacks = samples.stacks(process, steps) if process.windows[-1].kind == own[0].kind else []
    sample_count = process.profile.samples if stacks else 0
    sources = [
        *_loaders(process, own, stacks, code),
        *samples.OtherSources(stacks, process, step, code).over(steps - 1),
    ]
    found = replace(
        _outline(process, own, step, _spans(own, len(everyone), began), code),
        transfers=round(process.share_of_steps(_spent(own, "transfers")) * sum(window.seconds for window in own), 6),
        sources=sorted(sources, key=lambda source: -source.seconds - source.starting)[:MOST_SOURCES],
        samples=sample_count,
        lines=samples.lines(stacks, code),
        lateness=_lateness(process, everyone),
        network=costs.network(process, steps, code),
        syncs=costs.of_tallies(process.syncs, process, code),
        emptied=costs.of_tallies(process.emptied, process, code),
        pageable=costs.of_pageable_uploads(process, code),
    )
    if sample_count < FEWEST_SAMPLES:
        return found
    return replace(found, in_model=samples.in_model(stacks), spots=samples.spots(stacks, process, code))


def evaluation(process: Process, loop_count: int, began: float, code: Code) -> Loop:
    """Returns the calls of a model that came after the last optimizer step of a process that has such calls."""
    own = process.evaluation
    return _outline(process, own, process.step_stacks.get("evaluation", []), _spans(own, loop_count, began), code)
