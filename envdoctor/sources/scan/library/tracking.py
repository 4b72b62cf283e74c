"""Output, and Sacred, which captures it."""

from itertools import pairwise

from envdoctor.sources.scan.library.table import function, method
from envdoctor.sources.scan.model.events import Output, Setting, Use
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
    state.emit(Use(state.site(call.node), experiment, ""))
    return experiment


@method("experiment", "*")
def _experiment_method(state: State, experiment: Thing, name: str, call: Call) -> Value:
    """As a decorator, it gives the function back."""
    given = call.get(0)
    if name in ("main", "automain", "command") and isinstance(given, Function):
        state.store(
            experiment.slots, ("command", getattr(given.node, "name", "") if name == "command" else None), given
        )
    if name in ("run", "run_commandline", "automain"):
        for option, value in entries(call.keywords.get("options")).items():
            if option in OPTIONS:
                state.emit(Setting(state.site(call.node), OPTIONS[option], value))
        words = [word for each in contents(call.get(0, "argv") or NONE) for word in str(constant(each)).split("=")]
        for option, word in pairwise(words):
            if option in OPTIONS:
                state.emit(Setting(state.site(call.node), OPTIONS[option], Const(word)))
        if isinstance(
            main := experiment.slots.get(("command", constant(given))) or experiment.slots.get(("command", None)),
            Function,
        ):
            state.emit(Use(state.site(call.node), experiment, "run"))
            parameters = [each.arg for each in main.node.args.args]
            state.call(main, Call(call.node, [], {"_log": state.new("logger")} if "_log" in parameters else {}, True))
    return given if isinstance(given, Function) else state.new()


def set_filter(state: State, experiment: Thing, call: Call) -> None:
    """Notes a filter that hands on all the output. One that cuts it short is the cure."""
    given = call.args[0]
    keeps = isinstance(given, Ref) or kind(given) == "imported"
    if isinstance(given, Function):
        text = Thing()
        with state.aside():
            result = state.call(given, Call(call.node, [text]))
            cut = any(kind(each) == "slice" for each in (*text.slots.values(), *flattened([result])))
            keeps = isinstance(result, Thing) and not cut
    state.emit(Use(state.site(call.node), experiment, "captured_out_filter", given if keeps else None))
