"""The check for repeated-transfer: data on the host that is uploaded again, although nothing has changed it."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from envdoctor.sources.scan.checks.mistake import Mistake
from envdoctor.sources.scan.edits import transfers as edits
from envdoctor.sources.scan.edits.order import set_by
from envdoctor.sources.scan.edits.patches import Patch
from envdoctor.sources.scan.model.events import Backward, Foreign, Frame, Guard, InPlace, Move, Site, Trace, Work, Write
from envdoctor.sources.scan.model.things import NewTensor
from envdoctor.sources.scan.model.values import (
    CPU,
    DATA,
    Device,
    Loop,
    Thing,
    Value,
    kind,
    place,
    things_among,
    varying,
)

RULE = "repeated-transfer"
# Under this many elements, an upload costs little more than its latency.
SMALL = 1024
# The conditions that go the same way each time.
EVERY_TIME = ("default", "option", "typed")


def _storage(thing: Thing, certain: bool) -> list[Thing]:
    """Gives what a write to an object changes.

    That includes the tensor behind a view. It includes the original of an uploaded copy too: if the copy is changed,
    each round needs a new one.
    """
    behind = [holder for holder in thing.ancestry() if holder is thing or holder.kind in DATA]
    changed = list(behind)
    for holder in behind:
        for original in things_among(holder.parts):
            if certain or place(original) == place(thing):
                changed.append(original)
    return changed


class Activity:
    """What each loop of a trace does, and where each object is changed."""

    def __init__(self, trace: Trace) -> None:
        self.training: set[Loop] = set()
        self.working: set[Loop] = set()
        self.around_steps: set[Loop] = set()
        self.using_data: set[Loop] = set()
        self.moved_back = {move.subject for move in trace.all(Move) if move.target == CPU}
        self._writes: dict[Value, list[Write]] = defaultdict(list)
        for event in trace.events:
            loops = event.at.loops
            if isinstance(event, Backward):
                self.training.update(loops)
            if isinstance(event, Backward) or (isinstance(event, Work) and event.heavy):
                self.working.update(loops)
                self.around_steps.update([loop for loop in loops if not loop.unrolled][:-1])
            if isinstance(event, Backward | Work | Foreign):
                self.using_data.update(loops)
            if isinstance(event, Write):
                self._note(event)

    def _note(self, write: Write) -> None:
        for subject in things_among(write.subjects):
            for changed in _storage(subject, certain=isinstance(write, InPlace)):
                self._writes[changed].append(write)

    def writes(self, data: Thing) -> Iterator[Write]:
        """Gives the events that may change some data, or what it is a part of."""
        for holder in data.ancestry():
            yield from self._writes.get(holder, ())


def _is_upload(move: Move, activity: Activity) -> bool:
    """Tells whether a move takes data from the host to a GPU, for some use."""
    # With nothing done to the data, the uploads themselves are what is being tried out.
    if move.subject.kind == "module" or activity.using_data.isdisjoint(move.at.loops):
        return False
    if move.subject.kind is None and move.subject in activity.moved_back:
        return False  # a model that goes to the GPU and back
    # Where the code does not say what the device or the batch is, only a loop that trains is judged.
    trains = not activity.training.isdisjoint(move.at.loops)
    is_batch = any(holder.kind == "batch" and holder.parent is None for holder in move.subject.ancestry())
    from_host = move.source == CPU or (move.source is None and is_batch and trains)
    to_gpu = move.target.type == "cuda" or (move.target.type is None and trains)
    return from_host and to_gpu


def _in_every_round(at: Site, loop: Loop) -> bool:
    """Tells whether a run that gets to a place in one round of a loop gets there in all."""
    return all(guard.likelihood in EVERY_TIME or _is_a_mode(guard) for guard in at.guards[loop.guards :])


def _is_a_mode(guard: Guard) -> bool:
    """Tells whether a condition tests a setting that no loop changes, such as `self.single_gpu`."""
    return guard.likelihood == "unknown" and _is_steady_attribute(guard.test)


def _is_steady_attribute(value: object) -> bool:
    """Tells whether a value is an attribute that is the same in every round, or one of several such."""
    if not isinstance(value, Thing) or value.varies:
        return False
    return value.name is not None or (bool(value.parts) and all(map(_is_steady_attribute, value.parts)))


def _is_changed_in(loop: Loop, move: Move, activity: Activity) -> bool:
    """Tells whether a loop may change the data.

    A change in another mode of the program does not count, and nor does one to a part of another type of batch. To
    put a tensor back into the batch itself does: that is how code keeps what it has uploaded.
    """
    other_modes = {(guard.test, not guard.side) for guard in move.at.guards if _is_a_mode(guard)}
    other_types = {(guard.test, not guard.side) for guard in move.at.guards if guard.likelihood == "typed"}
    for write in activity.writes(move.subject):
        sides = {(guard.test, guard.side) for guard in write.at.guards}
        to_a_part = not any(holder in write.subjects for holder in move.subject.ancestry())
        is_elsewhere = sides & other_modes or (to_a_part and sides & other_types)
        if loop in write.at.loops and not is_elsewhere:
            return True
    return False


def _repeating_loop(move: Move, activity: Activity) -> Loop | None:
    """Finds the loop whose every round uploads the same. One that only goes over a batch's tensors is passed over."""
    for loop in reversed(move.at.loops):
        if loop.unrolled:
            continue
        if loop in varying([move.target]) or _is_changed_in(loop, move, activity):
            return None
        if loop not in move.varies:
            return loop if _in_every_round(move.at, loop) else None
        if loop in activity.working:
            return None
    return None


