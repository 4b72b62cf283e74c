"""Edits that guard a call of CUDA, or name its device."""

import ast

from envdoctor.sources.scan.edits import patches as edits
from envdoctor.sources.scan.edits.names import Names
from envdoctor.sources.scan.model.events import Aim, Site, Trace
from envdoctor.sources.scan.model.values import CPU, Device
from envdoctor.sources.scan.source import Source
from envdoctor.sources.scan.syntax import header_end, method_name


def guarded(trace: Trace, source: Source, at: Site) -> list[edits.Patch]:
    call, statement, names = at.node, at.statement, Names(trace, at.frames[-1], at.tick)
    available = names.library("torch.cuda.is_available")
    if not isinstance(call, ast.Call):
        return []
    device = names.device(CPU) or (available and f'"cuda" if {available}() else "cpu"')
    if device and isinstance(call.func, ast.Attribute) and call.func.attr == "cuda":
        kept = [source.code(each) for each in call.keywords if each.arg != "device"]
        return edits.replace(
            source, call, f"{source.code(call.func).removesuffix('cuda')}to({', '.join([device, *kept])})"
        )
    places = [each.value for each in call.keywords if each.arg in ("device", "map_location")]
    places += call.args[:1] if method_name(call) == "to" else []
    if device and places:
        return edits.replace(source, places[0], device)
    indent = edits.indentation(source, statement)
    if not available or indent is None:
        return []
    whole = statement.value if isinstance(statement, ast.Expr) else None
    printed = isinstance(whole, ast.Call) and ast.unparse(whole.func).endswith(("print", "info"))
    if (whole is call or printed or method_name(whole or call) == "synchronize") and edits.stands_alone(
        source, statement
    ):
        step = "\t" if "\t" in indent else "    "
        lines = [f"{indent}if {available}():", *(step + line for line in edits.written(source, statement))]
        return [edits.Patch(statement.lineno, header_end(statement), lines)]
    if method_name(call) == "pin_memory":
        otherwise = source.code(call).rpartition(".pin_memory")[0]
    else:
        otherwise = '"CPU"' if method_name(call) == "get_device_name" else ""
    return edits.replace(source, call, f"({source.code(call)} if {available}() else {otherwise})") if otherwise else []


def aimed(trace: Trace, source: Source, aim: Aim, device: Device) -> list[edits.Patch]:
    names, call = Names(trace, aim.at.frames[-1], aim.at.tick), aim.at.node
    if not isinstance(call, ast.Call) or not (name := names.device_or_literal(device)):
        return []
    if aim.what != "record":
        return edits.with_argument(source, call, "device", name, position=0)
    stream = names.library("torch.cuda.current_stream")
    return edits.with_argument(source, call, "stream", f"{stream}({name})", position=0) if stream else []


def called(test: Site) -> list[edits.Patch]:
    return edits.replace(test.source, test.node, f"{test.source.code(test.node)}()")
