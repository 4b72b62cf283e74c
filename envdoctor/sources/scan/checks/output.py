"""captured-output"""

import ast
import math

from envdoctor.sources.scan import edits
from envdoctor.sources.scan.checks.base import Mistake, Mistakes
from envdoctor.sources.scan.library.tracking import BEAT_INTERVAL, CAPTURE_MODE
from envdoctor.sources.scan.model.events import Backward, Foreign, Output, Setting, Site, Trace, Use
from envdoctor.sources.scan.model.values import Loop, constant
from envdoctor.sources.scan.source import Source

MANY_LINES = 1000


def _capture_off(source: Source, made: Use, mode: Setting | None) -> list[edits.Patch]:
    if mode is None:
        lines = ["import sacred", 'sacred.SETTINGS.CAPTURE_MODE = "no"']
        return edits.insert_before(source, made.at.statement, lines)
    values = [each for each in ast.walk(mode.at.statement) if isinstance(each, ast.Constant)]
    return next((edits.replace(source, each, '"no"') for each in values if each.value in ("sys", "fd")), [])


def _is_steady(at: Site, around_steps: set[Loop]) -> bool:
    """A line for each epoch, or for every hundredth step, adds up too slowly to matter."""
    loops = [loop for loop in at.loops if not loop.unrolled]
    if not loops or loops[-1] in around_steps or math.prod(loop.rounds or MANY_LINES for loop in loops) < MANY_LINES:
        return False
    return all(guard.likelihood == "default" for guard in at.guards[loops[0].guards :])


def captured_output(trace: Trace, source: Source) -> Mistakes:
    uses = {each.name: each for each in trace.all(Use) if each.subject.kind == "experiment"}
    settings = {each.variable: each for each in trace.all(Setting)}
    mode, beat = settings.get(CAPTURE_MODE), settings.get(BEAT_INTERVAL)
    if "" not in uses or (mode and constant(mode.value) == "no") or (beat and constant(beat.value) in (0, "0")):
        return
    run = uses.get("run")
    during = [each for each in trace.events if run and each.at.tick > run.at.tick]
    around_steps = {loop for each in during if isinstance(each, Backward) for loop in each.at.loops[:-1]}
    steady = next((each for each in during if isinstance(each, Output) and _is_steady(each.at, around_steps)), None)
    if (chosen := uses.get("captured_out_filter")) and chosen.value:
        if chosen.at.tick >= trace.begins:
            unseen = run is None or any(isinstance(each, Foreign) for each in during)
            patches = edits.comment_out(source, chosen.at.statement)
            yield Mistake(
                "captured-output", "filter" if steady or unseen else "filter-quiet", chosen.at.frames[-1], {}, patches
            )
    elif steady and not chosen and (mode or "observers" in uses) and steady.at.tick >= trace.begins:
        patches = _capture_off(source, uses[""], mode)
        yield Mistake("captured-output", "unfiltered", steady.at.frames[-1], {}, patches)
