"""Edits that do without a fork."""

import ast
import re

from envdoctor.sources.scan.edits.names import Names
from envdoctor.sources.scan.edits.order import set_by
from envdoctor.sources.scan.edits.patches import Patch, replace_node, with_argument, with_import
from envdoctor.sources.scan.model.events import Child, Site, Trace
from envdoctor.sources.scan.model.values import Ref
from envdoctor.sources.scan.source import Source
from envdoctor.sources.scan.syntax import Definition, dotted, is_main_guard, loaded_names, nodes_in, stored_names

# With any of these, a loader needs its workers, or cannot take tensors that are on a GPU.
LOADER_OPTIONS = {
    "persistent_workers",
    "prefetch_factor",
    "multiprocessing_context",
    "timeout",
    "pin_memory",
    "worker_init_fn",
}
# What is made for forked processes cannot be shared with spawned ones, and a lambda cannot be sent to them.
TIED_TO_FORK = re.compile(
    r"\b(\w*Queue|R?Lock|\w*Semaphore|Event|Condition|Barrier|Value|Array|lambda|global|nonlocal)\b"
)


def _can_spawn(source: Source) -> bool:
    """Tells whether a script's functions work in a spawned process.

    Such a process imports the script again, so it lacks what the main guard and other functions define.
    """
    if TIED_TO_FORK.search(source.text):
        return False
    guarded: set[str] = set()
    used: set[str] = set()
    for statement in source.tree.body:
        inner = [node for node in nodes_in(statement, ast.FunctionDef) if node is not statement]
        if inner and not isinstance(statement, ast.ClassDef):
            return False
        if is_main_guard(statement):
            guarded |= set_by([statement])
        elif isinstance(statement, Definition):
            parameters = {parameter.arg for parameter in nodes_in(statement, ast.arg)}
            used |= loaded_names(statement) - stored_names(statement) - parameters
    return guarded.isdisjoint(used)


def _spawned(trace: Trace, origin: Site, call: ast.Call) -> list[Patch]:
    source = origin.source
    function = dotted(call.func) or ""
    made = function.rpartition(".")[2]
    if made == "start_processes":
        return with_argument(source, call, "start_method", '"spawn"')
    names = Names(trace, origin)
    get_context = names.library("multiprocessing.get_context") or names.library("torch.multiprocessing.get_context")
    context = f'{get_context or "multiprocessing.get_context"}("spawn")'
    if made in ("Process", "Pool") and isinstance(origin.frame.scope.find(function), Ref):
        patches = replace_node(source, call.func, f"{context}.{made}")
    elif made == "ProcessPoolExecutor":
        patches = with_argument(source, call, "mp_context", context, position=1)
    else:
        return []
    return patches if get_context else with_import(source, "multiprocessing", patches)


def without_fork(trace: Trace, child: Child) -> list[Patch]:
    """Loads the data in the main process, or spawns the process in place of forking it."""
    origin, call = child.origin, child.origin.node
    if not isinstance(call, ast.Call):
        return []
    if child.loader:
        if any(keyword.arg is None or keyword.arg in LOADER_OPTIONS for keyword in call.keywords):
            return []
        return with_argument(origin.source, call, "num_workers", "0", position=5)
    in_one_file = all(frame.source is origin.source for event in child.events for frame in event.at.frames)
    if origin.under_main and in_one_file and _can_spawn(origin.source):
        return _spawned(trace, origin, call)
    return []
