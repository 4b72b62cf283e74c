"""Edits that upload data once, into a new variable."""

import ast

from envdoctor.sources.scan.edits.blocks import position_beside, position_of
from envdoctor.sources.scan.edits.order import overlap, set_by
from envdoctor.sources.scan.edits.patches import Patch, insert_before, replace_both, replace_node, together
from envdoctor.sources.scan.library.tensors import VIEWS
from envdoctor.sources.scan.model.events import Move, Trace, Write
from envdoctor.sources.scan.model.values import Loop, things_among
from envdoctor.sources.scan.source import Source
from envdoctor.sources.scan.syntax import dotted_names, loaded_names, method_name, receiver, stored_names

# What is inside one of these may not run, or may need what it sets up.
CONDITIONAL = (ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.With, ast.Match, ast.Lambda)


def uploaded(call: ast.AST) -> ast.AST:
    """Gives the expression whose value a call uploads."""
    if method_name(call) in ("to", "cuda", "type"):
        return receiver(call) or call
    if isinstance(call, ast.Call) and call.args:
        return call.args[0]
    return call


def _label(node: ast.AST) -> str:
    """Gives the word that says best what an expression holds: "x" for `copy.copy(batch)["x"].float()`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript(slice=ast.Constant(value=str(key))) if key.isidentifier():
            return key
        case ast.Call(func=ast.Attribute(value=inner, attr=name)) if name in VIEWS:
            return _label(inner)
        case ast.Subscript(value=inner) | ast.Call(args=[inner, *_]) | ast.Call(func=ast.Attribute(value=inner)):
            return _label(inner)
    return "data"


def _new_name(source: Source, upload: ast.AST) -> str:
    name = f"{_label(uploaded(upload))}_on_device"
    while name in source.text:
        name += "_"
    return name


def _is_conditional(node: ast.AST, within: ast.AST) -> bool:
    return any(isinstance(outer, CONDITIONAL) and node in ast.walk(outer) for outer in ast.walk(within))


def _can_be_kept(trace: Trace, move: Move) -> bool:
    """Tells whether one copy can serve for all: it gathers no gradient, and no code that might change it gets it."""
    if any(holder.kind == "parameter" for holder in move.subject.ancestry()):
        return False
    for write in trace.after(Write, move.at):
        for subject in things_among(write.subjects):
            if any(move.subject in holder.parts for holder in subject.ancestry()):
                return False
    return True


def before_loop(trace: Trace, move: Move, loop: Loop) -> list[Patch]:
    """Uploads before the loop, if the upload is in the loop's own function and needs nothing that the loop sets."""
    source, upload = move.at.source, move.at.node
    if move.at.frame.scope is not loop.scope or not isinstance(loop.node, ast.stmt) or move.at.statement is loop.node:
        return []
    if _is_conditional(upload, loop.node) or overlap(dotted_names(upload), set_by([loop.node])):
        return []
    if not _can_be_kept(trace, move):
        return []
    name = _new_name(source, upload)
    first_upload = insert_before(source, loop.node, f"{name} = {source.code(upload)}".split("\n"))
    return together(first_upload, replace_node(source, upload, name))


def shared(trace: Trace, first: Move, second: Move) -> list[Patch]:
    """Keeps the first upload for the second, if whatever reaches the second has passed the first."""
    one, other, source = first.at.frame, second.at.frame, first.at.source
    position = position_of(source, one.statement)
    if position is None or one.scope is not other.scope or ast.dump(one.node) != ast.dump(other.node):
        return []
    if position_beside(source, other.statement, position.block) is None or hasattr(one.statement, "body"):
        return []
    in_comprehension = not loaded_names(one.node).isdisjoint(stored_names(getattr(one.statement, "value", one.node)))
    if in_comprehension or _is_conditional(one.node, one.statement) or not _can_be_kept(trace, first):
        return []
    name = _new_name(source, one.node)
    first_upload = insert_before(source, one.statement, f"{name} = {source.code(one.node)}".split("\n"))
    return together(first_upload, replace_both(source, one.node, other.node, name))
