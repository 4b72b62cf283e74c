"""From the records of processes to their loops: which are ranks, and how their steps went."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import mean, median, median_low

from envdoctor.model.facts.run import Hoard, Lateness, Loop, Source, Span
from envdoctor.sources.run import samples
from envdoctor.sources.run.records import Kind, Place, Process, Window
from envdoctor.sources.run.source import Sources

MOST_SPANS, MOST_SPANS_OF_A_RUN = 60, 600
MOST_LOOPS = 64
FEWEST_ARRIVALS = 10
WARM_UP_S = 30
MIB = 1 << 20
KINDS: tuple[Kind, ...] = ("optimizer", "forward", "batch")


def windows(process: Process) -> list[Window]:
    """Of the most telling kind of step, unless that took only a moment: a linear probe after hours of inference."""
    by_kind = [found for kind in KINDS if (found := [each for each in process.windows if each.kind == kind])]
    shortest = process.seconds / 10 if process.seconds > WARM_UP_S else 0
    return next((found for found in by_kind if sum(each.seconds for each in found) >= shortest), [])


def stepping(processes: list[Process]) -> list[Process]:
    """Without the helpers that a stepping process has started, which inherit its RANK and may run a model too."""
    by_pid, found = {each.pid: each for each in processes}, []
    for process in filter(windows, processes):
        elder = by_pid.get(process.parent)
        while elder and not windows(elder) and elder.started < process.started:
            older = by_pid.get(elder.parent)
            elder = older if older and older.started < elder.started else None
        if elder and windows(elder) and not process.joined:
            if windows(process)[0].kind != "optimizer" and elder.seconds > process.seconds / 10:
                continue
            process.rank = None
        found.append(process)
    longest = sorted(found, key=lambda each: -each.seconds)[:MOST_LOOPS]
    return sorted(longest, key=lambda each: (each.rank is None, each.rank or 0))


def _middle(values: Sequence[int | None]) -> int | None:
    known = [each for each in values if each is not None]
    return median_low(known) if known else None


def _last_mib(values: Sequence[int | None]) -> float | None:
    return next((round(each / MIB, 2) for each in reversed(values) if each is not None), None)


def _span(group: list[Window], began: float) -> Span:
    def spent(purpose: str) -> float:
        return round(sum(each.spent.get(purpose, 0.0) for each in group), 6)

    steps = sum(each.steps for each in group)
    return Span(
        end=round(group[-1].end - began, 3),
        steps=steps,
        seconds=round(sum(each.seconds for each in group), 6),
        median=round(median(each.median for each in group), 7),
        paused=spent("paused"),
        starved=spent("starved"),
        collecting=spent("collecting"),
        host_mib=_last_mib([each.host for each in group]),
        reserved_mib=_last_mib([each.reserved for each in group]),
        gpu_mib=_last_mib([each.gpu for each in group]),
        inputs=_middle([each.inputs for each in group]),
        parameters=_middle([each.parameters for each in group]),
        trained=_middle([each.trained for each in group]),
    )


def _sources(process: Process, own: list[Window], stacks: list[samples.Stack], sources: Sources) -> Iterator[Source]:
    for loader in process.loaders:
        waiting, starting = (
            round(sum(each.spent.get(f"{purpose} {loader.number}", 0.0) for each in own), 6)
            for purpose in ("waiting", "starting")
        )
        # Under a framework the user's line is only `trainer.fit()`, and the one to change is where the loader is made.
        direct = loader.place and sources.file(loader.place[0]).takes_next(loader.place[1])
        location = sources.locate(loader.place if direct else loader.made or loader.place)
        if waiting or starting:
            busiest = sources.locate(samples.busiest_inside(stacks, loader.place))
            yield Source(location, waiting, loader.batches, loader.workers, starting, busiest)


def _hoards(process: Process, step: list[Place], sources: Sources) -> Iterator[Hoard]:
    seen = [place for stack in process.profile.stacks for place in stack[0]]
    for grown in sorted(process.hoards, key=lambda each: -each.bytes):
        paths = dict.fromkeys([grown.path, *(path for path, _ in (*step, *seen))])
        places = [(path, line) for path in paths for line in sources.file(path).additions(grown.name)]
        # A tensor with a graph is only carried from step to step if nothing in the loop starts it afresh.
        places = [each for each in places if grown.bytes or not sources.file(each[0]).restarts(grown.name, each[1])]

        def beside_the_step(place: Place) -> bool:
            file = sources.file(place[0])
            return any(path == place[0] and file.loop(place[1]) in file.around(line) for path, line in step)

        if location := sources.locate(next(filter(beside_the_step, places), None) or next(iter(places), None)):
            yield Hoard(grown.name, location, round(grown.bytes / MIB, 2), grown.graph, grown.bounded)


def _arrivals(process: Process) -> dict[tuple[int, str], float]:
    """When it reached each kind of collective, in the steps at which every rank notes that."""
    steps = (step for window in windows(process) for step in window.arrivals)
    return {(count, mark): at for count, marks in steps for mark, at in marks.items()}


def lateness(process: Process, ranks: list[Process]) -> Lateness | None:
    others = [_arrivals(rank) for rank in ranks if rank.rank != process.rank]
    delays: dict[str, list[float]] = defaultdict(list)
    for key, at in _arrivals(process).items():
        if others and all(key in each for each in others):
            delays[key[1]].append(at - max(each[key] for each in others))
    worst = max((each for each in delays.values() if len(each) >= FEWEST_ARRIVALS), key=median, default=None)
    return Lateness(round(median(worst), 6), round(mean(each > 0 for each in worst), 2)) if worst else None


def loop(process: Process, others: list[Process], began: float, sources: Sources) -> Loop:
    own = windows(process)
    steps, kind = own[-1].count, own[0].kind
    count = max(12, min(MOST_SPANS, MOST_SPANS_OF_A_RUN // len(others)))
    groups = groupby(own, lambda each: (each.count - each.steps - 1) * count // (steps - 1))
    step = process.step_stacks.get(kind, [])
    # The samples are of the last kind of step.
    stacks = samples.stacks(process, steps) if process.windows[-1].kind == kind else []
    found = [
        *_sources(process, own, stacks, sources),
        *samples.other_sources(stacks, process, step, steps - 1, sources),
    ]
    return Loop(
        marked_by=kind,
        steps=steps,
        spans=[_span(list(group), began) for _, group in groups],
        rank=process.rank,
        location=sources.locate(step[0] if step else None),
        gpus=[f"cuda:{each.ordinal} ({each.name})" for each in process.devices if each.allocations],
        transfers=round(sum(each.spent.get("transfers", 0.0) for each in own), 6),
        sources=sorted(found, key=lambda each: -each.seconds - each.starting)[:4],
        samples=process.profile.samples if stacks else 0,
        lines=samples.lines(stacks, sources),
        hoards=list(_hoards(process, step, sources))[:4],
        lateness=lateness(process, [each for each in others if each.joined]) if process.joined else None,
    )
