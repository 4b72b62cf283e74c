"""Edits that stop Sacred from keeping the output."""

import ast

from envdoctor.sources.scan.edits.patches import Patch, insert_before, remove, replace_node
from envdoctor.sources.scan.model.events import Setting, Site
from envdoctor.sources.scan.syntax import nodes_in


def without_filter(at: Site) -> list[Patch]:
    """Removes the statement that gives an experiment its filter."""
    statement = at.statement
    is_plain_call = isinstance(statement, ast.Expr) and statement.value is at.node
    is_plain_assignment = isinstance(statement, ast.Assign) and statement.targets == [at.node]
    return remove(at.source, statement) if is_plain_call or is_plain_assignment else []


def capture_off(experiment: Site, mode: Setting | None) -> list[Patch]:
    """Changes the capture mode that the program sets, or else sets one before the experiment is made."""
    if mode is None:
        if experiment.frame.scope.function:
            return []  # an import there would hide the file's own
        lines = ["import sacred", 'sacred.SETTINGS.CAPTURE_MODE = "no"']
        return insert_before(experiment.source, experiment.statement, lines)
    for node in nodes_in(mode.at.statement, ast.Constant):
        if node.value in ("sys", "fd"):
            return replace_node(mode.at.source, node, '"no"')
    return []
