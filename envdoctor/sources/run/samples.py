"""Reads the sampled stacks: which lines the time went to, and which of them made batches."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.model.facts.run import Line, Source
from envdoctor.sources.run.records import Area, Place, Process
from envdoctor.sources.run.source import Sources, names

MOST_LINES = 10
SMALLEST_SHARE = 0.03


class Stack(NamedTuple):
    """`lines` are the user's, from the inside out. The times are for each step."""

    lines: list[Place]
    called: str
    area: Area
    seconds: float
    early: float
    late: float


def stacks(process: Process, steps: int) -> list[Stack]:
    profile = process.profile
    eras = [dict(era) for era in profile.eras[: (steps - 1) // profile.size + 1]]
    # An era has the steps that began in it, and the very first step was over before the sampling began.
    counts = [min(steps, (at + 1) * profile.size) - max(1, at * profile.size) for at in range(len(eras))]
    third = max(1, len(eras) // 3)

    def each_step(number: int, part: slice) -> float:
        return sum(era.get(number, 0.0) for era in eras[part]) / max(1, sum(counts[part]))

    parts = slice(None), slice(1, third + 1), slice(-third, None)
    return [Stack(*stack, *(each_step(at, part) for part in parts)) for at, stack in enumerate(profile.stacks)]


def _sums(found: list[Stack]) -> tuple[float, float, float]:
    return sum(each.seconds for each in found), sum(each.early for each in found), sum(each.late for each in found)


def lines(found: list[Stack], sources: Sources) -> list[Line]:
    groups: dict[tuple[Place | str, bool], list[Stack]] = defaultdict(list)
    for stack in found:
        groups[stack.lines[0] if stack.lines else stack.called, stack.area == "background"].append(stack)
    whole = _sums([stack for stack in found if stack.area != "background"])
    result = []
    for members in groups.values():
        main = max(members, key=lambda stack: stack.seconds)
        own = _sums(members)
        share, early, late = (
            round(min(1, part / total), 2) if total else 0 for part, total in zip(own, whole, strict=True)
        )
        if max(share, late) > SMALLEST_SHARE:
            location = sources.locate(main.lines[0] if main.lines else None)
            result.append(Line(location, round(own[0], 7), early, late, main.called or None, main.area or None))
    return sorted(result, key=lambda line: -line.seconds)[:MOST_LINES]


def busiest_inside(found: list[Stack], loop: Place | None) -> Place | None:
    """The user's line that most time went to while `loop` was asking for a batch."""
    seconds: dict[Place, float] = defaultdict(float)
    for stack in found:
        if loop in stack.lines[1:] and stack.area == "loader":
            seconds[stack.lines[0]] += stack.seconds
    return max(seconds, key=seconds.__getitem__, default=None)


def _feeds_the_gpu(place: Place, inner: list[Place], uploads: list[Place], sources: Sources) -> bool:
    """Whether the line calls a function that makes a batch: one that uploads it, or whose result is then uploaded."""
    file = sources.file(place[0])
    made = file.assigned(place[1])
    for path, line in uploads:
        other = sources.file(path)
        statement, function = other.statement(line), other.function(line)
        beside = other is file and function is file.function(place[1])
        if beside and statement and line >= place[1] and made & names(statement) and (line > place[1] or inner):
            return True
        # As in get_batch(): the function that the samples were in ends by uploading what it made.
        within = any(each[0] == path and each[1] <= line and other.function(each[1]) is function for each in inner)
        if made and function and within and not beside:
            return True
    return False


def other_sources(
    found: list[Stack], process: Process, step: list[Place], steps: int, sources: Sources
) -> Iterator[Source]:
    """Generators, queues and functions that make batches without a DataLoader."""
    loaders = {loader.place for loader in process.loaders}
    uploads = [site.place for site in process.uploads if site.place]
    # What has been seen to run the model, or holds the step, is not a source of data, whatever it looks like.
    computing = {place for stack in found if stack.area == "model" for place in stack.lines} | set(step)
    groups: dict[Place, list[Stack]] = defaultdict(list)
    for stack in found:
        if stack.area or loaders & set(stack.lines) or not set(stack.lines[:1]).isdisjoint(uploads):
            continue
        for at, place in reversed(list(enumerate(stack.lines))):
            if place in computing:
                continue
            file = sources.file(place[0])
            # Only the loop that holds the step hands it batches; a helper's loops have other business.
            in_the_loop = any(
                path == place[0] and file.function(line) is file.function(place[1]) for path, line in step
            )
            fetches = file.takes_next(place[1]) and (at or stack.called)
            if in_the_loop and (fetches or _feeds_the_gpu(place, stack.lines[:at], uploads, sources)):
                groups[place].append(stack)
                break
    for place, members in groups.items():
        inner = max(members, key=lambda stack: stack.seconds).lines[0]
        if sources.file(inner[0]).draws_noise(inner[1]):  # a stand-in for data, which nobody means to make faster
            continue
        seconds = round(sum(stack.seconds for stack in members) * steps, 4)
        yield Source(sources.locate(place), seconds, steps, busiest=sources.locate(inner) if inner != place else None)
