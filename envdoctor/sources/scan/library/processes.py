"""What starts other processes: multiprocessing, DataLoader workers and subprocess."""

import ast
from collections.abc import Callable

from envdoctor.sources.scan.library.table import function, method
from envdoctor.sources.scan.model.events import Child, Site
from envdoctor.sources.scan.model.state import Call, State
from envdoctor.sources.scan.model.values import (
    CPU,
    NONE,
    Const,
    Function,
    Kind,
    Thing,
    Value,
    constant,
    contents,
    entries,
    flattened,
    is_none,
    items,
    kind,
    on_gpu,
    place,
)

MULTIPROCESSING = "multiprocessing torch.multiprocessing"


def _start_method(state: State, context: Value | None) -> str | None:
    """None if it is not known. The default is that of Linux up to Python 3.13."""
    if isinstance(context, Thing) and context.kind == "context":
        context = context.parts[0]
    if is_none(context):
        context = state.process["start method"]
    return "fork" if is_none(context) else constant(context)


def _child(state: State, origin: Site, context: Value | None, body: Callable[[], object], loader: bool = False) -> None:
    with state.aside() as events:
        body()
    state.emit(Child(state.site(origin.node), origin, _start_method(state, context), events, loader))


def _prepared(state: State, made: Kind, call: Call, context: Value | None) -> Thing:
    thing = state.new(made)
    thing.detail = (state.site(call.node), call, context)
    return thing


def _arguments(call: Call, given: Value | None, keywords: Value | None = None) -> Call:
    listed = items(given)
    known = given is None or bool(listed and listed.exact)
    return Call(call.node, contents(given) if given and known else [], entries(keywords), not known)


@function(MULTIPROCESSING, "set_start_method")
def _set_start_method(state: State, call: Call) -> Value:
    state.store(state.process, "start method", call.get(0, "method") or NONE)
    return NONE


@function(MULTIPROCESSING, "get_context")
def _get_context(state: State, call: Call) -> Value:
    return state.new("context", [call.get(0, "method") or NONE])


@function(MULTIPROCESSING, "Process")
def _process(state: State, call: Call) -> Value:
    return _prepared(state, "process", call, None)


def subclass_of_process(state: State, instance: Thing, node: ast.AST) -> None:
    instance.kind, instance.detail = "process", (state.site(node), Call(node), None)


@method("process", "start")
def _start(state: State, process: Thing, name: str, call: Call) -> Value:
    origin, made, context = process.detail
    target = made.get(1, "target") or state.attribute(process, "run", call.node)
    arguments = _arguments(made, made.get(3, "args"), made.get(4, "kwargs"))
    _child(state, origin, context, lambda: state.call(target, arguments))
    return NONE


def _pool(state: State, call: Call, context: Value | None) -> Value:
    """Its workers are forked here, whatever they are given later. `Child.events` grows with that."""
    pool = _prepared(state, "pool", call, context)
    initializer = call.keywords.get("initializer", NONE)
    arguments = _arguments(call, call.keywords.get("initargs"))
    _child(state, pool.detail[0], context, lambda: state.call(initializer, arguments))
    pool.detail = state.events[-1]
    return pool


@function(f"{MULTIPROCESSING} multiprocessing.pool", "Pool")
def _plain_pool(state: State, call: Call) -> Value:
    return _pool(state, call, call.keywords.get("context"))


@function("concurrent.futures", "ProcessPoolExecutor")
def _executor(state: State, call: Call) -> Value:
    return _pool(state, call, call.get(1, "mp_context"))


@method("context", "Process Pool")
def _from_context(state: State, context: Thing, name: str, call: Call) -> Value:
    return _pool(state, call, context) if name == "Pool" else _prepared(state, "process", call, context)


@method("pool", "map imap imap_unordered map_async starmap starmap_async apply apply_async submit")
def _give_work(state: State, pool: Thing, name: str, call: Call) -> Value:
    if name == "submit":
        arguments = Call(call.node, call.args[1:], call.keywords, call.open)
    elif name.startswith("apply"):
        arguments = _arguments(call, call.get(1, "args"), call.get(2, "kwds"))
    else:
        item = state.element(call.get(1, "iterable") or NONE, call.node)
        arguments = _arguments(call, item) if name.startswith("star") else Call(call.node, [item], open=True)
    with state.aside() as events:
        state.call(call.get(0, "func") or NONE, arguments)
    pool.detail.events += events
    return state.new()


@function("torch.multiprocessing", "spawn start_processes")
def _spawn(state: State, call: Call) -> Value:
    arguments = _arguments(call, call.get(1, "args"))
    arguments.args.insert(0, Thing("rank"))
    context = call.keywords.get("start_method", Const("spawn"))
    _child(state, state.site(call.node), context, lambda: state.call(call.get(0, "fn") or NONE, arguments))
    return state.new()


@function("os", "fork")
def _fork(state: State, call: Call) -> Value:
    """The interpreter takes the branch for a result of 0 as the child's."""
    site = state.site(call.node)
    child = Child(site, site, "fork")
    state.emit(child)
    return Thing(detail=child)


@function("subprocess", "run call check_call check_output Popen")
@function("os", "system popen execv execve execvp execvpe execl execlp")
def _subprocess(state: State, call: Call) -> Value:
    site = state.site(call.node)
    state.emit(Child(site, site))
    return state.new()


@function("torch.utils.data torch.utils.data.dataloader", "DataLoader")
def _loader(state: State, call: Call) -> Value:
    return _prepared(state, "loader", call, call.keywords.get("multiprocessing_context"))


def _sample(state: State, dataset: Value | None, node: ast.AST, depth: int = 3) -> Value:
    if isinstance(dataset, Thing) and kind(dataset.parent) == "dataset":  # one of a split
        dataset = dataset.parent
    if isinstance(dataset, Thing) and dataset.cls:
        for name, arguments in (("__getitem__", [state.new()]), ("__iter__", [])):
            if isinstance(dataset.cls.find(name), Function):
                return state.call(state.attribute(dataset, name, node), Call(node, list(arguments)))
    if isinstance(dataset, Thing) and depth:
        if where := state.compute(node, [dataset, *dataset.parts], heavy=False):
            return state.new("tensor", at=where)
        inner = [each for each in flattened(dataset.parts) if isinstance(each, Thing) and (each.cls or each.parts)]
        return state.sequence([_sample(state, each, node, depth - 1) for each in inner[:3]])
    return NONE


def next_batch(state: State, loader: Thing, node: ast.AST) -> Thing:
    """Follows the data set and the collate function, in a worker if there are any."""
    origin, made, context = loader.detail
    results: list[Value] = []

    def load() -> None:
        state.call(made.keywords.get("worker_init_fn", NONE), Call(node, [state.new()]))
        results.append(_sample(state, made.get(0, "dataset"), origin.node))
        if collate := made.keywords.get("collate_fn"):
            results.append(state.call(collate, Call(node, [state.sequence(results[:1], exact=False)])))

    workers = made.get(5, "num_workers")
    if isinstance(count := constant(workers), int) and count > 0:
        _child(state, origin, context, load, loader=True)
    else:
        load()
    found = [each for each in flattened(results) if place(each) not in (None, CPU)]
    moved = next(filter(on_gpu, found), found[0] if found else None)
    return state.new("batch", at=place(moved) if moved else None if kind(made.get(0)) == "imported" else CPU)
