"""What starts other processes: multiprocessing, DataLoader workers and subprocess."""

import ast
from collections.abc import Callable

from envdoctor.sources.scan.library.table import function, method
from envdoctor.sources.scan.model.events import Child, Site
from envdoctor.sources.scan.model.state import Call, State
from envdoctor.sources.scan.model.things import ForkResult, Launcher, Pool
from envdoctor.sources.scan.model.values import (
    CPU,
    NONE,
    Const,
    Device,
    Kind,
    Thing,
    Value,
    constant,
    entries,
    exact_items,
    flattened,
    is_none,
    kind,
    places,
    things_among,
)

MULTIPROCESSING = "multiprocessing torch.multiprocessing"
MOST_INNER_DATASETS = 3


def _start_method(state: State, context: Value | None) -> str | None:
    """Gives the way in which a process starts, if it is known. The default is that of Linux up to Python 3.13."""
    if isinstance(context, Thing) and context.kind == "context":
        context = context.parts[0]
    if is_none(context):
        context = state.process["start method"]
    if is_none(context):
        return "fork"
    name: str | None = constant(context)
    return name


def _start_child(state: State, origin: Site, context: Value | None, body: Callable[[], object]) -> Child:
    """Follows what a new process does, and notes its start."""
    with state.aside() as events:
        body()
    child = Child(state.site(state.statement), origin, _start_method(state, context), events)
    state.emit(child)
    return child


def launcher(state: State, made: Kind, call: Call, context: Value | None = None) -> Launcher:
    return Launcher(made, state.varies, origin=state.site(call.node), arguments=call, context=context)


def _arguments(call: Call, positional: Value | None, keywords: Value | None = None) -> Call:
    """Makes a call from `args=` and `kwargs=`."""
    if positional is None:
        return Call(call.node, [], entries(keywords))
    listed = exact_items(positional)
    return Call(call.node, list(listed or ()), entries(keywords), open=listed is None)


@function(MULTIPROCESSING, "set_start_method")
def _set_start_method(state: State, call: Call) -> Value:
    state.store(state.process, "start method", call.get(0, "method") or NONE)
    return NONE


@function(MULTIPROCESSING, "get_context")
def _get_context(state: State, call: Call) -> Value:
    return state.new("context", [call.get(0, "method") or NONE])


@function(MULTIPROCESSING, "Process")
def _process(state: State, call: Call) -> Value:
    return launcher(state, "process", call)


@method("process", "start")
def _start(state: State, process: Thing, name: str, call: Call) -> Value:
    if isinstance(process, Launcher):
        made = process.arguments
        target = made.get(1, "target") or state.attribute(process, "run", call.node)
        arguments = _arguments(call, made.get(3, "args"), made.get(4, "kwargs"))
        _start_child(state, process.origin, process.context, lambda: state.call(target, arguments))
    return NONE


def _pool(state: State, call: Call, context: Value | None) -> Value:
    """Makes a pool. Its workers are forked here, whatever they are given later."""
    initializer = call.keywords.get("initializer", NONE)
    arguments = _arguments(call, call.keywords.get("initargs"))
    workers = _start_child(state, state.site(call.node), context, lambda: state.call(initializer, arguments))
    return Pool("pool", state.varies, workers=workers)


@function(f"{MULTIPROCESSING} multiprocessing.pool", "Pool")
def _plain_pool(state: State, call: Call) -> Value:
    return _pool(state, call, call.keywords.get("context"))


@function("concurrent.futures", "ProcessPoolExecutor")
def _executor(state: State, call: Call) -> Value:
    return _pool(state, call, call.get(1, "mp_context"))


@method("context", "Process Pool")
def _from_context(state: State, context: Thing, name: str, call: Call) -> Value:
    if name == "Pool":
        return _pool(state, call, context)
    return launcher(state, "process", call, context)


