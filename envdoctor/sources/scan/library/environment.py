"""Environment variables and clocks."""

from envdoctor.sources.scan.library.table import function
from envdoctor.sources.scan.model.events import Elapsed, Setting
from envdoctor.sources.scan.model.joins import as_default
from envdoctor.sources.scan.model.state import Call, State
from envdoctor.sources.scan.model.things import Clock, InheritedVariable
from envdoctor.sources.scan.model.values import NONE, Const, Ref, Thing, Value, constant, entries

ENVIRON = Ref("os.environ")
RANKS = ("LOCAL_RANK", "RANK", "SLURM_LOCALID", "OMPI_COMM_WORLD_LOCAL_RANK")


def set_variable(state: State, call: Call) -> None:
    """Sets a variable. The call's arguments are its name and, unless it is removed, its value."""
    name = constant(call.get(0))
    if isinstance(name, str):
        state.store(state.process, f"${name}", call.get(1) or NONE)
        state.emit(Setting(state.site(call.node), name, call.get(1)))


@function("os os.environ", "getenv get")
def get_variable(state: State, call: Call) -> Value:
    """Reads a variable. One that the program has not set is an option, with the default that the call gives."""
    name, default = constant(call.get(0, "key")), call.get(1, "default")
    if name in RANKS:
        return Thing("rank")
    found = state.process.get(f"${name}")
    if isinstance(found, Const):
        return found
    if isinstance(default, Const):
        return as_default(default)
    return InheritedVariable()


@function("os os.environ", "putenv setdefault __setitem__")
def _set(state: State, call: Call) -> Value:
    set_variable(state, call)
    return state.new()


@function("os os.environ", "unsetenv pop")
def _unset(state: State, call: Call) -> Value:
    set_variable(state, Call(call.node, call.args[:1]))
    return InheritedVariable()


@function("os.environ", "update")
def update(state: State, call: Call) -> Value:
    for name, value in (entries(call.get(0)) | call.keywords).items():
        set_variable(state, Call(call.node, [Const(name), value]))
    return NONE


@function("time", "time time_ns perf_counter perf_counter_ns monotonic monotonic_ns clock")
@function("timeit", "default_timer")
@function("datetime.datetime", "now utcnow")
def _clock(state: State, call: Call) -> Value:
    return Clock("clock", state.varies, read_at=state.site(call.node))


@function("time", "sleep")
def _sleep(state: State, call: Call) -> Value:
    state.wait(call.node)
    return NONE


@function("timeit", "timeit repeat")
def _timeit(state: State, call: Call) -> Value:
    if timed := call.get(0, "stmt"):
        start = state.site(call.node)
        state.repeat(call.node, lambda: state.call(timed, Call(call.node)))
        end = state.site(call.node)
        state.emit(Elapsed(end, start, end))
    return state.new()
