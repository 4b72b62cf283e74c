"""Says which tensor or module stayed behind, when a program has died of tensors on two devices."""

import re
from collections.abc import Iterator

from envdoctor.model.facts import Observation
from envdoctor.sources.run.code import Code
from envdoctor.sources.run.records import Layer, Raised, Tensor

TWO_DEVICES = re.compile(
    r"on the same device|on (two )?different devices|(Input|weight|bias) type \(\S*(cuda|CUDA)"
    r"|[Ee]xpected (object of )?(device|backend) .* but got|is on \w+.*, but expected"
)
Values = dict[str, str | int | float]


def _in_words(device: str) -> str:
    return "the CPU" if device == "cpu" else device


def _about(layer: Layer) -> Values:
    return {
        "module": layer.name,
        "kind": layer.kind,
        "device": _in_words(layer.device),
        "other": _in_words(layer.inputs),
    }


def _used(tensors: list[Tensor], expressions: set[str]) -> list[Tensor]:
    """Returns the tensors that a line names, or else those in the containers that it names, as in model(**batch)."""
    named = [tensor for tensor in tensors if tensor.name in expressions]
    return named or [tensor for tensor in tensors if tensor.name.partition("[")[0] in expressions]


def _wanted_device(used: list[Tensor], layer: Layer | None, error: str) -> str:
    """Returns the GPU that the work was meant for."""
    if layer:
        return layer.device
    gpus = [tensor.device for tensor in used if tensor.device != "cpu"] + re.findall(r"cuda:\d+", error)
    return gpus[0] if gpus else "the GPU"


def _cases(layer: Layer | None, used: list[Tensor], error: str) -> Iterator[tuple[str, Values]]:
    if layer and layer.device == "cpu":
        yield "module-behind" if layer.registered else "module-unregistered", _about(layer)
        return
    wanted = _wanted_device(used, layer, error)
    named = False
    for tensor in used:
        goes_anywhere = tensor.scalar and tensor.device == "cpu"
        if tensor.device != wanted and not goes_anywhere:
            named = True
            case = "attribute-behind" if tensor.loose else "tensor-behind"
            yield case, {"tensor": tensor.name, "device": _in_words(tensor.device), "other": wanted}
    if layer and not named:
        yield "input-behind", _about(layer)


def left_behind(failure: Raised, code: Code) -> Iterator[Observation]:
    """Yields what was on the wrong device, on the user's line that failed."""
    if not failure.devices or not failure.place or not TWO_DEVICES.search(failure.error):
        return
    path, line = failure.place
    used = _used(failure.devices.tensors, code.file(path).expressions(line))
    for case, values in _cases(failure.devices.layer, used, failure.error):
        yield Observation("not-environment", case, code.locate(failure.place), values)
