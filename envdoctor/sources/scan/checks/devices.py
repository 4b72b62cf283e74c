"""unguarded-cuda and wrong-device-sync"""

import ast
from bisect import bisect

from envdoctor.sources.scan import edits
from envdoctor.sources.scan.checks.base import Mistake, Mistakes, Names
from envdoctor.sources.scan.model.events import Aim, Cuda, Fallback, Foreign, Move, Site, Trace, Uncalled, Work
from envdoctor.sources.scan.model.values import CPU, Device, Thing, as_device, kind
from envdoctor.sources.scan.source import Source


def _overruled(at: Site) -> bool:
    """Whether the variable that holds the choice is later set to a GPU outright."""
    names = [each.id for each in getattr(at.statement, "targets", []) if isinstance(each, ast.Name)]
    devices = (as_device(at.frames[-1].scope.slots.get(name)) for name in names)
    return any(device and device.type == "cuda" for device in devices)


def _fallback(trace: Trace) -> Site | None:
    """Where the code chooses the CPU.

    A function that nothing here calls must itself be meant for the CPU, as its callers may guard it. An option that
    keeps one thing on the CPU is no fallback in a program that puts others on the GPU.
    """
    to_cpu = [each for each in trace.own(Move) if each.target == CPU and _method(each.at.node) == "to"]
    fallbacks = [each for each in trace.all(Fallback) if each.at.tick >= trace.prepared or to_cpu]
    fallbacks = [each for each in fallbacks if not _overruled(each.at)]
    fallbacks += [Fallback(each.at, by_option=True) for each in to_cpu if each.target.option]
    on_gpu = [each.at for each in trace.all(Move) if each.target.type == "cuda"] + [each.at for each in trace.all(Work)]
    wants_gpu = any(at.by_default for at in on_gpu)
    return next((each.at for each in fallbacks if each.at.by_default and not (each.by_option and wants_gpu)), None)


def _method(node: ast.AST) -> str | None:
    return node.func.attr if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else None


def _guarded(trace: Trace, source: Source, at: Site) -> list[edits.Patch]:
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
    places += call.args[:1] if _method(call) == "to" else []
    if device and places:
        return edits.replace(source, places[0], device)
    indent = edits.indentation(source, statement)
    if not available or indent is None:
        return []
    whole = statement.value if isinstance(statement, ast.Expr) else None
    printed = isinstance(whole, ast.Call) and ast.unparse(whole.func).endswith(("print", "info"))
    if (whole is call or printed or _method(whole or call) == "synchronize") and edits.stands_alone(source, statement):
        step = "\t" if "\t" in indent else "    "
        lines = [f"{indent}if {available}():", *(step + line for line in edits.written(source, statement))]
        return [edits.Patch(statement.lineno, edits.header_end(statement), lines)]
    if _method(call) == "pin_memory":
        otherwise = source.code(call).rpartition(".pin_memory")[0]
    else:
        otherwise = '"CPU"' if _method(call) == "get_device_name" else ""
    return edits.replace(source, call, f"({source.code(call)} if {available}() else {otherwise})") if otherwise else []


def unguarded_cuda(trace: Trace, source: Source) -> Mistakes:
    """The trace is that of a machine without a GPU, so whatever it reaches there raises."""
    for test in trace.own(Uncalled):
        patches = edits.replace(source, test.at.node, f"{source.code(test.at.node)}()")
        yield Mistake("unguarded-cuda", "not-called", test.at.frames[-1], {"call": source.quote(test.at.node)}, patches)
    if fallback := _fallback(trace):
        for call in trace.own(Cuda):
            if call.required and call.at.by_default and not call.chosen and not call.at.caught:
                values = {"fallback": source.place(fallback.node), "call": source.quote(call.at.node)}
                patches = _guarded(trace, source, call.at)
                yield Mistake("unguarded-cuda", "fallback", call.at.frames[-1], values, patches)


def _elsewhere(waits: Device, works: Device) -> str | None:
    """The case, if work on one device is or may be on another GPU than the one waited for."""
    if not isinstance(waits.index, int):
        return None
    if isinstance(works.index, int) and works.index != waits.index:
        return "other-device"
    if waits.index != 0 or waits.option:
        return None
    if isinstance(works.index, Thing):
        return "other-ranks" if works.index.kind == "rank" else None
    return "option" if works.option else None


def _aimed(trace: Trace, source: Source, aim: Aim, device: Device) -> list[edits.Patch]:
    names, call = Names(trace, aim.at.frames[-1], aim.at.tick), aim.at.node
    if not isinstance(call, ast.Call) or not (name := names.device_or_literal(device)):
        return []
    if aim.what != "record":
        return edits.with_argument(source, call, "device", name, position=0)
    stream = names.library("torch.cuda.current_stream")
    return edits.with_argument(source, call, "stream", f"{stream}({name})", position=0) if stream else []


def _may_be_selected(trace: Trace, aim: Aim, device: Device) -> bool:
    """Another file may make the device the current one: a caller, code that is told of it, or a set-up of its own."""
    calls = [each for each in trace.all(Foreign) if each.at.tick < aim.at.tick]
    told = (subject for each in calls for subject in each.subjects)
    return (
        trace.begins > 0
        or any(kind(each) in ("options", "rank") or (isinstance(each, Device) and each == device) for each in told)
        or any(not each.subjects and isinstance(each.at.statement, ast.Expr) for each in calls)
    )


def wrong_device_sync(trace: Trace, source: Source) -> Mistakes:
    aims = trace.all(Aim)
    if not aims:
        return
    uses = [(each.at, each.device) for each in trace.all(Work)]
    uses += [(each.at, each.target) for each in trace.all(Move) if each.target.type in ("cuda", None)]
    uses.sort(key=lambda each: each[0].tick)
    ticks = [at.tick for at, _ in uses]
    for position, aim in enumerate(aims):
        # A wait is for the work since the last one. With none, as before a timed stretch, it is for what follows.
        since = bisect(ticks, aims[position - 1].at.tick) if position else 0
        now = bisect(ticks, aim.at.tick)
        relevant = uses[since:now] if aim.what == "synchronize" and since < now else uses
        devices = list(dict.fromkeys(device for at, device in relevant if at.may_precede(aim.at)))
        cases = [_elsewhere(aim.device, device) for device in devices]
        if not devices or not all(cases) or aim.at.tick < trace.begins:
            continue
        nearby = [each for each in aims[max(0, position - 8) : position + 8] if bisect(ticks, each.at.tick) == now]
        if any(each.device in devices and each.device != aim.device for each in nearby):
            continue  # it waits for each GPU in turn
        if cases[0] != "other-device" and _may_be_selected(trace, aim, devices[0]):
            continue
        values = {"call": source.quote(aim.at.node), "waits": str(aim.device), "works": str(devices[0])}
        patches = _aimed(trace, source, aim, devices[0])
        yield Mistake("wrong-device-sync", cases[0] or "", aim.at.frames[-1], values, patches)
