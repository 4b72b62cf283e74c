"""repeated-transfer"""

from collections import defaultdict

from envdoctor.sources.scan.checks import hoisting
from envdoctor.sources.scan.checks.base import Mistake, Mistakes
from envdoctor.sources.scan.model.events import Backward, Foreign, InPlace, Move, Site, Trace, Work, Write
from envdoctor.sources.scan.model.values import CPU, DATA, Device, Loop, Thing, Value, place, varying
from envdoctor.sources.scan.source import Source

# Under this many elements, an upload costs little more than its latency.
SMALL = 1024


class Survey:
    """What each loop does, and where each object is changed."""

    def __init__(self, trace: Trace) -> None:
        self.training = {loop for each in trace.all(Backward) for loop in each.at.loops}
        heavy = [each.at for each in trace.all(Work) if each.heavy] + [each.at for each in trace.all(Backward)]
        self.working = {loop for at in heavy for loop in at.loops}
        self.around_steps = {loop for at in heavy for loop in [each for each in at.loops if not each.unrolled][:-1]}
        self.using = self.training | {
            loop for each in trace.events if isinstance(each, Work | Foreign) for loop in each.at.loops
        }
        self._writes: dict[Value, list[Site]] = defaultdict(list)
        for write in trace.all(Write):
            for subject in write.subjects:
                for each in _storage(subject, isinstance(write, InPlace)) if isinstance(subject, Thing) else ():
                    self._writes[each].append(write.at)

    def writes(self, data: Thing) -> list[Site]:
        return [at for each in data.ancestry() for at in self._writes.get(each, ())]


def _storage(thing: Thing, certain: bool) -> list[Thing]:
    """What a write changes: the tensor behind a view too. If it changes an uploaded copy, each round needs one."""
    behind = [each for each in thing.ancestry() if each is thing or each.kind in DATA]
    sources = [part for each in behind for part in each.parts if isinstance(part, Thing)]
    return behind + [each for each in sources if certain or place(each) == place(thing)]


def _is_upload(move: Move, survey: Survey) -> bool:
    """Where the file does not say what the device or the batch is, only a loop that trains is judged."""
    trains = bool(survey.training.intersection(move.at.loops))
    is_data = any(each.kind in ("tensor", "batch", "array") for each in move.subject.ancestry())
    is_batch = any(each.kind == "batch" and each.parent is None for each in move.subject.ancestry())
    from_host = move.source == CPU or (move.source is None and is_batch and trains)
    to_gpu = move.target.type == "cuda" or (move.target.type is None and trains)
    # With nothing done to the data, the uploads themselves are what is being tried out.
    used = bool(survey.using.intersection(move.at.loops))
    return (is_data or move.source == CPU) and move.subject.kind != "module" and from_host and to_gpu and used


def _every_round(at: Site, loop: Loop) -> bool:
    return all(guard.likelihood in ("default", "option", "typed") for guard in at.guards[loop.guards :])


def _repeating_loop(move: Move, survey: Survey) -> Loop | None:
    """The loop whose every round uploads the same. One that only goes over a batch's tensors is looked through."""
    for loop in reversed(move.at.loops):
        if loop.unrolled:
            continue
        if loop in varying([move.target]) or any(loop in at.loops for at in survey.writes(move.subject)):
            return None
        if loop not in move.varies:
            return loop if _every_round(move.at, loop) else None
        if loop in survey.working:
            return None
    return None


def _common_loop(first: Move, second: Move, survey: Survey) -> Loop | None:
    """The innermost loop in one round of which both upload the same."""
    common = [each for each in second.at.loops if each in first.at.loops]
    if all(each.unrolled for each in common) or not first.at.goes_with(second.at):
        return None
    changed = any(first.at.tick < at.tick < second.at.tick for at in survey.writes(second.subject))
    regular = _every_round(first.at, common[-1]) and _every_round(second.at, common[-1])
    return common[-1] if regular and not changed else None


def _is_small(data: Thing) -> bool:
    sizes = (each.detail for each in data.ancestry() if each.kind == "tensor" and each.detail is not None)
    return bool(next(sizes, SMALL) < SMALL)


def repeated_transfer(trace: Trace, source: Source) -> Mistakes:
    moves = [each for each in trace.own(Move) if each.at.loops and each.target != CPU]
    if not moves:
        return
    survey = Survey(trace)
    latest: dict[tuple[Thing, Device], Move] = {}
    for move in (each for each in moves if _is_upload(each, survey)):
        first = latest.setdefault((move.subject, move.target), move)
        invariant = _repeating_loop(move, survey)
        loop = invariant or (_common_loop(first, move, survey) if first is not move else None)
        if loop is None:
            latest[move.subject, move.target] = move
            continue
        values = {"data": source.quote(hoisting.uploaded(move.at.node))}
        if invariant or first.at.frames == move.at.frames or (loop.unrolled and first.at.node is move.at.node):
            case = "seldom" if invariant in survey.around_steps else "in-loop"
            values["loop"] = source.place(loop.node)
            patches = hoisting.before_loop(trace, source, move, loop)
        else:
            case = "twice"
            values["first"] = source.place(hoisting.beside(loop, first).node)
            patches = hoisting.shared(source, first, move)
        yield Mistake(
            "repeated-transfer", "small" if _is_small(move.subject) else case, move.at.frames[-1], values, patches
        )
