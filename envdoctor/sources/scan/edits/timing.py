"""The edit that waits for the GPU before a clock is read."""

import ast

from envdoctor.sources.scan.edits.names import Names
from envdoctor.sources.scan.edits.patches import Patch, insert_before, replace_node
from envdoctor.sources.scan.model.events import Site, Trace, Work
from envdoctor.sources.scan.model.values import Device


def _wait(names: Names, device: Device) -> tuple[str, str] | None:
    """Gives the condition under which there is a GPU to wait for, and the call that waits."""
    synchronize = names.library("torch.cuda.synchronize")
    available = names.library("torch.cuda.is_available")
    if not synchronize or not available:
        return None
    name = names.device(device)
    if name and (condition := names.is_gpu(name)):
        return condition, f"{synchronize}({name})"
    if device.index == 0:
        return f"{available}()", f"{synchronize}()"
    if fixed := names.fixed_device(device):
        return f"{available}()", f"{synchronize}({fixed})"
    return None


def wait_before(trace: Trace, reading: Site, work: Work) -> list[Patch]:
    """Adds a wait before a reading of the clock, or at the end of the function that timeit is given."""
    source, call = reading.source, reading.node
    wait = _wait(Names(trace, reading), work.device)
    if wait is None:
        return []
    condition, synchronize = wait
    if isinstance(call, ast.Call) and any(frame.node is call for frame in work.at.frames):  # timeit
        if not call.args:
            return []
        timed = call.args[0]
        body = source.code(timed.body) if isinstance(timed, ast.Lambda) else f"{source.code(timed)}()"
        return replace_node(source, timed, f"lambda: ({body}, {condition} and {synchronize})")
    # A wait before the statement would come too early for work in the same statement, or in a loop's next round.
    if isinstance(reading.statement, ast.While) or any(
        frame.statement is reading.statement for frame in work.at.frames
    ):
        return []
    return insert_before(source, reading.statement, [f"if {condition}:", f"    {synchronize}"])
