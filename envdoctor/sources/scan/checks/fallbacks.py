"""The check for unguarded-cuda: code that falls back to the CPU, and still calls CUDA."""

import ast
from collections.abc import Iterator

from envdoctor.sources.scan.checks.mistake import Mistake
from envdoctor.sources.scan.edits import devices as edits
from envdoctor.sources.scan.model.events import Cuda, DeviceOption, Fallback, Move, Site, Trace, Uncalled, Work
from envdoctor.sources.scan.model.values import CPU, as_device
from envdoctor.sources.scan.syntax import method_name
from envdoctor.sources.scan.words import CUDA_OUTRIGHT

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


def _is_adopted(choice: Site, moves_to_cpu: list[Move]) -> bool:
    """Tells whether a choice is the program's. A script that insists on CUDA does not share its library's fallback."""
    if choice.source is choice.entry or any(move.at.source is choice.entry for move in moves_to_cpu):
        return True
    return bool(moves_to_cpu) and not choice.entry.outline.mentions(CUDA_OUTRIGHT)


def _fallback(trace: Trace) -> Site | None:
    """Finds where the code chooses the CPU."""
    moves_to_cpu = [move for move in trace.own(Move) if move.target == CPU and method_name(move.at.node) == "to"]
    candidates = []
    for fallback in trace.all(Fallback):
        # A function that nothing calls must itself be meant for the CPU, as its callers may guard it.
        applies = fallback.at.tick >= trace.prepared or moves_to_cpu
        if applies and not _is_overruled(fallback.at) and _is_adopted(fallback.at, moves_to_cpu):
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


def _raising_calls(trace: Trace, case: str, fallback: Site) -> Iterator[Mistake]:
    for call in trace.own(Cuda):
        if call.required and call.at.by_default and not call.chosen and not call.at.caught:
            values = {"call": call.at.source.quote(call.at.node)}
            patches = edits.guarded(trace, call.at, fallback)
            places = {"fallback": fallback.frame}
            yield Mistake(RULE, case, call.at.frame, values, places, patches, mild=trace.asks_for_cpu)


def _when_the_cpu_is_asked_for(trace: Trace) -> Iterator[Mistake]:
    """Finds the calls that raise although the user has chosen the CPU, with an option that the program follows."""
    options = trace.all(DeviceOption)
    if not options or not any(move.target == CPU and move.target.option for move in trace.all(Move)):
        return
    # A program that never asks whether there is a GPU, nor speaks of the CPU, may well be meant for GPUs alone.
    asks = any(not call.required and "is_available" in call.at.source.code(call.at.node) for call in trace.all(Cuda))
    case = "cpu-option" if asks or options[0].offers_cpu else "device-option"
    yield from _raising_calls(trace, case, options[0].at)


def unguarded_cuda(trace: Trace) -> Iterator[Mistake]:
    """Finds the calls that raise. The trace is that of a machine without a GPU, so whatever it reaches does."""
    if trace.asks_for_cpu:
        yield from _when_the_cpu_is_asked_for(trace)
        return
    for test in trace.own(Uncalled):
        values = {"call": test.at.source.quote(test.at.node)}
        yield Mistake(RULE, "not-called", test.at.frame, values, patches=edits.called(test.at))
    if fallback := _fallback(trace):
        yield from _raising_calls(trace, "fallback", fallback)
