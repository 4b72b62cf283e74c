"""Environment variables and clocks."""

from envdoctor.sources.scan.library.table import function
from envdoctor.sources.scan.model.events import Elapsed, Setting, Wait
from envdoctor.sources.scan.model.state import Call, State
from envdoctor.sources.scan.model.values import NONE, Const, Ref, Thing, Value, constant, entries

ENVIRON = Ref("os.environ")
RANKS = ("LOCAL_RANK", "RANK", "SLURM_LOCALID", "OMPI_COMM_WORLD_LOCAL_RANK")


def set_variable(state: State, call: Call) -> None:
    """The arguments are its name and, unless it is removed, its value."""
    if isinstance(name := constant(call.get(0)), str):
        state.store(state.process, f"${name}", call.get(1) or NONE)
        state.emit(Setting(state.site(call.node), name, call.get(1)))


@function("os os.environ", "getenv get")
def get_variable(state: State, call: Call) -> Value:
    name, default = constant(call.get(0, "key")), call.get(1, "default")
    if name in RANKS:
        return Thing("rank")
    if isinstance(found := state.process.get(f"${name}"), Const):
        return found
    return Const(default.value, option=True) if isinstance(default, Const) else Thing(detail=ENVIRON)


@function("os os.environ", "putenv setdefault __setitem__")
def _set(state: State, call: Call) -> Value:
    set_variable(state, call)
    return state.new()


@function("os os.environ", "unsetenv pop")
def _unset(state: State, call: Call) -> Value:
    set_variable(state, Call(call.node, call.args[:1]))
    return Thing(detail=ENVIRON)


@function("os.environ", "update")
def update(state: State, call: Call) -> Value:
    for name, value in {**entries(call.get(0)), **call.keywords}.items():
        set_variable(state, Call(call.node, [Const(name), value]))
    return NONE


@function("time", "time time_ns perf_counter perf_counter_ns monotonic monotonic_ns clock")
@function("timeit", "default_timer")
@function("datetime.datetime", "now utcnow")
def _clock(state: State, call: Call) -> Value:
    reading = state.new("clock")
    reading.detail = state.site(call.node)
    return reading


@function("time", "sleep")
def _sleep(state: State, call: Call) -> Value:
    state.emit(Wait(state.site(call.node)))
    return NONE


@function("timeit", "timeit repeat")
def _timeit(state: State, call: Call) -> Value:
    if timed := call.get(0, "stmt"):
        start = state.site(call.node)
        state.repeat(call.node, lambda: state.call(timed, Call(call.node)))
        end = state.site(call.node)
        state.emit(Elapsed(end, start, end))
    return state.new()
