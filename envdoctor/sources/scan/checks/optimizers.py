"""optimizer-before-move"""

import ast
from collections import defaultdict
from itertools import takewhile

from envdoctor.sources.scan import edits
from envdoctor.sources.scan.checks.base import Mistake, Mistakes, Names, falls_back
from envdoctor.sources.scan.model.events import Backward, Foreign, Frame, Move, Site, Trace, Use
from envdoctor.sources.scan.model.values import CPU, Device, Thing, family, truth
from envdoctor.sources.scan.source import Source

META = Device("meta")
NAMED = (ast.Name, ast.Attribute)


def _renames(move: Move) -> bool:
    """A tensor is copied. Only a copy that takes its name is meant to be trained in its place."""
    statement, call = move.at.statement, move.at.node
    receiver = call.func.value if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) else None
    names = [ast.unparse(each) for each in statement.targets] if isinstance(statement, ast.Assign) else []
    return receiver is not None and ast.unparse(receiver) in names


class Moves:
    """The moves away from the CPU, by what they move."""

    def __init__(self, trace: Trace) -> None:
        self._of: dict[Thing, list[Move]] = defaultdict(list)
        self._with: dict[Thing, list[Move]] = defaultdict(list)
        for move in trace.all(Move):
            moved = move.subject.kind in (None, "module") or (move.subject.kind == "parameter" and _renames(move))
            if moved and (move.target != CPU or move.replaces):
                self._of[move.subject].append(move)
                for member in family(move.subject):
                    self._with[member].append(move)

    def late(self, made: Use) -> tuple[Thing, Move] | None:
        """Something that an optimizer trains, and its first move, if that comes after the optimizer."""
        for owner, where in zip(made.subject.parts, made.subject.detail[2], strict=True):
            if isinstance(owner, Thing) and where in (None, CPU, META):
                moves = [*self._with[owner], *(move for member in family(owner) for move in self._of[member])]
                possible = (each for each in moves if _in_order(each.at, made.at) or _in_order(made.at, each.at))
                first = min(possible, key=lambda each: each.at.tick, default=None)
                if first and first.at.tick > made.at.tick:
                    return owner, first
        return None


def _in_order(one: Site, other: Site) -> bool:
    return one.tick < other.tick and one.may_precede(other)


def _has_state(made: Use, uses: list[Use], move: Move) -> bool:
    name, call, _ = made.subject.detail
    momentum = call.get(2, "momentum")
    keeps_state = name != "SGD" or (momentum is not None and truth(momentum) is not False)
    before = {each.name for each in uses if _in_order(each.at, move.at)}
    return name == "Adagrad" or "load_state_dict" in before or ("step" in before and keeps_state)


def _earlier_move(trace: Trace, source: Source, made: Use, move: Move, frame: Frame) -> list[edits.Patch]:
    """Moves the model before the statement. The later move can stay: it then does nothing."""
    names = Names(trace, frame, made.at.tick)
    subject = next(filter(None, map(names.of, (move.subject, *move.subject.parts))), None)
    device = names.device(move.target)
    if not device and move.target.type == "cuda" and isinstance(move.target.index, int) and not move.target.option:
        device = '"cuda"' if move.target.index == 0 else f'"{move.target}"'
        available = names.library("torch.cuda.is_available")
        device = (available and f'{device} if {available}() else "cpu"') if falls_back(source) else device
    always = all(guard in made.at.guards or guard.likelihood == "default" for guard in move.at.guards)
    runs_on_cpu = any(made.at.tick < each.at.tick < move.at.tick for each in trace.all(Backward))
    if not subject or not device or move.replaces or not always or runs_on_cpu:
        return []
    return edits.insert_before(source, frame.statement, [f"{subject}.to({device})"])


def _later_optimizer(source: Source, made: Frame, move: Move) -> list[edits.Patch]:
    """Puts the statement after the one in its block that moves the model, unless something between needs it."""
    moving = next((each.statement for each in move.at.frames if each.scope is made.scope), None)
    block = edits.block_of(source, made.statement)
    last = moving.lineno if moving else 0
    passed = list(takewhile(lambda each: each.lineno <= last, block[block.index(made.statement) + 1 :]))
    targets = {ast.unparse(each) for each in getattr(made.statement, "targets", [])}
    if not moving or not passed or not targets or (passed[-1].end_lineno or 0) < moving.lineno:
        return []
    needed = any(ast.unparse(node) in targets for each in passed for node in ast.walk(each) if isinstance(node, NAMED))
    return [] if needed or isinstance(passed[-1], ast.Return) else edits.move_after(source, made.statement, passed[-1])


def _move_first(trace: Trace, source: Source, made: Use, move: Move) -> list[edits.Patch]:
    """The shortest edit, in the innermost function that allows one. A copied tensor would be no leaf to optimize."""
    for frame in reversed(made.at.frames) if move.subject.kind != "parameter" else ():
        later = _later_optimizer(source, frame, move)
        patches = later if len(later) == 1 else _earlier_move(trace, source, made, move, frame) or later
        if patches:
            return patches
    return []


def optimizer_before_move(trace: Trace, source: Source) -> Mistakes:
    uses = [each for each in trace.all(Use) if each.subject.kind == "optimizer"]
    moves = Moves(trace) if uses else None
    for made in uses:
        found = moves.late(made) if moves and not made.name else None
        if not found or found[1].at.tick < trace.begins:
            continue
        owner, move = found
        own = [each for each in uses if made.subject in (each.subject, *each.subject.parts)]
        later = {each.name for each in own if each.at.tick > move.at.tick}
        remade = any(not each.name and each.at.tick > move.at.tick and owner in each.subject.parts for each in uses)
        finished = "step" not in later and (remade or any(each.name == "step" for each in own))
        if "state" in later or finished:
            continue  # the program moves the state itself, or is done with this optimizer
        handed_on = any(made.subject in each.subjects for each in trace.all(Foreign) if each.at.tick > move.at.tick)
        if move.replaces or move.target.type == "xla" or (owner.kind == "parameter" and move.subject is owner):
            case = "replaced"
        elif _has_state(made, own, move) and "load_state_dict" not in later:
            case = "state-unseen" if handed_on else "state"
        else:
            case = "stateless"
        values = {"optimizer": made.subject.detail[0], "move": source.place(move.at.node)}
        patches = _move_first(trace, source, made, move)
        yield Mistake("optimizer-before-move", case, made.at.frames[-1], values, patches)
