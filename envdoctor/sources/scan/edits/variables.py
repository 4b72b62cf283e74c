"""Edits that set an environment variable earlier, or not at all."""

import ast
import re

from envdoctor.sources.scan.edits.blocks import position_beside, position_of
from envdoctor.sources.scan.edits.order import calls_own_code, handed_on, overlap, set_by
from envdoctor.sources.scan.edits.patches import Patch, indentation, move_to, remove, replace_span, with_argument
from envdoctor.sources.scan.library.pytorch import ANOMALY
from envdoctor.sources.scan.model.events import Aim, Move, Setting, Site, Trace, Work
from envdoctor.sources.scan.source import Source, Span
from envdoctor.sources.scan.syntax import dotted_names, nodes_in


def _uses_only_the_first_gpu(trace: Trace) -> bool:
    """Tells whether a program survives a renumbering of the GPUs, which a setting that takes effect brings."""
    devices = [move.target for move in trace.all(Move)]
    devices += [work.device for work in trace.all(Work)]
    devices += [aim.device for aim in trace.all(Aim)]
    return all(device.type == "cpu" or (device.index == 0 and not device.option) for device in devices)


def set_first(trace: Trace, setting: Setting, start: Site) -> list[Patch]:
    """Puts the statement that sets CUDA_VISIBLE_DEVICES before the one in its block that starts CUDA."""
    starting, own = start.parting(setting.at)
    source, statement = own.source, own.statement
    position = position_of(source, statement)
    if position is None or own is not setting.at.frame or hasattr(statement, "body"):
        return []
    number = position_beside(source, starting.statement, position.block)
    if number is None or number >= position.number or indentation(source, position.block[number]) is None:
        return []
    passed = position.block[number : position.number]
    needed = dotted_names(statement)
    if overlap(needed, set_by(passed) | handed_on(passed, own.scope)) or calls_own_code([statement], own.scope):
        return []
    if "cuda" in ast.unparse(statement) or "set_device" in source.text or not _uses_only_the_first_gpu(trace):
        return []
    return move_to(source, statement, passed[0].lineno)


def _without_entry(source: Source, root: ast.AST, variable: str) -> list[Patch]:
    """Takes a variable out of a dictionary, or out of a call's keywords, with the comma beside it."""
    spans = []
    for keyword in nodes_in(root, ast.keyword):
        if keyword.arg == variable:
            spans.append(source.span(keyword))
    for dictionary in nodes_in(root, ast.Dict):
        for key, value in zip(dictionary.keys, dictionary.values, strict=True):
            if isinstance(key, ast.Constant) and key.value == variable:
                spans.append(Span(*source.span(key)[:2], *source.span(value)[2:]))
    if not spans:
        return []
    span = spans[0]
    before, after = source.lines[span.first - 1][: span.start], source.lines[span.last - 1][span.end :]
    if comma := re.match(r", *", after):
        return replace_span(source, span._replace(end=span.end + comma.end()), "")
    if comma := re.search(r", *$", before):
        return replace_span(source, span._replace(start=comma.start()), "")
    return []


def switch_off(trace: Trace, setting: Setting) -> list[Patch]:
    """Takes out what turns a switch on, unless other code names the switch and may need it to be set."""
    source, statement = setting.at.source, setting.at.statement
    if isinstance(statement, ast.With) and isinstance(setting.at.node, ast.Call):
        return with_argument(source, setting.at.node, "mode", "False", position=0)
    if source.text.count(setting.variable) > 1:
        return []
    if any(other.at.statement is statement and other.variable != setting.variable for other in trace.all(Setting)):
        return _without_entry(source, source.tree, setting.variable)
    is_plain_call = isinstance(statement, ast.Expr) and statement.value is setting.at.node
    is_plain_assignment = isinstance(statement, ast.Assign) and statement.targets == [setting.at.node]
    # A helper that sets whichever variable it is given has other uses, and so has an update() from elsewhere.
    is_named_here = setting.variable == ANOMALY or setting.variable in source.code(statement)
    if (is_plain_call or is_plain_assignment) and is_named_here:
        return remove(source, statement)
    return _without_entry(source, source.tree, setting.variable)