def _common_loop(first: Move, second: Move, activity: Activity) -> Loop | None:
    """Finds the innermost loop in one round of which two moves upload the same."""
    common = [loop for loop in second.at.loops if loop in first.at.loops]
    if all(loop.unrolled for loop in common) or not first.at.goes_with(second.at):
        return None
    if any(first.at.tick < write.at.tick < second.at.tick for write in activity.writes(second.subject)):
        return None
    loop = common[-1]
    return loop if _in_every_round(first.at, loop) and _in_every_round(second.at, loop) else None


def _is_small(data: Thing) -> bool:
    for holder in data.ancestry():
        if isinstance(holder, NewTensor) and holder.kind == "tensor" and holder.elements is not None:
            return holder.elements < SMALL
    return False


def _mistake(move: Move, case: str, places: dict[str, Frame], patches: list[Patch]) -> Mistake:
    if _is_small(move.subject):
        case = "small"
    values = {"data": move.at.source.quote(edits.uploaded(move.at.node))}
    return Mistake(RULE, case, move.at.frame, values, places, patches)


def _in_loop(trace: Trace, move: Move, loop: Loop, case: str = "in-loop") -> Mistake:
    place_of_loop = Frame(loop.node, move.at.statement, loop.scope)
    mistake = _mistake(move, case, {"loop": place_of_loop}, edits.before_loop(trace, move, loop))
    callers = [frame for frame in move.at.frames if frame.source is loop.scope.source]
    if mistake.case == "in-loop" and move.varies and callers and move.at.source is not loop.scope.source:
        # A helper in another file rightly uploads whichever batch it is given. The call is what repeats.
        mistake.case, mistake.at = "by-helper", callers[-1]
        mistake.places["upload"] = move.at.frame
    return mistake


def _repetition(trace: Trace, activity: Activity, move: Move, earlier: Move | None) -> Mistake | None:
    """Gives the mistake if an upload repeats itself in a loop, or repeats an earlier one of the same data."""
    if loop := _repeating_loop(move, activity):
        return _in_loop(trace, move, loop, "seldom" if loop in activity.around_steps else "in-loop")
    if earlier and (loop := _common_loop(earlier, move, activity)):
        if earlier.at.frames == move.at.frames or (loop.unrolled and earlier.at.node is move.at.node):
            return _in_loop(trace, move, loop)
        patches = edits.shared(trace, earlier, move)
        return _mistake(move, "twice", {"first": earlier.at.parting(move.at)[0]}, patches)
    return None


def repeated_transfer(trace: Trace) -> Iterator[Mistake]:
    """Finds the uploads that are the same in every round of a loop, or are made twice in one round."""
    moves = [move for move in trace.own(Move) if move.at.loops and move.target != CPU]
    if not moves:
        return
    activity = Activity(trace)
    earlier: dict[tuple[Thing, Device], Move] = {}
    for move in moves:
        if not _is_upload(move, activity):
            continue
        upload = (move.subject, move.target)
        if mistake := _repetition(trace, activity, move, earlier.get(upload)):
            earlier.setdefault(upload, move)
            yield mistake
        else:
            earlier[upload] = move


def _attribute_behind(model: Thing, data: Thing) -> str | None:
    """Gives the name of the model's attribute that is this tensor, or of which it is a view."""
    behind = list(data.ancestry())
    for name, value in model.slots.items():
        if isinstance(name, str) and kind(value) in ("tensor", "array") and value in behind:
            return name
    return None


def _is_left_behind(trace: Trace, model: Thing, name: str) -> bool:
    """Tells whether an attribute stays on the host as __init__ made it, also when the model moves."""
    assert model.cls
    if any(map(model.cls.has_method, ("to", "cuda", "_apply"))):
        return False
    for ancestor in model.cls.lineage:
        for method in ancestor.node.body:
            if getattr(method, "name", "") != "__init__" and f"self.{name}" in set_by([method]):
                return False
    return not any(model.slots[name] in write.subjects for write in trace.own(Write))


def _leads_to_a_device(move: Move) -> bool:
    """Tells a device from a type, where all that is known of the argument of to() is how it is written."""
    if move.target.type is not None or not isinstance(move.at.node, ast.Call):
        return move.target.type == "cuda"
    arguments = (*move.at.node.args, *move.at.node.keywords)
    return any("device" in ast.unparse(argument) for argument in arguments)


def uploaded_attribute(trace: Trace) -> Iterator[Mistake]:
    """Finds the plain tensors of a model that forward() uploads. Every step calls it, though no caller is in sight."""
    model = trace.model
    if model is None:
        return
    for move in trace.own(Move):
        every_time = all(guard.likelihood in EVERY_TIME for guard in move.at.guards)
        if move.source != CPU or not every_time or not _leads_to_a_device(move):
            continue
        name = _attribute_behind(model, move.subject)
        if name and _is_left_behind(trace, model, name):
            mistake = _mistake(move, "attribute", {}, [])
            mistake.values["attribute"] = name
            yield mistake
