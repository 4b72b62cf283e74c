"""A run: the rows that describe it, and its charts."""

from collections.abc import Iterator

from envdoctor.model.facts import Facts
from envdoctor.model.facts.run import Loop, Run
from envdoctor.render import units
from envdoctor.render.document import Section, Series, Timeline

MARKED_BY = {"optimizer": "optimizer steps", "forward": "calls of the model", "batch": "batches"}
MOST_LOOPS, MOST_GPUS = 8, 4
FEWEST_POINTS = 4
UNWATCHED = (
    "no Python loaded the watcher, which comes in through PYTHONPATH. Let a wrapper add to that variable rather than "
    "replace it, and leave out python's -I, -E and -S. For a container or another host, run envdoctor there"
)


def _ending(run: Run) -> str:
    how = f"ended by {run.signal}" if run.signal else f"exit status {run.status}"
    return {"duration": "stopped by --duration", "signal": f"interrupted, {how}"}.get(run.stopped_by or "", how)


def _split(loop: Loop) -> str:
    total = loop.seconds or 1
    waiting = min(100, round(100 * sum(each.seconds + each.starting for each in loop.sources) / total))
    transfers = min(100 - waiting, round(100 * loop.transfers / total))
    return f"{waiting}% waiting for data, {transfers}% transfers, {100 - waiting - transfers}% the rest"


def _memory(loop: Loop) -> str:
    peaks = {
        "on the host": max((span.host_mib or 0 for span in loop.spans), default=0),
        "in tensors on the GPU between steps": max((span.gpu_mib or 0 for span in loop.spans), default=0),
    }
    return ", ".join(f"{units.memory(peak)} {where}" for where, peak in peaks.items() if peak)


def _steps(loop: Loop) -> str:
    return f"{loop.steps:,} {MARKED_BY[loop.marked_by]}, typically {units.duration(loop.median)}"


def _loops(loops: list[Loop]) -> Iterator[tuple[str, str]]:
    if len(loops) == 1:
        yield "Steps", _steps(loops[0])
        yield "Time", _split(loops[0])
        yield "Memory", _memory(loops[0])
        return
    for number, loop in enumerate(loops[:MOST_LOOPS], 1):
        yield f"Process {number}" if loop.rank is None else f"Rank {loop.rank}", _steps(loop)
        yield "", _split(loop)
    if len(loops) > MOST_LOOPS:
        yield "", f"and {len(loops) - MOST_LOOPS} more, which were judged too"


def overview(facts: Facts, run: Run) -> list[tuple[str, str]]:
    rows = [("Ran", f"{run.program}, for {units.elapsed(run.seconds)}; {_ending(run)}")]
    if failure := run.failure:
        place = f" (at {failure.location.path}:{failure.location.line})" if failure.location else ""
        rows.append(("Error", failure.error + place))
    if run.reached == "nothing":
        rows.append(("Watched", "nothing: " + UNWATCHED))
    if run.torch:
        gpus = list(dict.fromkeys(gpu for loop in run.loops for gpu in loop.gpus))
        where = ", on " + (", ".join(gpus) if len(gpus) < 3 else f"{len(gpus)} GPUs") if gpus else ", not on a CUDA GPU"
        rows.append(("PyTorch", f"{run.torch}, Python {facts.python.version}{where if run.loops else ''}"))
    rows += _loops(run.loops)
    for load in run.loads[:MOST_LOOPS]:
        used = max((each.memory_mib for each in load.readings), default=0)
        rows.append((f"GPU {load.index}", f"{load.utilization:.0f}% utilised, with up to {units.memory(used)} in use"))
    if run.faults:
        rows.append(("Watcher", f"some figures may be missing, after its own errors: {', '.join(run.faults)}"))
    return [(label, text) for label, text in rows if text]


def _series(run: Run) -> list[Series]:
    """Of the first loop, since ranks keep in step. Memory is there only if it changed."""
    if not run.loops or not run.loops[0].spans:
        return []
    spans = run.loops[0].spans
    start = spans[0].end - spans[0].seconds
    times = [(span.end - start, span.median) for span in spans]
    # One slow step at the start would flatten all the rest.
    usual = sorted(value for _, value in times)[len(times) * 9 // 10]
    found = [Series("Step time", times, min(max(value for _, value in times), 2 * usual), units.duration)]
    for load in run.loads[:MOST_GPUS]:
        points = [(each.end - start, each.utilization) for each in load.readings]
        found.append(Series(f"GPU {load.index} busy", points, 100, "{:.0f}%".format))
    for label, field in (("GPU memory", "gpu_mib"), ("Host memory", "host_mib")):
        points = [(span.end - start, mib) for span in spans if (mib := getattr(span, field)) is not None]
        if points and (top := max(mib for _, mib in points)) > 1.05 * points[len(points) // 10][1] + 1:
            found.append(Series(label, points, top, units.memory))
    return [each for each in found if len(each.points) >= FEWEST_POINTS and each.top > 0 and each.points[-1][0] > 0]


def sections(run: Run) -> list[Section]:
    """Returns what follows the findings."""
    series = _series(run)
    return [Section([Timeline(series)])] if series else []
