"""Output, and Sacred, which captures it."""

import ast
from itertools import pairwise

from envdoctor.sources.scan.library.table import function, method
from envdoctor.sources.scan.model.events import Made, Output, Setting, Use
from envdoctor.sources.scan.model.state import Call, State
from envdoctor.sources.scan.model.values import (
    NONE,
    Const,
    Function,
    Ref,
    Thing,
    Value,
    constant,
    contents,
    entries,
    flattened,
    kind,
)

CAPTURE_MODE = "Sacred's capture mode"
BEAT_INTERVAL = "Sacred's beat interval"
SETTINGS = (Ref("sacred.SETTINGS"), Ref("sacred.settings.SETTINGS"))
COMMAND_DECORATORS = ("main", "automain", "command")
OPTIONS = {
    "--capture": CAPTURE_MODE,
    "-C": CAPTURE_MODE,
    "--beat-interval": BEAT_INTERVAL,
    "--beat_interval": BEAT_INTERVAL,
}


@function("builtins", "print")
@function("sys.stdout sys.stderr tqdm.tqdm tqdm.auto.tqdm", "write")
@function("logging", "info warning")
def _print(state: State, call: Call) -> Value:
    state.read(call.node, call.args)
    if not isinstance(call.keywords.get("file"), Thing):
        state.emit(Output(state.site(call.node)))
    return NONE


@function("logging", "getLogger")
def _logger(state: State, call: Call) -> Value:
    return state.new("logger")


@method("logger", "info warning")
def _log(state: State, logger: Thing, name: str, call: Call) -> Value:
    return _print(state, call)


@function("tqdm tqdm.auto tqdm.notebook", "tqdm")
def _progress(state: State, call: Call) -> Value:
    return state.new("progress", [call.get(0, "iterable") or state.new()])


@function("tqdm tqdm.auto tqdm.notebook", "trange")
def _progress_range(state: State, call: Call) -> Value:
    return state.new("progress", [state.new("range")])


@function("sacred sacred.experiment", "Experiment")
def _experiment(state: State, call: Call) -> Value:
    experiment = state.new("experiment")
    state.emit(Made(state.site(call.node), experiment))
    return experiment


def _note_options(state: State, call: Call) -> None:
    """Notes the options about capturing that a run is given, as a dictionary or as a command line."""
    given = list(entries(call.keywords.get("options")).items())
    words = []
    for argument in contents(call.get(0, "argv") or NONE):
        words += str(constant(argument)).split("=")
    for option, word in pairwise(words):
        given.append((option, Const(word)))
    for option, value in given:
        if option in OPTIONS:
            state.emit(Setting(state.site(call.node), OPTIONS[option], value))


def _run(state: State, experiment: Thing, call: Call) -> None:
    """Follows the command that the call names, or else the main function."""
    _note_options(state, call)
    command = experiment.slots.get(("command", constant(call.get(0)))) or experiment.slots.get(("command", None))
    if not isinstance(command, Function):
        return
    state.emit(Use(state.site(call.node), experiment, "run"))
    arguments = Call(call.node, open=True)
    if any(parameter.arg == "_log" for parameter in command.node.args.args):
        arguments.keywords["_log"] = state.new("logger")
    state.call(command, arguments)


def run_those_left(state: State) -> None:
    """Runs the experiments that the program has set up and not run, as whoever imports it will."""
    started = [event.subject for event in state.events if isinstance(event, Use) and event.name == "run"]
    for event in list(state.events):
        if isinstance(event, Made) and event.subject.kind == "experiment" and event.subject not in started:
            with state.at(event.at.frame):
                _run(state, event.subject, Call(event.at.node))


@method("experiment", "*")
def _experiment_method(state: State, experiment: Thing, name: str, call: Call) -> Value:
    given = call.get(0)
    if isinstance(given, Function) and name in ("main", "automain"):
        state.store(experiment.slots, ("command", None), given)
    elif isinstance(given, Function) and name == "command":
        state.store(experiment.slots, ("command", given.name), given)
    if name in ("run", "run_commandline", "automain"):
        _run(state, experiment, call)
    # As a decorator, it gives the function back.
    return given if isinstance(given, Function) else state.new()


def _keeps_all(state: State, output_filter: Value, node: ast.AST) -> bool:
    """Tells whether a filter hands on all the output. One that cuts it short is the cure."""
    if not isinstance(output_filter, Function):
        return isinstance(output_filter, Ref) or kind(output_filter) == "imported"
    text = Thing()
    with state.aside():
        result = state.call(output_filter, Call(node, [text]))
        is_cut = any(kind(value) == "slice" for value in (*text.slots.values(), *flattened([result])))
        return isinstance(result, Thing) and not is_cut
    return False


def set_filter(state: State, experiment: Thing, output_filter: Value, node: ast.AST) -> None:
    """Notes that an experiment is given a filter. The event has it as its value only if it keeps all the output."""
    keeps_all = _keeps_all(state, output_filter, node)
    state.emit(Use(state.site(node), experiment, "captured_out_filter", output_filter if keeps_all else None))
