"""Edits that move a model before its optimizer is made."""

import ast
from itertools import takewhile

from envdoctor.sources.scan.edits import patches as edits
from envdoctor.sources.scan.edits.names import Names, falls_back
from envdoctor.sources.scan.model.events import Backward, Frame, Made, Move, Trace
from envdoctor.sources.scan.source import Source

NAMED = (ast.Name, ast.Attribute)


def _earlier_move(trace: Trace, source: Source, made: Made, move: Move, frame: Frame) -> list[edits.Patch]:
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


def move_first(trace: Trace, source: Source, made: Made, move: Move) -> list[edits.Patch]:
    """The shortest edit, in the innermost function that allows one. A copied tensor would be no leaf to optimize."""
    for frame in reversed(made.at.frames) if move.subject.kind != "parameter" else ():
        later = _later_optimizer(source, frame, move)
        patches = later if len(later) == 1 else _earlier_move(trace, source, made, move, frame) or later
        if patches:
            return patches
    return []
