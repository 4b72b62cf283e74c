"""Edits that do without a fork."""

import ast

from envdoctor.sources.scan.edits import patches as edits
from envdoctor.sources.scan.edits.names import Names
from envdoctor.sources.scan.model.events import Child, Trace
from envdoctor.sources.scan.source import Source


def without_fork(trace: Trace, source: Source, child: Child) -> list[edits.Patch]:
    """A spawned process imports the script again, which works only if that starts its work under a main guard."""
    call, names = child.origin.node, Names(trace, child.origin.frames[-1], child.origin.tick)
    if not isinstance(call, ast.Call):
        return []
    if child.loader:
        needs_workers = {"persistent_workers", "prefetch_factor", "multiprocessing_context"}
        can_spawn = child.origin.under_main and not any(isinstance(each, ast.Lambda) for each in ast.walk(call))
        if not can_spawn and not needs_workers & {each.arg for each in call.keywords}:
            return edits.with_argument(source, call, "num_workers", "0", position=5)
        return edits.with_argument(source, call, "multiprocessing_context", '"spawn"') if can_spawn else []
    context = names.library("multiprocessing.get_context") or names.library("torch.multiprocessing.get_context")
    made = call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")
    if not child.origin.under_main:
        return []
    if made == "start_processes":
        return edits.with_argument(source, call, "start_method", '"spawn"')
    spawning = f'{context or "multiprocessing.get_context"}("spawn")'
    if made in ("Process", "Pool"):
        patches = edits.replace(source, call.func, f"{spawning}.{made}")
    else:
        patches = edits.with_argument(source, call, "mp_context", spawning) if made == "ProcessPoolExecutor" else []
    return patches if context else edits.with_import(source, "multiprocessing", patches)
