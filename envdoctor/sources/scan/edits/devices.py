"""Edits that guard a call of CUDA, or name its device."""

import ast

from envdoctor.sources.scan.edits.names import Names
from envdoctor.sources.scan.edits.patches import Patch, replace_node, under_condition, with_argument
from envdoctor.sources.scan.model.events import Aim, Site, Trace
from envdoctor.sources.scan.model.values import CPU, Device, Ref, as_device
from envdoctor.sources.scan.syntax import dotted, method_name, nodes_in, receiver

PRINTING = ("print", "info")


def called(test: Site) -> list[Patch]:
    """Calls the function that a condition only names."""
    return replace_node(test.source, test.node, f"{test.source.code(test.node)}()")


def _chosen_device(names: Names, fallback: Site) -> str | None:
    """Gives a variable that holds the device that the fallback chose. Another that holds the CPU may always do so."""
    chosen = []
    for assignment in nodes_in(fallback.statement, ast.Assign):
        for name in filter(None, map(dotted, assignment.targets)):
            chosen.append(fallback.frame.scope.find(name))
    return names.find(lambda value: as_device(value) == CPU and any(value is choice for choice in chosen))


def _on_chosen_device(at: Site, call: ast.Call, chosen: str | None, available: str | None) -> list[Patch]:
    """Makes a call that names a GPU name the program's device, or the CPU where there is no GPU."""
    source = at.source
    named = [keyword.value for keyword in call.keywords if keyword.arg in ("device", "map_location")]
    if method_name(call) in ("to", "cuda"):
        named += call.args[:1]
    gpu = source.code(named[0]) if named else '"cuda"'
    if chosen and gpu.strip("'\"") in ("cuda", "cuda:0", "0"):
        device = chosen
    elif available and not any(isinstance(node, ast.IfExp | ast.Starred) for node in named):
        device = f'{gpu} if {available}() else "cpu"'
    else:
        return []
    if method_name(call) != "cuda":
        return replace_node(source, named[0], device) if named else []
    # Only `.cuda(N)` takes None for the current GPU, so the number must be written out.
    if len(call.args) > 1 or not all(isinstance(node, ast.Constant) and node.value is not None for node in named):
        return []
    kept = [source.code(keyword) for keyword in call.keywords if keyword.arg != "device"]
    return replace_node(source, call, f"{source.code(call.func).removesuffix('cuda')}to({', '.join([device, *kept])})")


def _can_be_left_out(statement: ast.stmt, call: ast.Call) -> bool:
    """Tells whether a statement does nothing but make a call of torch.cuda, or print its result."""
    if not isinstance(statement, ast.Expr) or not isinstance(statement.value, ast.Call):
        return False
    whole = statement.value
    return whole is call or method_name(whole) == "synchronize" or ast.unparse(whole.func).endswith(PRINTING)


def guarded(trace: Trace, at: Site, fallback: Site) -> list[Patch]:
    """Makes a call of CUDA harmless where there is no GPU, and leaves it as it is where there is one."""
    source, call = at.source, at.node
    if not isinstance(call, ast.Call):
        return []
    names = Names(trace, at)
    available = names.library("torch.cuda.is_available")
    function = dotted(call.func) or ""
    callee = at.frame.scope.find(function)
    asks_cuda = isinstance(callee, Ref) and callee.name.startswith(("torch.cuda.", "torch.accelerator."))
    if not asks_cuda and method_name(call) not in ("pin_memory", "record"):
        return _on_chosen_device(at, call, _chosen_device(names, fallback), available)
    if not available:
        return []
    if method_name(call) == "pin_memory" and (tensor := receiver(call)):
        return replace_node(source, call, f"({source.code(call)} if {available}() else {source.code(tensor)})")
    # An event that is not recorded makes a later call raise in its place.
    if asks_cuda and _can_be_left_out(at.statement, call):
        return under_condition(source, at.statement, f"{available}()")
    if function.endswith("get_device_name"):
        return replace_node(source, call, f'({source.code(call)} if {available}() else "CPU")')
    return []


def aimed(trace: Trace, aim: Aim, device: Device) -> list[Patch]:
    """Names the GPU that works in a wait, a stream or the recording of an event."""
    source, call, statement = aim.at.source, aim.at.node, aim.at.statement
    if not isinstance(call, ast.Call):
        return []
    names = Names(trace, aim.at)
    if fixed := names.fixed_device(device):
        if aim.what != "record":
            return with_argument(source, call, "device", fixed, position=0)
        stream = names.library("torch.cuda.current_stream")
        return with_argument(source, call, "stream", f"{stream}({fixed})", position=0) if stream else []

    # An option may also choose the CPU, for which these calls raise.
    name = names.device(device)
    condition = name and names.is_gpu(name)
    is_bare_wait = aim.what == "synchronize" and isinstance(statement, ast.Expr) and statement.value is call
    if not condition or not is_bare_wait:
        return []
    return under_condition(source, statement, condition, f"{source.code(call.func)}({name})")
