"""Edits that wait for the GPU before a clock is read."""

import ast

from envdoctor.sources.scan.edits import patches as edits
from envdoctor.sources.scan.edits.names import Names, falls_back
from envdoctor.sources.scan.model.events import Site, Trace
from envdoctor.sources.scan.model.values import Device
from envdoctor.sources.scan.source import Source


def wait_before(trace: Trace, source: Source, at: Site, device: Device) -> list[edits.Patch]:
    names = Names(trace, at.frames[-1], at.tick)
    synchronize, available = (names.library(f"torch.cuda.{name}") for name in ("synchronize", "is_available"))
    name = names.device(device)
    argument = name or ("" if device.index == 0 else names.device_or_literal(device))
    if not synchronize or not available or argument is None:
        return []
    if isinstance(at.node, ast.Call) and at.node.args:  # timeit, which is given a function
        timed = at.node.args[0]
        body = source.code(timed.body) if isinstance(timed, ast.Lambda) else f"{source.code(timed)}()"
        wait = f"{available}() and " * falls_back(source) + f"{synchronize}({argument})"
        return edits.replace(source, timed, f"lambda: ({body}, {wait})")
    lines = [f"{synchronize}({argument})"]
    if falls_back(source):
        value = names.values.get(name or "")
        test = f'{name}.type == "cuda"' if isinstance(value, Device) and not value.text else f"{available}()"
        lines = [f"if {test}:", f"    {lines[0]}"]
    return edits.insert_before(source, at.statement, lines)
