"""Reads the sampled stacks: which lines the time went to, and which of them made batches."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.model.facts.run import Line, Source, Spot
from envdoctor.sources.run.code import Code, names
from envdoctor.sources.run.records import Area, Place, Process

MOST_LINES, MOST_SPOTS = 10, 5
SMALLEST_SHARE = 0.03


class Stack(NamedTuple):
    """A stack and its time in a step: over the whole run, early and late. `lines` are the user's, innermost first."""

    lines: list[Place]
    called: str
    area: Area
    doing: str
    seconds: float
    early: float
    late: float

    @property
    def line(self) -> Place | None:
        return self.lines[0] if self.lines else None


def stacks(process: Process, steps: int) -> list[Stack]:
    """Returns the stacks that were sampled in a process that made so many steps."""
    profile = process.profile
    eras = [dict(era) for era in profile.eras[: (steps - 1) // profile.size + 1]]
    # An era has the steps that began in it, and the very first step was over before the sampling began.
    counts = [min(steps, (index + 1) * profile.size) - max(1, index * profile.size) for index in range(len(eras))]
    third = max(1, len(eras) // 3)

    def in_a_step(number: int, part: slice) -> float:
        return sum(era.get(number, 0.0) for era in eras[part]) / max(1, sum(counts[part]))

    found = []
    for number, stack in enumerate(profile.stacks):
        seconds = in_a_step(number, slice(None))
        early = in_a_step(number, slice(1, third + 1))
        late = in_a_step(number, slice(-third, None))
        found.append(Stack(stack.lines, stack.called, stack.area, stack.doing, seconds, early, late))
    return found


def _of_the_steps(found: list[Stack]) -> list[Stack]:
    return [stack for stack in found if stack.area != "background"]


def _share(part: list[Stack], whole: list[Stack], when: str = "seconds") -> float:
    """Returns the share of the time that some stacks have, by one of the three times of a stack."""
    total: float = sum(getattr(stack, when) for stack in whole)
    own: float = sum(getattr(stack, when) for stack in part)
    return round(min(1, own / total), 2) if total else 0.0


def _longest(found: list[Stack]) -> Stack:
    return max(found, key=lambda stack: stack.seconds)


def lines(found: list[Stack], code: Code) -> list[Line]:
    """Returns the lines that took the most time, with their shares early and late in the run."""
    groups: dict[tuple[Place | str, bool], list[Stack]] = defaultdict(list)
    for stack in found:
        groups[stack.line or stack.called, stack.area == "background"].append(stack)
    whole = _of_the_steps(found)
    result = []
    for members in groups.values():
        early, late = _share(members, whole, "early"), _share(members, whole, "late")
        if max(_share(members, whole), late) > SMALLEST_SHARE:
            main = _longest(members)
            seconds = round(sum(stack.seconds for stack in members), 7)
            result.append(Line(code.locate(main.line), seconds, early, late, main.called or None, main.area or None))
    return sorted(result, key=lambda line: -line.seconds)[:MOST_LINES]


def spots(found: list[Stack], process: Process, code: Code) -> list[Spot]:
    """Returns where the steps' time went. A line such as `trainer.train()` is split by what was going on inside it."""
    whole = _of_the_steps(found)
    groups: dict[tuple[Place | None, str], list[Stack]] = defaultdict(list)
    for stack in whole:
        waits = not stack.doing and stack.line in process.waiting_lines
        groups[stack.line, "includes waiting for the GPU" if waits else stack.doing].append(stack)
    result = []
    for (line, doing), members in groups.items():
        if share := _share(members, whole):
            result.append(Spot(code.locate(line), share, doing or None))
    return sorted(result, key=lambda spot: -spot.share)[:MOST_SPOTS]


def in_model(found: list[Stack]) -> float:
    """Returns the share of the steps' time that went to the model and the optimizer."""
    return _share([stack for stack in found if stack.area == "model"], _of_the_steps(found))


def busiest_inside(found: list[Stack], loop: Place | None) -> Place | None:
    """Returns the user's line that most time went to while `loop` was asking for a batch."""
    seconds: dict[Place, float] = defaultdict(float)
    for stack in found:
        if loop in stack.lines[1:] and stack.area == "loader":
            seconds[stack.lines[0]] += stack.seconds
    return max(seconds, key=seconds.__getitem__, default=None)


class OtherSources:
    """Finds the generators, queues and functions that make batches without a DataLoader."""

    def __init__(self, found: list[Stack], process: Process, step: list[Place], code: Code) -> None:
        """`step` holds the user's lines at which a step ends."""
        self._stacks = found
        self._step = step
        self._code = code
        self._loaders = {loader.place for loader in process.loaders}
        self._uploads = [site.place for site in process.uploads if site.place]
        # What has been seen to run the model, or holds the step, is not a source of data, whatever it looks like.
        self._computing = set(step)
        for stack in found:
            if stack.area == "model":
                self._computing.update(stack.lines)

    def over(self, steps: int) -> Iterator[Source]:
        """Yields each source, with its time over so many steps."""
        groups: dict[Place, list[Stack]] = defaultdict(list)
        for stack in self._stacks:
            if fetching := self._fetching_line(stack):
                groups[fetching].append(stack)
        for place, members in groups.items():
            inner = _longest(members).lines[0]
            if self._code.file(inner[0]).draws_noise(inner[1]):  # a stand-in for data, which nobody means to speed up
                continue
            seconds = round(sum(stack.seconds for stack in members) * steps, 4)
            busiest = self._code.locate(inner) if inner != place else None
            yield Source(self._code.locate(place), seconds, steps, busiest=busiest)

    def _fetching_line(self, stack: Stack) -> Place | None:
        """Returns the outermost line of a stack that asks for a batch."""
        if stack.area or self._loaders & set(stack.lines) or stack.line in self._uploads:
            return None
        if stack.called == "torch._tensor.__iter__":  # a loop over the rows of a result
            return None
        for depth, place in reversed(list(enumerate(stack.lines))):
            if place in self._computing or not self._is_beside_the_step(place):
                continue
            inner = stack.lines[:depth]
            iterates = self._code.file(place[0]).takes_next(place[1]) and (inner or stack.called)
            if iterates or any(self._makes_what_is_uploaded(place, inner, upload) for upload in self._uploads):
                return place
        return None

    def _is_beside_the_step(self, place: Place) -> bool:
        """Whether a place is in the function that holds the step.

        Only the function that holds the step hands it batches; a helper's loops have other business.
        """
        return any(self._same_function(place, line) for line in self._step)

    def _same_function(self, one: Place, other: Place) -> bool:
        file = self._code.file(one[0])
        return one[0] == other[0] and file.function(one[1]) is file.function(other[1])

    def _makes_what_is_uploaded(self, place: Place, inner: list[Place], upload: Place) -> bool:
        """Tells whether a line calls a function that uploads a batch, or one whose result is then uploaded."""
        made = self._code.file(place[0]).assigned(place[1])
        file = self._code.file(upload[0])
        if self._same_function(place, upload):
            statement = file.statement(upload[1])
            follows = upload[1] > place[1] or (upload[1] == place[1] and bool(inner))
            return bool(statement and follows and made & names(statement))
        # As in get_batch(): the function that the samples were in ends by uploading what it made.
        within = any(self._same_function(line, upload) and line[1] <= upload[1] for line in inner)
        return bool(made and file.function(upload[1]) and within)
