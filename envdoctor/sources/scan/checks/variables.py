"""late-visible-devices and launch-blocking"""

import ast

from envdoctor.knowledge.switches import SWITCHES
from envdoctor.sources.scan import edits
from envdoctor.sources.scan.checks.base import Mistake, Mistakes, Names
from envdoctor.sources.scan.library.environment import ENVIRON
from envdoctor.sources.scan.library.pytorch import ANOMALY
from envdoctor.sources.scan.model.events import Child, Cuda, Frame, Setting, Site, Trace, Work
from envdoctor.sources.scan.model.values import Thing, constant
from envdoctor.sources.scan.source import Source


def cuda_start(trace: Trace, before: Site) -> Site | None:
    """The first thing to start CUDA on the way to a place."""
    return next((each.at for each in trace.all(Cuda) if each.at.tick < before.tick and each.at.goes_with(before)), None)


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


def _set_first(trace: Trace, source: Source, setting: Setting, start: Site) -> list[edits.Patch]:
    """The statement itself, or the call of a function that does nothing else."""
    *callers, own = setting.at.frames
    alone = len(edits.block_of(source, own.statement)) == 1 and callers and isinstance(callers[-1].statement, ast.Expr)
    frames = [own, *(callers[-1:] if alone else [])]
    return next(filter(None, (_moved_up(trace, source, setting, frame, start) for frame in frames)), [])


def late_visible_devices(trace: Trace, source: Source) -> Mistakes:
    settings = [each for each in trace.own(Setting) if each.variable == "CUDA_VISIBLE_DEVICES"]
    restored = any(
        each.value is None or (isinstance(each.value, Thing) and each.value.detail == ENVIRON) for each in settings
    )
    for setting in [] if restored else settings:
        if any(each.at.tick > setting.at.tick and not each.loader for each in trace.all(Child)):
            continue  # it is for the new process
        frame = setting.at.frames[-1]
        loops = [loop for loop in setting.at.loops if not loop.unrolled and isinstance(setting.value, Thing)]
        in_loop = (each.at for each in trace.all(Cuda) if loops and loops[-1] in each.at.loops)
        start = cuda_start(trace, setting.at)
        if start and any(each.at.node is frame.node and each.at.tick < start.tick for each in settings):
            yield Mistake("late-visible-devices", "again", frame, {"start": source.place(start.node)})
        elif start:
            patches = _set_first(trace, source, setting, start)
            case = "late" if any(each.at is start and each.required for each in trace.all(Cuda)) else "late-check"
            yield Mistake("late-visible-devices", case, frame, {"start": source.place(start.node)}, patches)
        elif start := next(in_loop, None):
            yield Mistake("late-visible-devices", "again", frame, {"start": source.place(start.node)})


def is_on(setting: Setting) -> bool:
    return constant(setting.value) in ((True,) if setting.variable == ANOMALY else ("1",))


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


def _switch_off(trace: Trace, source: Source, setting: Setting) -> list[edits.Patch]:
    statement = setting.at.statement
    if isinstance(statement, ast.With) and isinstance(setting.at.node, ast.Call):
        return edits.with_argument(source, setting.at.node, "mode", "False", position=0)
    if all(each.variable == setting.variable for each in trace.all(Setting) if each.at.statement is statement):
        return [] if hasattr(statement, "body") else edits.comment_out(source, statement)
    nodes = (node for root in (statement, source.tree) for node in ast.walk(root))
    return next(filter(None, (_without_entry(source, node, setting.variable) for node in nodes)), [])


def launch_blocking(trace: Trace, source: Source) -> Mistakes:
    settings = [each for each in trace.own(Setting) if each.variable in (*SWITCHES, ANOMALY)]
    # A function that nothing here calls, and that does nothing else with the GPU, is a switch for its caller.
    if trace.begins and not any(trace.own(Work)):
        return
    for setting in settings:
        later = [each for each in settings if each.variable == setting.variable and each.at.tick > setting.at.tick]
        if is_on(setting) and setting.at.by_default and all(is_on(each) or not each.at.by_default for each in later):
            start = cuda_start(trace, setting.at) if setting.variable == "CUDA_LAUNCH_BLOCKING" else None
            case = "in-code-late" if start else "anomaly" if setting.variable == ANOMALY else "in-code"
            values = {"variable": setting.variable, **({"start": source.place(start.node)} if start else {})}
            yield Mistake("launch-blocking", case, setting.at.frames[-1], values, _switch_off(trace, source, setting))
