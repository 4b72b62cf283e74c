"""A run: the rows that describe it, where its time went, and its charts."""

from envdoctor.model.facts import Facts, Location
from envdoctor.model.facts.run import Load, Loop, Run, Span, Spot
from envdoctor.render import units
from envdoctor.render.document import Rows, Section, Series, Timeline

Row = tuple[str, str]

MARKED_BY = {"optimizer": "optimizer steps", "forward": "calls of the model", "batch": "batches"}
MOST_LOOPS, MOST_GPUS = 8, 4
FEWEST_POINTS = 4
SPOT_WIDTH, SHORTEST_CODE = 70, 24
UNWATCHED = (
    "no Python loaded the watcher, which comes in through PYTHONPATH. Let a wrapper add to that variable rather than "
    "replace it, and leave out python's -I, -E and -S. For a container or another host, run envdoctor there"
)


def _place(location: Location) -> str:
    return f"{location.path}:{location.line}"


def _ending(run: Run) -> str:
    if run.stopped_by == "duration":
        return "stopped by --duration"
    how = f"ended by {run.signal}" if run.signal else f"exit status {run.status}"
    return f"interrupted, {how}" if run.stopped_by else how


def _timed_parts(loop: Loop) -> str:
    """Gives the shares of the time that were timed directly, where they come to anything."""
    total = loop.seconds or 1
    waiting = min(100, round(100 * sum(source.seconds + source.starting for source in loop.sources) / total))
    transfers = min(100 - waiting, round(100 * loop.transfers / total))
    parts = []
    if waiting:
        parts.append(f"{waiting}% waiting for data")
    if transfers:
        parts.append(f"{transfers}% in copies to and from the GPU")
    return ", ".join(parts)


def _memory(loop: Loop) -> str:
    parts = []
    if host := max((span.host_mib or 0 for span in loop.spans), default=0):
        parts.append(f"{units.memory(host)} on the host")
    if gpu := max((span.gpu_mib or 0 for span in loop.spans), default=0):
        parts.append(f"{units.memory(gpu)} in tensors on the GPU between steps")
    return ", ".join(parts)


def _steps(loop: Loop) -> str:
    return f"{loop.steps:,} {MARKED_BY[loop.marked_by]}, typically {units.duration(loop.median)}"


def _loops(loops: list[Loop]) -> list[Row]:
    if len(loops) == 1:
        return [("Steps", _steps(loops[0])), ("Time", _timed_parts(loops[0])), ("Memory", _memory(loops[0]))]
    rows = []
    for number, loop in enumerate(loops[:MOST_LOOPS], 1):
        label = f"Process {number}" if loop.rank is None else f"Rank {loop.rank}"
        rows += [(label, _steps(loop)), ("", _timed_parts(loop))]
    if len(loops) > MOST_LOOPS:
        rows.append(("", f"and {len(loops) - MOST_LOOPS} more, which were judged too"))
    return rows


def _torch(facts: Facts, run: Run) -> str:
    """Says which PyTorch ran, and where, unless the GPUs have rows of their own."""
    text = f"{run.torch}, Python {facts.python.version}"
    if not run.loops or run.loads:
        return text
    gpus = list(dict.fromkeys(gpu for loop in run.loops for gpu in loop.gpus))
    if not gpus:
        return f"{text}, not on a CUDA GPU"
    return f"{text}, on {', '.join(gpus)}" if len(gpus) < 3 else f"{text}, on {len(gpus)} GPUs"


def _load(load: Load) -> Row:
    used = max((reading.memory_mib for reading in load.readings), default=0)
    text = f"{load.utilization:.0f}% utilised, with up to {units.memory(used)} in use"
    return load.name, f"{load.product}, {text}" if load.product else text


def overview(facts: Facts, run: Run) -> list[Row]:
    """Returns the rows that say what ran, and how."""
    rows = [("Ran", f"{run.program}, for {units.elapsed(run.seconds)}; {_ending(run)}")]
    if failure := run.failure:
        place = f" (at {_place(failure.location)})" if failure.location else ""
        rows.append(("Error", failure.error + place))
    if run.reached == "nothing":
        rows.append(("Watched", "nothing: " + UNWATCHED))
    if run.torch:
        rows.append(("PyTorch", _torch(facts, run)))
    rows += [_load(load) for load in run.loads[:MOST_LOOPS]]
    rows += _loops(run.loops)
    if run.faults:
        rows.append(("Watcher", f"some figures may be missing, after its own errors: {', '.join(run.faults)}"))
    return [(label, text) for label, text in rows if text]


def _spot(spot: Spot) -> Row:
    """Gives a line with as much of its code as fits a terminal."""
    share = f"{spot.share:.0%}"
    if spot.location is None:
        return share, spot.doing or "in a library"
    place = _place(spot.location)
    doing = f" ({spot.doing})" if spot.doing else ""
    code = (spot.location.text or "").strip()
    room = max(SHORTEST_CODE, SPOT_WIDTH - len(place) - len(doing))
    if len(code) > room:
        code = code[: room - 3] + "..."
    return share, f"{place} {code}".rstrip() + doing


def _where_the_time_goes(run: Run) -> list[Section]:
    if not run.loops or not run.loops[0].spots:
        return []
    loop = run.loops[0]
    whose = f" in rank {loop.rank}" if len(run.loops) > 1 and loop.rank is not None else ""
    title = f"Where the time in steps goes{whose}, by {loop.samples:,} samples"
    return [Section([Rows([_spot(spot) for spot in loop.spots])], title)]


def _step_times(spans: list[Span], start: float) -> Series:
    times = sorted(span.median for span in spans)
    # One slow step at the start would flatten all the rest.
    top = min(times[-1], 2 * times[len(times) * 9 // 10])
    return Series("Step time", [(span.end - start, span.median) for span in spans], top, units.duration)


def _changed_memory(label: str, levels: list[tuple[float, float | None]]) -> list[Series]:
    """Returns the series of one kind of memory, if it rose after the start."""
    points = [(moment, mib) for moment, mib in levels if mib is not None]
    if not points:
        return []
    top = max(mib for _, mib in points)
    _, early = points[len(points) // 10]
    return [Series(label, points, top, units.memory)] if top > 1.05 * early + 1 else []


def _is_worth_drawing(series: Series) -> bool:
    return len(series.points) >= FEWEST_POINTS and series.top > 0 and series.points[-1][0] > 0


def _charts(run: Run) -> list[Section]:
    """Charts the first loop, since ranks keep in step."""
    if not run.loops or not run.loops[0].spans:
        return []
    spans = run.loops[0].spans
    start = spans[0].end - spans[0].seconds
    found = [_step_times(spans, start)]
    for load in run.loads[:MOST_GPUS]:
        points = [(reading.end - start, reading.utilization) for reading in load.readings]
        found.append(Series(f"{load.name} busy", points, 100, "{:.0f}%".format))
    if run.evaluations:
        spans = spans + run.evaluations[0].spans
    found += _changed_memory("GPU memory", [(span.end - start, span.gpu_mib) for span in spans])
    found += _changed_memory("Host memory", [(span.end - start, span.host_mib) for span in spans])
    drawn = list(filter(_is_worth_drawing, found))
    return [Section([Timeline(drawn)])] if drawn else []


def sections(run: Run) -> list[Section]:
    """Returns what follows the findings."""
    return _where_the_time_goes(run) + _charts(run)
