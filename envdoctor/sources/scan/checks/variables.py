"""The checks of environment variables: late-visible-devices and launch-blocking."""

import re
from collections.abc import Iterator

from envdoctor.knowledge.switches import SWITCHES
from envdoctor.sources.scan.checks.mistake import Mistake
from envdoctor.sources.scan.edits import variables as edits
from envdoctor.sources.scan.library.pytorch import ANOMALY
from envdoctor.sources.scan.model.events import Child, Cuda, Setting, Trace, Work
from envdoctor.sources.scan.model.joins import same
from envdoctor.sources.scan.model.things import InheritedVariable
from envdoctor.sources.scan.model.values import Const, Thing, constant, varying
from envdoctor.sources.scan.syntax import lines_spanned

FOR_DEBUGGING = re.compile("debug|test|anomal|determin|profil|check", re.IGNORECASE)
LONGEST_SWITCH = 12
STARTS_PROCESSES = (r"spawn\(", r"Process\(", r"Popen\(")


def _is_for_a_child(trace: Trace, setting: Setting) -> bool:
    """Tells whether a new process may be meant. Another file may start it where the script was not followed."""
    if any(not child.loader for child in trace.after(Child, setting.at)):
        return True
    others = {frame.source for frame in setting.at.frames} - {setting.at.entry}
    return any(source.outline.mentions(STARTS_PROCESSES) for source in others)


def _start_in_an_earlier_round(trace: Trace, setting: Setting) -> Cuda | None:
    """Finds a start of CUDA in a loop that chooses other GPUs in each round."""
    loops = [loop for loop in setting.at.loops if not loop.unrolled]
    if loops and isinstance(setting.value, Thing):
        for call in trace.all(Cuda):
            if loops[-1] in call.at.loops:
                return call
    return None


def _may_repeat(earlier: Setting, later: Setting) -> bool:
    """Tells whether a setting may only choose the same GPUs again, as a helper does that is called twice."""
    if earlier.value and later.value and same(earlier.value, later.value):
        return True
    is_unknown = not isinstance(later.value, Const) and not varying([later.value])
    return is_unknown and earlier.at.node is later.at.node


def _late_setting(trace: Trace, setting: Setting, settings: list[Setting]) -> Mistake | None:
    start = trace.cuda_start(setting.at)
    in_time = [other for other in settings if start and other.at.tick < start.at.tick]
    if any(_may_repeat(other, setting) for other in in_time):
        return None
    if start is None:
        start = _start_in_an_earlier_round(trace, setting)
        case = "again"
    elif any(other.at.node is setting.at.node for other in in_time):
        case = "again"
    elif start.required:
        case = "late"
    else:
        case = "late-check"
    # What a helper in another file is given a second time is seldom known to differ.
    if start is None or (case == "again" and setting.at.source is not setting.at.entry):
        return None
    patches = []
    if case != "again" and len(settings) == 1:
        patches = edits.set_first(trace, setting, start.at)
    return Mistake("late-visible-devices", case, setting.at.frame, places={"start": start.at.frame}, patches=patches)


def late_visible_devices(trace: Trace) -> Iterator[Mistake]:
    """Finds where CUDA_VISIBLE_DEVICES is set once it has no effect any more."""
    settings = [setting for setting in trace.own(Setting) if setting.variable == "CUDA_VISIBLE_DEVICES"]
    if any(setting.value is None or isinstance(setting.value, InheritedVariable) for setting in settings):
        return  # code that restores the variable sets it for something else, such as a test
    for setting in settings:
        if not _is_for_a_child(trace, setting) and (mistake := _late_setting(trace, setting, settings)):
            yield mistake


def is_on(setting: Setting) -> bool:
    """Tells whether a setting turns a switch on."""
    on = True if setting.variable == ANOMALY else "1"
    return bool(constant(setting.value) == on)


def _stays_on(trace: Trace, setting: Setting) -> bool:
    for later in trace.after(Setting, setting.at):
        if later.variable == setting.variable and later.at.by_default and not is_on(later):
            return False
    return True


def _is_up_to_a_caller(trace: Trace, setting: Setting) -> bool:
    """Tells whether a function that nothing calls is itself a switch: it is for debugging, or does little else."""
    if not trace.begins or trace.own(Work):
        return False
    functions = [frame.scope.function for frame in setting.at.frames if frame.scope.function]
    if not functions or any(FOR_DEBUGGING.search(function.name) for function in functions):
        return True
    return lines_spanned(functions[0].node) <= LONGEST_SWITCH


def _switch_left_on(trace: Trace, setting: Setting) -> Mistake:
    patches = edits.switch_off(trace, setting)
    mistake = Mistake("launch-blocking", "in-code", setting.at.frame, {"variable": setting.variable}, patches=patches)
    if setting.variable == ANOMALY:
        mistake.case = "anomaly"
    elif setting.variable == "CUDA_LAUNCH_BLOCKING" and (start := trace.cuda_start(setting.at)):
        mistake.case = "in-code-late"
        mistake.places["start"] = start.at.frame
    return mistake


def launch_blocking(trace: Trace) -> Iterator[Mistake]:
    """Finds the debugging switches that a run with no options turns on, and leaves on."""
    for setting in trace.own(Setting):
        is_switch = setting.variable in (*SWITCHES, ANOMALY)
        if not is_switch or not is_on(setting) or not setting.at.by_default:
            continue
        if _stays_on(trace, setting) and not _is_up_to_a_caller(trace, setting):
            yield _switch_left_on(trace, setting)
