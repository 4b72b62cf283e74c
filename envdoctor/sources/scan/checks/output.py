"""The check for captured-output: Sacred keeps all the output, and handles it at every heartbeat."""

import math
from collections.abc import Iterator

from envdoctor.sources.scan.checks.mistake import Mistake
from envdoctor.sources.scan.edits import output as edits
from envdoctor.sources.scan.library.tracking import BEAT_INTERVAL, CAPTURE_MODE
from envdoctor.sources.scan.model.events import Backward, Made, Output, Setting, Site, Trace, Use
from envdoctor.sources.scan.model.values import Loop, constant

RULE = "captured-output"
MANY_LINES = 1000


def _is_steady(printing: Site, around_steps: set[Loop]) -> bool:
    """Tells whether a line is printed often. One for each epoch, or each hundredth step, adds up too slowly."""
    loops = [loop for loop in printing.loops if not loop.unrolled]
    if not loops or loops[-1] in around_steps:
        return False
    if math.prod(loop.rounds or MANY_LINES for loop in loops) < MANY_LINES:
        return False
    return all(guard.likelihood == "default" for guard in printing.guards[loops[0].guards :])


def _steady_output(trace: Trace, run: Site) -> Site | None:
    """Finds a line that prints at every step of a run."""
    around_steps: set[Loop] = set()
    for step in trace.after(Backward, run):
        around_steps.update(step.at.loops[:-1])
    for output in trace.after(Output, run):
        if _is_steady(output.at, around_steps):
            return output.at
    return None


def _is_turned_off(settings: dict[str, Setting]) -> bool:
    values = {variable: constant(setting.value) for variable, setting in settings.items()}
    return values.get(CAPTURE_MODE) == "no" or values.get(BEAT_INTERVAL) in (0, "0")


def captured_output(trace: Trace) -> Iterator[Mistake]:
    """Finds a filter that goes through all the output, or else a loop whose output an observer is handed."""
    experiments = [made for made in trace.all(Made) if made.subject.kind == "experiment"]
    settings = {setting.variable: setting for setting in trace.all(Setting)}
    if not experiments or _is_turned_off(settings):
        return
    uses = {use.name: use for use in trace.all(Use) if use.subject.kind == "experiment"}
    run, mode = uses.get("run"), settings.get(CAPTURE_MODE)
    steady = _steady_output(trace, run.at) if run else None

    if output_filter := uses.get("captured_out_filter"):
        at = output_filter.at
        if output_filter.value and at.tick >= trace.begins:
            patches = edits.without_filter(at)
            if steady:
                yield Mistake(RULE, "filter", at.frame, places={"printing": steady.frame}, patches=patches)
            else:
                yield Mistake(RULE, "filter-quiet", at.frame, patches=patches, mild=True)
    elif steady and steady.tick >= trace.begins and (mode or "observers" in uses):
        yield Mistake(RULE, "unfiltered", steady.frame, patches=edits.capture_off(experiments[-1].at, mode))
