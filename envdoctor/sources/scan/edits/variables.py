"""Edits that set a variable earlier, or not at all."""

import ast

from envdoctor.sources.scan.edits import patches as edits
from envdoctor.sources.scan.edits.names import Names
from envdoctor.sources.scan.model.events import Frame, Setting, Site, Trace
from envdoctor.sources.scan.source import Source


def _moved_up(trace: Trace, source: Source, setting: Setting, frame: Frame, start: Site) -> list[edits.Patch]:
    """Moves a statement to the innermost place that comes before the start and has what it needs."""
    statement = frame.statement
    if not edits.stands_alone(source, statement) or hasattr(statement, "body"):
        return []
    indent = edits.indentation(source, statement) or ""
    lines = [line.removeprefix(indent) for line in edits.written(source, statement)]
    own = Names(trace, frame, setting.at.tick).values
    used = [each.id for each in ast.walk(statement) if isinstance(each, ast.Name) and each.id in own]
    for earlier in reversed(start.frames):
        names = Names(trace, earlier, start.tick).values
        if all(names.get(name) == own[name] for name in used):
            moved = edits.insert_before(source, earlier.statement, lines)
            return edits.together(moved, edits.comment_out(source, statement))
    return []


def set_first(trace: Trace, source: Source, setting: Setting, start: Site) -> list[edits.Patch]:
    """The statement itself, or the call of a function that does nothing else."""
    *callers, own = setting.at.frames
    alone = len(edits.block_of(source, own.statement)) == 1 and callers and isinstance(callers[-1].statement, ast.Expr)
    frames = [own, *(callers[-1:] if alone else [])]
    return next(filter(None, (_moved_up(trace, source, setting, frame, start) for frame in frames)), [])


def _without_entry(source: Source, node: ast.AST, variable: str) -> list[edits.Patch]:
    """Takes a variable out of a dictionary, or out of a call's keywords."""
    if isinstance(node, ast.Dict):
        pairs = list(zip(node.keys, node.values, strict=True))
        kept = [(key, value) for key, value in pairs if getattr(key, "value", None) != variable]
        code = (
            f"{source.code(key)}: {source.code(value)}" if key else f"**{source.code(value)}" for key, value in kept
        )
        return edits.replace(source, node, "{" + ", ".join(code) + "}") if kept != pairs else []
    if isinstance(node, ast.Call) and any(each.arg == variable for each in node.keywords):
        code = (source.code(each) for each in (*node.args, *(each for each in node.keywords if each.arg != variable)))
        return edits.replace(source, node, f"{source.code(node.func)}({', '.join(code)})")
    return []


def switch_off(trace: Trace, source: Source, setting: Setting) -> list[edits.Patch]:
    statement = setting.at.statement
    if isinstance(statement, ast.With) and isinstance(setting.at.node, ast.Call):
        return edits.with_argument(source, setting.at.node, "mode", "False", position=0)
    if all(each.variable == setting.variable for each in trace.all(Setting) if each.at.statement is statement):
        return [] if hasattr(statement, "body") else edits.comment_out(source, statement)
    nodes = (node for root in (statement, source.tree) for node in ast.walk(root))
    return next(filter(None, (_without_entry(source, node, setting.variable) for node in nodes)), [])
