"""After an error about two devices, looks in the traceback for what was on which."""

from __future__ import annotations

from types import FrameType
from typing import Any, Iterator

from . import places, tensors

MOST_VALUES = 100


def _device_of_model(module: Any) -> str | None:
    """Returns the device of a model's parameters, if they are all on one."""
    devices = {str(weight.device) for weight in tensors.weights(module)}
    return devices.pop() if len(devices) == 1 else None


def _values_of(frame: FrameType) -> Iterator[tuple[str, Any]]:
    """Yields what a frame's code can name: its variables, and the attributes and members of those."""
    named = {name: value for name, value in frame.f_globals.items() if name in frame.f_code.co_names}
    for name, value in {**named, **places.variables(frame)}.items():
        yield name, value
        if tensors.is_module(value) or (name == "self" and type(value).__dictoffset__):
            attributes = dict(vars(value))
            for registry in ("_parameters", "_buffers", "_modules"):
                attributes.update(dict(tensors.members(attributes.get(registry))))
            for attribute, member in attributes.items():
                yield f"{name}.{attribute}", member
        for key, member in tensors.members(value):
            if type(key) in (str, int):
                yield f"{name}[{key!r}]", member


def _tensors_of(frame: FrameType) -> list[dict[str, Any]]:
    """Describes the tensors that a frame's code can name. A `loose` one is a plain attribute of a module."""
    values = dict(_values_of(frame))
    found = []
    for name, value in values.items():
        if tensors.is_tensor(value):
            owner, _, attribute = name.rpartition(".")
            loose = tensors.is_module(values.get(owner)) and attribute in vars(values[owner])
            found.append({"name": name, "device": str(value.device), "loose": loose, "scalar": not value.dim()})
    return found[:MOST_VALUES]


def _name_of(module: Any, frames: list[FrameType]) -> str:
    """Returns the user's name for a module, or else that of its class."""
    for frame in frames:
        if places.kind(frame) == places.USER:
            for name, value in _values_of(frame):
                if value is module and name != "self":
                    return name
    return type(module).__name__


def _layer(frames: list[FrameType]) -> dict[str, Any] | None:
    """Describes the innermost layer that was being called, if its inputs were not where its weights are."""
    running = []
    for frame in frames:
        variables = places.variables(frame)
        if frame.f_code.co_name == "forward" and tensors.is_module(variables.get("self")):
            running.append((variables["self"], variables))
    if not running:
        return None
    root = running[0][0]
    layer, variables = running[-1]
    device = _device_of_model(layer)
    inputs = [str(value.device) for value in variables.values() if tensors.is_tensor(value)]
    if device is None or not inputs or device in inputs:
        return None
    if _device_of_model(root) == device:  # the whole model is there
        layer = root
    paths = [path for path, module in tensors.submodules(root) if module is layer]
    return {
        "name": _name_of(root, frames) + paths[0] if paths else _name_of(layer, frames),
        "kind": type(layer).__name__,
        "device": device,
        "inputs": inputs[0],
        "registered": bool(paths),
    }


def describe(frames: list[FrameType]) -> dict[str, Any]:
    """Describes the devices in a traceback, whose frames are given from the outermost inwards."""
    own = [frame for frame in frames if places.kind(frame) == places.USER]
    with tensors.unseen():
        return {"layer": _layer(frames), "tensors": _tensors_of(own[-1]) if own else []}
