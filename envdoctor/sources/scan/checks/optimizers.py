"""The check for optimizer-before-move: a model that is moved after its optimizer was made."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from envdoctor.sources.scan.checks.mistake import Mistake
from envdoctor.sources.scan.edits import optimizers as edits
from envdoctor.sources.scan.model.events import Foreign, Frame, Made, Move, Site, Trace, Use
from envdoctor.sources.scan.model.things import Optimizer
from envdoctor.sources.scan.model.values import CPU, NONE, Device, Thing, family, truth
from envdoctor.sources.scan.syntax import receiver

META = Device("meta")


def _takes_the_name(move: Move) -> bool:
    """Tells whether the copy of a tensor takes the tensor's name, and so is meant to be trained in its place."""
    statement, moved = move.at.statement, receiver(move.at.node)
    if moved is None or not isinstance(statement, ast.Assign):
        return False
    return ast.unparse(moved) in map(ast.unparse, statement.targets)


class Moves:
    """The moves away from the CPU, by what they move."""

    def __init__(self, trace: Trace) -> None:
        self._by_subject: dict[Thing, list[Move]] = defaultdict(list)
        self._by_member: dict[Thing, list[Move]] = defaultdict(list)
        for move in trace.all(Move):
            moved = move.subject
            is_trainable = moved.kind in (None, "module") or (moved.kind == "parameter" and _takes_the_name(move))
            if is_trainable and (move.target != CPU or move.replaces):
                self._by_subject[moved].append(move)
                for member in family(moved):
                    self._by_member[member].append(move)

    def first(self, module: Thing, made: Site) -> Move | None:
        """Finds the first move of a module, of a part of it or of what holds it, in a run that gets to `made`."""
        moves = list(self._by_member[module])
        for member in family(module):
            moves += self._by_subject[member]
        possible = [move for move in moves if move.at.precedes(made) or made.precedes(move.at)]
        return min(possible, key=lambda move: move.at.tick, default=None)


@dataclass
class LateMove:
    """The first move of something that an optimizer trains, where that comes after the optimizer."""

    trace: Trace
    optimizer: Optimizer
    made: Site
    trained: Thing
    move: Move

    @cached_property
    def _uses(self) -> list[Use]:
        """The uses of the optimizer, also as one of several that a variable may hold."""
        return [use for use in self.trace.all(Use) if self.optimizer in (use.subject, *use.subject.parts)]

    def _used_before(self, name: str) -> bool:
        return any(use.name == name and use.at.precedes(self.move.at) for use in self._uses)

    def _used_after(self, name: str) -> bool:
        return any(use.name == name and use.at.tick > self.move.at.tick for use in self._uses)

    def is_harmless(self) -> bool:
        """Tells whether the program moves the state itself, or is done with this optimizer."""
        if self._used_after("state"):
            return True
        if self._used_after("step"):
            return False
        is_stepped = any(use.name == "step" for use in self._uses)
        if not is_stepped and self.made.source is self.move.at.source is not self.made.entry:
            return True  # a class from another file brings an optimizer, for which this program has no use
        is_remade = any(self.trained in made.subject.parts for made in self.trace.after(Made, self.move.at))
        return is_remade or is_stepped

    def _has_state(self) -> bool:
        if self.optimizer.algorithm == "Adagrad" or self._used_before("load_state_dict"):
            return True
        momentum = self.optimizer.arguments.get(2, "momentum") or NONE
        is_plain_sgd = self.optimizer.algorithm == "SGD" and truth(momentum) is False
        return self._used_before("step") and not is_plain_sgd

    def place(self) -> Frame:
        """Gives the line that makes the optimizer. If a factory in another file does, it is the call of that."""
        in_charge = self.made.parting(self.move.at)[0].source
        return [frame for frame in self.made.frames if frame.source is in_charge][-1]

    def case(self) -> str:
        move = self.move
        is_copied = self.trained.kind == "parameter" and move.subject is self.trained
        if move.replaces or move.target.type == "xla" or is_copied:
            return "replaced"
        if not self._has_state() or self._used_after("load_state_dict"):
            return "stateless"
        if any(self.optimizer in call.subjects for call in self.trace.after(Foreign, move.at)):
            return "state-unseen"
        return "state"


def _late_move(trace: Trace, moves: Moves, optimizer: Optimizer, made: Site) -> LateMove | None:
    for trained, where in zip(optimizer.parts, optimizer.places, strict=True):
        if isinstance(trained, Thing) and where in (None, CPU, META):
            move = moves.first(trained, made)
            if move and move.at.tick > made.tick:
                return LateMove(trace, optimizer, made, trained, move)
    return None


def optimizer_before_move(trace: Trace) -> Iterator[Mistake]:
    """Finds the optimizers that are made before what they train is first moved."""
    if not trace.all(Made):
        return
    moves = Moves(trace)
    for made in trace.all(Made):
        if not isinstance(made.subject, Optimizer):
            continue
        late = _late_move(trace, moves, made.subject, made.at)
        if late is None or late.move.at.tick < trace.begins or late.is_harmless():
            continue
        values = {"optimizer": made.subject.algorithm}
        patches = edits.move_first(trace, made.at, late.move)
        yield Mistake("optimizer-before-move", late.case(), late.place(), values, {"move": late.move.at.frame}, patches)
