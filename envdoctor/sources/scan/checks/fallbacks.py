"""The check for unguarded-cuda: code that falls back to the CPU, and still calls CUDA."""

import ast
from collections.abc import Iterator

from envdoctor.sources.scan.checks.mistake import Mistake
from envdoctor.sources.scan.edits import devices as edits
from envdoctor.sources.scan.model.events import Cuda, Fallback, Move, Site, Trace, Uncalled, Work
from envdoctor.sources.scan.model.values import CPU, as_device
from envdoctor.sources.scan.syntax import method_name

RULE = "unguarded-cuda"


def _is_overruled(choice: Site) -> bool:
    """Tells whether the variable that holds a choice of the CPU is later set to a GPU outright."""
    for target in getattr(choice.statement, "targets", []):
        if isinstance(target, ast.Name):
            device = as_device(choice.frame.scope.slots.get(target.id))
            if device and device.type == "cuda":
                return True
    return False


def _uses_gpu_by_default(trace: Trace) -> bool:
    uploads = [move for move in trace.all(Move) if move.target.type == "cuda"]
    return any(event.at.by_default for event in (*uploads, *trace.all(Work)))


def _fallback(trace: Trace) -> Site | None:
    """Finds where the code chooses the CPU."""
    moves_to_cpu = [move for move in trace.own(Move) if move.target == CPU and method_name(move.at.node) == "to"]
    candidates = []
    for fallback in trace.all(Fallback):
        # A function that nothing calls must itself be meant for the CPU, as its callers may guard it.
        applies = fallback.at.tick >= trace.prepared or moves_to_cpu
        if applies and not _is_overruled(fallback.at):
            candidates.append(fallback)
    for move in moves_to_cpu:
        if move.target.option:
            candidates.append(Fallback(move.at, by_option=True))

    # An option that keeps one thing on the CPU is no fallback in a program that puts others on the GPU.
    wants_gpu = _uses_gpu_by_default(trace)
    for fallback in candidates:
        if fallback.at.by_default and not (fallback.by_option and wants_gpu):
            return fallback.at
    return None


def unguarded_cuda(trace: Trace) -> Iterator[Mistake]:
    """Finds the calls that raise. The trace is that of a machine without a GPU, so whatever it reaches does."""
    for test in trace.own(Uncalled):
        values = {"call": test.at.source.quote(test.at.node)}
        yield Mistake(RULE, "not-called", test.at.frame, values, patches=edits.called(test.at))
    fallback = _fallback(trace)
    if fallback is None:
        return
    for call in trace.own(Cuda):
        if call.required and call.at.by_default and not call.chosen and not call.at.caught:
            values = {"call": call.at.source.quote(call.at.node)}
            patches = edits.guarded(trace, call.at, fallback)
            yield Mistake(RULE, "fallback", call.at.frame, values, {"fallback": fallback.frame}, patches)
