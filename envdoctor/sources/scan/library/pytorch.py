"""The rest of torch's functions: what makes tensors and modules, and what computes."""

import math

from envdoctor.sources.scan.library import optimizers
from envdoctor.sources.scan.library.cuda import tensor_type
from envdoctor.sources.scan.library.table import function
from envdoctor.sources.scan.library.tensors import WAITING, move, target_of
from envdoctor.sources.scan.model.events import Setting, Work, Write
from envdoctor.sources.scan.model.state import Call, State
from envdoctor.sources.scan.model.things import NewTensor
from envdoctor.sources.scan.model.values import (
    CPU,
    DATA,
    NONE,
    PLACE,
    Const,
    Device,
    Ref,
    Thing,
    Value,
    as_device,
    constant,
    exact_items,
    flattened,
    is_none,
    kind,
    place,
    places,
    things_among,
)

ANOMALY = "Anomaly detection"
CONTAINERS = ("DataParallel", "DistributedDataParallel", "Sequential", "Module")
COMPUTING = (
    "torch",
    "torch.nn.functional",
    "torch.linalg",
    "torch.fft",
    "torch.special",
    "torch.autograd",
    "torch.sparse",
)


def _asked_device(call: Call, otherwise: Device | None) -> Device | None:
    asked = call.keywords.get("device")
    return otherwise if is_none(asked) else target_of(asked)


def _destination(state: State, call: Call, otherwise: Device | None) -> Device | None:
    """Gives the device on which a new tensor or module is made, and notes that a GPU is needed for it."""
    if call.open:
        otherwise = None  # the unknown arguments may name a device
    device = _asked_device(call, otherwise)
    if device is None:
        return None
    if device.type == "cuda":
        state.use_cuda(call.node, device)
    return state.resolved(device)


def _new_tensor(state: State, call: Call, otherwise: Device | None, elements: int | None = None) -> Thing:
    """Makes a tensor on the device that the call asks for, or else on `otherwise`."""
    tensor = NewTensor("tensor", state.varies, elements=elements)
    if constant(call.keywords.get("requires_grad")):
        tensor.kind = "parameter"
    if device := _destination(state, call, otherwise):
        tensor.slots[PLACE] = device
        if device.type == "cuda":
            state.emit(Work(state.site(call.node), device, heavy=False))
    if "out" in call.keywords:
        state.emit(Write(state.site(call.node), [call.keywords["out"]]))
    return tensor


@function("torch", "rand randn zeros ones empty")
def _sized(state: State, call: Call) -> Value:
    sizes = [constant(size) for size in exact_items(call.get(0)) or call.args]
    elements = None
    if sizes and all(type(size) is int for size in sizes):
        elements = math.prod(sizes)
    return _new_tensor(state, call, state.default_device(), elements)


@function("torch", "full arange linspace logspace eye randint randperm hann_window")
def _factory(state: State, call: Call) -> Value:
    return _new_tensor(state, call, state.default_device())


@function("torch", "zeros_like ones_like empty_like rand_like randn_like full_like randint_like")
def _like(state: State, call: Call) -> Value:
    return _new_tensor(state, call, place(call.get(0)))


@function("torch", "from_numpy")
def _from_numpy(state: State, call: Call) -> Value:
    array = call.get(0)
    if isinstance(array, Thing):
        return _sharing_memory(state, array)
    return state.new("tensor", at=CPU)


def _sharing_memory(state: State, data: Thing) -> Thing:
    tensor = state.view(data, "tensor", kind="tensor")
    state.store(tensor.slots, PLACE, CPU)
    return tensor


def _count_of_numbers(data: Value | None) -> int | None:
    """Gives the size of a number or of a flat list of numbers that is written out."""
    if isinstance(data, Const):
        return 1
    listed = exact_items(data)
    if listed is not None and all(isinstance(number, Const) for number in listed):
        return len(listed)
    return None


def _from_data(state: State, call: Call, otherwise: Device | None) -> Value:
    """Follows a call such as torch.tensor(data), which uploads the data if it is for a GPU."""
    data = call.get(0, "data")
    if isinstance(data, Thing) and data.kind in ("array", "tensor", "batch") and "requires_grad" not in call.keywords:
        target = _asked_device(call, otherwise)
        if target and target != CPU:
            return move(state, data, target, call)
        if place(data) == CPU:
            return _sharing_memory(state, data)
        return data
    state.read(call.node, call.args)
    return _new_tensor(state, call, otherwise, _count_of_numbers(data))


@function("torch", "tensor as_tensor asarray")
def _tensor(state: State, call: Call) -> Value:
    return _from_data(state, call, state.default_device())


@function("torch.autograd", "Variable")
@function("torch torch.jit", "compile script trace")
def _unchanged(state: State, call: Call) -> Value:
    return call.get(0, "model") or Ref("torch.compile")


@function("torch.nn", "Parameter")
def _parameter(state: State, call: Call) -> Value:
    return state.new("parameter", at=place(call.get(0, "data")))


@function("torch", "load")
def _load(state: State, call: Call) -> Value:
    device = as_device(call.get(1, "map_location"))
    if device is None:
        return state.new()
    if device.type == "cuda":
        state.use_cuda(call.node, device)
    return state.new(at=state.resolved(device))


@function("torch.autograd", "set_detect_anomaly")
def _detect_anomaly(state: State, call: Call) -> Value:
    state.emit(Setting(state.site(call.node), ANOMALY, call.get(0, "mode")))
    return NONE


def _module(state: State, class_name: str, call: Call) -> Value:
    """Makes a layer, a whole model, or a container, which is where its first member is."""
    if not class_name.startswith(CONTAINERS):
        return state.new("module", at=_destination(state, call, state.default_device()))
    members = [member for member in things_among(flattened(call.values)) if member.kind in ("module", None)]
    devices = places(members)
    return state.new("module", members, at=devices[0] if devices else None)


def _operation(state: State, package: str, name: str, call: Call) -> Value:
    """Follows a function that may compute, wait or write."""
    if name.endswith("_") or "out" in call.keywords:
        written = call.keywords.get("out") or call.get(0) or NONE
        state.emit(Write(state.site(call.node), [written]))
    if name in WAITING or package == "torch.distributed":
        state.wait(call.node)
    elif package in COMPUTING and not name.startswith(("is_", "get_", "numel")):
        where = state.compute(call.node, call.values, heavy=True)
        if where or any(kind(argument) in DATA for argument in call.values):
            return state.new("tensor", at=where)
    return state.new()


def call_any(state: State, full_name: str, call: Call) -> Value:
    """Follows a function of torch, torchvision or timm that has no model of its own, by where it lives."""
    package, _, name = full_name.rpartition(".")
    if device := tensor_type(Ref(full_name)):
        return _from_data(state, call, state.default_device() if device == CPU else device)
    if name[:1].isupper() and package.startswith(("torch.optim", "timm.optim")) and call.values:
        if "scheduler" in package or "swa" in package:
            return state.new()
        return optimizers.make(state, name, call)
    if package in ("torch.nn", "torch.nn.parallel") or "models" in package or full_name == "timm.create_model":
        return _module(state, name, call)
    if package.startswith("torch.utils.data"):
        return state.new("dataset", call.values)
    return _operation(state, package, name, call)
