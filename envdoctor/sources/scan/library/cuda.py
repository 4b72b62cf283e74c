"""torch.cuda: whether there is a GPU, which one is current, and its streams and events."""

from dataclasses import replace

from envdoctor.sources.scan.library.table import function, method
from envdoctor.sources.scan.model.events import Aim, Cuda
from envdoctor.sources.scan.model.state import Call, State
from envdoctor.sources.scan.model.things import Selection
from envdoctor.sources.scan.model.values import (
    NONE,
    Const,
    Device,
    Ref,
    Thing,
    Value,
    as_device,
    as_gpu,
    constant,
    is_none,
    place,
)

# These start CUDA, and raise without a GPU. Others, such as empty_cache() and manual_seed(), do neither.
REQUIRING = """init get_device_name get_device_properties get_device_capability mem_get_info get_rng_state
reset_peak_memory_stats reset_max_memory_allocated reset_max_memory_cached reset_accumulated_memory_stats
set_per_process_memory_fraction ipc_collect CUDAGraph memory_summary"""


def _use(state: State, call: Call, argument: Value | None) -> Device:
    """Notes a call that needs a GPU, and gives the one that its argument names: the current one if there is none."""
    device = state.resolved(as_gpu(argument))
    state.use_cuda(call.node, device if isinstance(argument, Thing) else None)
    return device


@function("torch.cuda torch.accelerator", "is_available")
def _is_available(state: State, call: Call) -> Value:
    if constant(state.process.get("$PYTORCH_NVML_BASED_CUDA_CHECK")) != "1":
        state.emit(Cuda(state.site(call.node), required=False))
    return Const(state.with_gpu)


@function("torch.cuda torch.accelerator", "device_count")
def _device_count(state: State, call: Call) -> Value:
    # It asks NVML, and so leaves CUDA unstarted. Code that counts GPUs is followed as if it had several.
    return Const(2, option=True) if state.with_gpu else Const(0)


@function("torch.backends.mps torch.mps torch.xpu torch.mtia", "is_available")
def _other_backend(state: State, call: Call) -> Value:
    return Const(False)


@function("torch.accelerator", "current_accelerator")
def _current_accelerator(state: State, call: Call) -> Value:
    return Device("cuda") if state.with_gpu else NONE


@function("torch.cuda", REQUIRING)
def _requiring(state: State, call: Call) -> Value:
    _use(state, call, call.get(0, "device"))
    return state.new()


@function("torch.cuda", "current_device")
def _current_device(state: State, call: Call) -> Value:
    index = _use(state, call, None).index
    return index if isinstance(index, Thing) else Const(index)


@function("torch.cuda", "set_device")
@function("torch.accelerator", "set_device_index set_device_idx")
def _set_device(state: State, call: Call) -> Value:
    chosen = call.get(0, "device")
    index = constant(chosen)
    if not isinstance(index, int) or index >= 0:  # a negative one does nothing
        state.store(state.process, "gpu", _use(state, call, chosen))
    return NONE


@function("torch.cuda", "device device_of stream")
@function("torch.accelerator", "device_index")
def _selection(state: State, call: Call) -> Value:
    chosen = call.get(0, "device")
    named = as_device(chosen)
    # An unknown index may be negative, which selects nothing.
    required = named is not None and not isinstance(named.index, Thing)
    state.emit(Cuda(state.site(call.node), required))
    return Selection("selection", state.varies, device=place(chosen) or state.resolved(as_gpu(chosen)))


@function("torch.cuda torch.accelerator", "synchronize")
def _synchronize(state: State, call: Call) -> Value:
    device = _use(state, call, call.get(0, "device"))
    state.emit(Aim(state.site(call.node), device, "synchronize"))
    state.wait(call.node)
    return NONE


@function("torch.cuda", "Stream current_stream default_stream")
def _stream(state: State, call: Call) -> Value:
    device = _use(state, call, call.get(0, "device"))
    state.emit(Aim(state.site(call.node), device, "stream"))
    return state.new("stream", at=device)


@function("torch.cuda", "Event")
def _event(state: State, call: Call) -> Value:
    # It belongs to no GPU until it is recorded.
    return state.new("event")


@method("event", "record")
def _record(state: State, event: Thing, name: str, call: Call) -> Value:
    if is_none(call.get(0, "stream")):
        state.emit(Aim(state.site(call.node), _use(state, call, None), "record"))
    return NONE


@method("event", "*")
@method("stream", "*")
def _wait(state: State, receiver: Thing, name: str, call: Call) -> Value:
    if name in ("synchronize", "query"):
        state.wait(call.node)
    return state.new()


@function("torch", "device")
def _device(state: State, call: Call) -> Value:
    named, index = call.get(0, "type"), call.get(1, "index")
    device = as_device(named)
    if device is None:
        return named if isinstance(named, Thing) else state.new()
    if device.type == "cuda" and not is_none(index):
        device = as_gpu(index)
    return replace(device, text=False)


@function("torch_xla torch_xla.core.xla_model", "device xla_device")
def _xla_device(state: State, call: Call) -> Value:
    return Device("xla")


@function("torch", "set_default_device set_default_tensor_type")
def _set_default_device(state: State, call: Call) -> Value:
    chosen = call.get(0, "device")
    state.store(state.process, "default device", as_device(chosen) or tensor_type(chosen) or state.new())
    return NONE


def tensor_type(value: Value | None) -> Device | None:
    """Gives the device of a type such as torch.cuda.FloatTensor."""
    name = value.name if isinstance(value, Ref) else constant(value)
    if isinstance(name, str) and name.startswith("torch.") and name.endswith("Tensor"):
        return Device("cuda" if name.startswith("torch.cuda.") else "cpu")
    return None


@function("torch.distributed", "get_rank get_node_local_rank")
def _rank(state: State, call: Call) -> Value:
    return Thing("rank")
