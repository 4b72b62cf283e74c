"""The edit that moves a model before its optimizer is made.

It only swaps the program's own statements, so it brings in no name, no device and no condition.
"""

import ast

from envdoctor.sources.scan.edits.blocks import position_beside, position_of
from envdoctor.sources.scan.edits.order import calls_own_code, handed_on, may_jump, overlap, set_by
from envdoctor.sources.scan.edits.patches import Patch, indentation, move_to, stands_alone
from envdoctor.sources.scan.model.events import Backward, Child, Move, Setting, Site, Trace
from envdoctor.sources.scan.model.values import Scope, Thing, family, kind
from envdoctor.sources.scan.syntax import dotted, dotted_names, dotted_nodes, last_line, method_name, nodes_in, receiver

MOVING = ("to", "cuda", "to_empty")
# What a statement that only moves a model may call besides.
CHOOSING = ("device", "is_available", "device_count", "values", "train", "eval")
# The uses of a model that work the same on any device.
NEUTRAL = ("parameters", "named_parameters", "load_state_dict", "train", "eval")


def _chain_start(node: ast.expr) -> ast.expr:
    """Gives `model` for `model.train().to(device)`."""
    while inner := receiver(node):
        node = inner
    return node


def _only_moves(statement: ast.stmt) -> bool:
    """Tells whether a statement does nothing but move models, perhaps under a condition or in a loop."""
    if any(method_name(call) not in (*MOVING, *CHOOSING) for call in nodes_in(statement, ast.Call)):
        return False
    if isinstance(statement, ast.If | ast.For):
        return all(map(_only_moves, statement.body + statement.orelse))
    if isinstance(statement, ast.Assign):
        targets = [ast.unparse(target) for target in statement.targets]
        return targets == [ast.unparse(_chain_start(statement.value))]
    return isinstance(statement, ast.Expr)


def _depends_on_device(statement: ast.stmt, scope: Scope, moved: set[Thing]) -> bool:
    """Tells whether a statement uses what is moved, or what holds it, in a way that may need it where it was."""
    neutral = [receiver(call) for call in nodes_in(statement, ast.Call) if method_name(call) in NEUTRAL]
    for node in dotted_nodes(statement):
        name = dotted(node) or ""
        value = scope.find(name)
        if value is None and "." in name:  # a method or an attribute that is not known
            value = scope.find(name.rpartition(".")[0])
        if node in neutral or not isinstance(value, Thing) or value.kind == "optimizer":
            continue
        if not moved.isdisjoint(family(value)):
            return True
    return False


def _can_pass(trace: Trace, made: Site, move: Move, between: list[ast.stmt], scope: Scope) -> bool:
    """Tells whether the statements between the two neither choose a GPU nor care where the model is."""
    if may_jump(between) or calls_own_code(between, scope):
        return False
    if any(trace.between(kind_of_event, made, move.at) for kind_of_event in (Backward, Setting, Child)):
        return False
    if any("set_de" in name for statement in between for name in map(ast.unparse, nodes_in(statement, ast.Call))):
        return False  # set_device() and set_default_device()
    moved = set(family(move.subject))
    return not any(_depends_on_device(statement, scope, moved) for statement in between)


def _swapped(scope: Scope, optimizer: ast.stmt, between: list[ast.stmt], mover: ast.stmt) -> list[Patch]:
    """Puts the move before the optimizer, or else the optimizer after the move, if every name is then still set."""
    source = scope.source
    # What the statements between do with the model has been found harmless. What they do with an option has not.
    changed = set_by(between) | {name for name in handed_on(between, scope) if kind(scope.find(name)) != "module"}
    made = set_by([optimizer])
    if indentation(source, optimizer) is not None and not overlap(dotted_names(mover), changed | made):
        return move_to(source, mover, optimizer.lineno)
    needed_early = any(overlap(made, dotted_names(statement)) for statement in (*between, mover))
    if needed_early or overlap(dotted_names(optimizer), changed) or not stands_alone(source, mover):
        return []
    return move_to(source, optimizer, last_line(mover) + 1)


def move_first(trace: Trace, made: Site, move: Move) -> list[Patch]:
    """Changes the order of the two statements, if they are in one block and nothing between them minds."""
    making, moving = made.parting(move.at)
    source, scope = making.source, making.scope
    position = position_of(source, making.statement)
    # A copied tensor would be no leaf to optimize.
    if position is None or moving is not move.at.frame or moving.scope is not scope or move.subject.kind == "parameter":
        return []
    number = position_beside(source, moving.statement, position.block)
    if number is None or number <= position.number or not isinstance(making.statement, ast.Assign):
        return []
    optimizer, *between, mover = position.block[position.number : number + 1]
    if not _only_moves(mover) or not _can_pass(trace, made, move, between, scope):
        return []
    # A move that replaces the parameters also outdates a list of them that was made earlier.
    if (move.replaces or move.target.type == "xla") and "parameters(" not in source.code(optimizer):
        return []
    return _swapped(scope, optimizer, between, mover)