def _task_arguments(state: State, name: str, call: Call) -> Call:
    """Gives what a pool's method, such as map(), passes to the function."""
    if name == "submit":
        return Call(call.node, call.args[1:], call.keywords, call.open)
    if name.startswith("apply"):
        return _arguments(call, call.get(1, "args"), call.get(2, "kwds"))
    item = state.element(call.get(1, "iterable") or NONE, call.node)
    if name.startswith("star"):
        return _arguments(call, item)
    return Call(call.node, [item], open=True)


@method("pool", "map imap imap_unordered map_async starmap starmap_async apply apply_async submit")
def _give_work(state: State, pool: Thing, name: str, call: Call) -> Value:
    if isinstance(pool, Pool):
        arguments = _task_arguments(state, name, call)
        with state.aside() as events:
            state.call(call.get(0, "func") or NONE, arguments)
        pool.workers.events += events
    return state.new()


@function("torch.multiprocessing", "spawn start_processes")
def _spawn(state: State, call: Call) -> Value:
    target = call.get(0, "fn") or NONE
    arguments = _arguments(call, call.get(1, "args"))
    arguments.args.insert(0, Thing("rank"))
    context = call.keywords.get("start_method", Const("spawn"))
    _start_child(state, state.site(call.node), context, lambda: state.call(target, arguments))
    return state.new()


@function("os", "fork")
def _fork(state: State, call: Call) -> Value:
    site = state.site(call.node)
    child = Child(site, site, "fork")
    state.emit(child)
    return ForkResult(child=child)


@function("subprocess", "run call check_call check_output Popen")
@function("os", "system popen execv execve execvp execvpe execl execlp")
def _subprocess(state: State, call: Call) -> Value:
    site = state.site(call.node)
    state.emit(Child(site, site))
    return state.new()


@function("torch.utils.data torch.utils.data.dataloader", "DataLoader")
def _loader(state: State, call: Call) -> Value:
    return launcher(state, "loader", call, call.keywords.get("multiprocessing_context"))


def _sample(state: State, dataset: Value | None, node: ast.AST, depth: int = 3) -> Value:
    """Takes one sample from a data set, or from those that it wraps."""
    if not isinstance(dataset, Thing):
        return NONE
    if dataset.parent and dataset.parent.kind == "dataset":  # one part of a split
        dataset = dataset.parent
    if dataset.has_method("__getitem__"):
        return state.call(state.attribute(dataset, "__getitem__", node), Call(node, [state.new()]))
    if dataset.has_method("__iter__"):
        return state.call(state.attribute(dataset, "__iter__", node), Call(node))
    if not depth:
        return NONE
    if where := state.compute(node, [dataset, *dataset.parts], heavy=False):
        return state.new("tensor", at=where)
    wrapped = [part for part in things_among(flattened(dataset.parts)) if part.cls or part.parts]
    return state.sequence([_sample(state, inner, node, depth - 1) for inner in wrapped[:MOST_INNER_DATASETS]])


def _place_of_batch(loaded: list[Value], dataset: Value | None) -> Device | None:
    """Gives the device of a batch: the CPU, unless the data set moves its samples or may do so unseen."""
    elsewhere = [device for device in places(flattened(loaded)) if device != CPU]
    for device in elsewhere:
        if device.type == "cuda":
            return device
    if elsewhere:
        return elsewhere[0]
    return None if kind(dataset) == "imported" else CPU


def next_batch(state: State, loader: Launcher, node: ast.AST) -> Thing:
    """Follows the data set and the collate function, in a worker if there are any, and gives the batch."""
    made = loader.arguments
    loaded: list[Value] = []

    def load() -> None:
        state.call(made.keywords.get("worker_init_fn", NONE), Call(node, [state.new()]))
        with state.at(loader.origin.frame):
            sample = _sample(state, made.get(0, "dataset"), loader.origin.node)
        loaded.append(sample)
        if collate := made.keywords.get("collate_fn"):
            loaded.append(state.call(collate, Call(node, [state.sequence([sample], exact=False)])))

    workers = constant(made.get(5, "num_workers"))
    if isinstance(workers, int) and workers > 0:
        _start_child(state, loader.origin, loader.context, load).loader = True
    else:
        load()
    return state.new("batch", at=_place_of_batch(loaded, made.get(0)))
