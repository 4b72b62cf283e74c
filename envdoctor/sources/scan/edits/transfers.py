"""Edits that upload data once, into a new variable."""

import ast

from envdoctor.sources.scan.edits import patches as edits
from envdoctor.sources.scan.edits.names import Names
from envdoctor.sources.scan.library.tensors import VIEWS
from envdoctor.sources.scan.model.events import Backward, Frame, Move, Trace, Work, Write
from envdoctor.sources.scan.model.values import Loop
from envdoctor.sources.scan.source import Source


def uploaded(call: ast.AST) -> ast.AST:
    """The expression whose value is uploaded."""
    if not isinstance(call, ast.Call):
        return call
    is_method = isinstance(call.func, ast.Attribute) and call.func.attr in ("to", "cuda", "type")
    return call.func.value if is_method and isinstance(call.func, ast.Attribute) else next(iter(call.args), call)


def _label(node: ast.AST) -> str:
    """The word that says best what an expression holds: "x" for `copy.copy(batch)["x"].float()`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Subscript(slice=ast.Constant(value=str(key))) if key.isidentifier():
            return key
        case ast.Call(func=ast.Attribute(value=inner, attr=name)) if name in VIEWS:
            return _label(inner)
        case ast.Subscript(value=inner) | ast.Call(args=[inner, *_]) | ast.Call(func=ast.Attribute(value=inner)):
            return _label(inner)
        case ast.ListComp(generators=[first, *_]) | ast.DictComp(generators=[first, *_]):
            return _label(first.iter)
    return "data"


def _new_name(source: Source, upload: ast.AST) -> str:
    name = f"{_label(uploaded(upload))}_on_device"
    while name in source.text:
        name += "_"
    return name


def _names(node: ast.AST, use: type[ast.expr_context]) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, use)}


def beside(loop: Loop, move: Move) -> Frame:
    """The upload, or the call that leads to it, in the function that has the loop."""
    return next((frame for frame in move.at.frames if frame.scope is loop.scope), move.at.frames[-1])


def _only_uploads(trace: Trace, frame: Frame) -> bool:
    others = (*trace.all(Work), *trace.all(Backward), *trace.all(Write))
    return not any(frame in each.at.frames for each in others)


def _argument(trace: Trace, source: Source, move: Move, frame: Frame) -> tuple[ast.AST, str] | None:
    """A function that does more than upload is given the data already uploaded. Its own upload then does nothing."""
    names = Names(trace, frame, move.at.tick)
    arguments: list[ast.expr] = getattr(frame.node, "args", [])
    given = next((each for each in arguments if names.values.get(ast.unparse(each)) is move.subject), None)
    device = names.device(move.target)
    if given and device and move.subject.kind in ("tensor", "batch"):
        return given, f"{source.code(given)}.to({device})"
    return None


def _hoistable(trace: Trace, source: Source, move: Move, loop: Loop) -> tuple[ast.AST, str] | None:
    """The expression in the loop that is to be worked out before it, and the code for that."""
    frame = beside(loop, move)
    if frame is not move.at.frames[-1] and not _only_uploads(trace, frame):
        return _argument(trace, source, move, frame)
    comprehensions = (each.node for each in move.at.loops if each.scope is loop.scope and each is not loop)
    node = next((each for each in comprehensions if isinstance(each, ast.expr)), frame.node)
    return None if isinstance(node, ast.GeneratorExp) else (node, source.code(node))


def _is_conditional(node: ast.AST, within: ast.AST) -> bool:
    conditions = (each for each in ast.walk(within) if isinstance(each, ast.If | ast.IfExp | ast.Try))
    return any(each is node for condition in conditions for each in ast.walk(condition))


def before_loop(trace: Trace, source: Source, move: Move, loop: Loop) -> list[edits.Patch]:
    """Not from under a condition, such as that there is a GPU, and not where it needs a variable of the loop."""
    found = _hoistable(trace, source, move, loop)
    if not found or not isinstance(loop.node, ast.stmt) or beside(loop, move).statement is loop.node:
        return []
    node, code = found
    needed = _names(node, ast.Load) - _names(node, ast.Store)
    if _is_conditional(node, loop.node) or needed & _names(loop.node, ast.Store):
        return []
    name = _new_name(source, node)
    return edits.together(
        edits.insert_before(source, loop.node, [f"{name} = {code}"]), edits.replace(source, node, name)
    )


def shared(source: Source, first: Move, second: Move) -> list[edits.Patch]:
    """Keeps the first upload for the second, if whatever reaches that has passed the first."""
    one, other = first.at.frames[-1], second.at.frames[-1]
    indent = edits.indentation(source, one.statement)
    if indent is None or one.scope is not other.scope or ast.dump(one.node) != ast.dump(other.node):
        return []
    follows = other.statement.lineno <= (edits.block_of(source, one.statement)[-1].end_lineno or 0)
    if not follows or _is_conditional(one.node, one.statement) or isinstance(first.at.loops[-1].node, ast.expr):
        return []
    name, line = _new_name(source, one.node), one.statement.lineno
    added = [edits.Patch(line, line - 1, [f"{indent}{name} = {source.code(one.node)}"])]
    return edits.together(added, edits.replace_all(source, [one.node, other.node], name))
