"""What calls into torch, the standard library and a few others do. Each module has a table of them."""

from envdoctor.sources.scan.library import (
    collections,
    cuda,
    environment,
    options,
    processes,
    pytorch,
    tensors,
    tracking,
)
from envdoctor.sources.scan.library.table import FUNCTIONS, METHODS
from envdoctor.sources.scan.model.events import Write
from envdoctor.sources.scan.model.state import Call, State
from envdoctor.sources.scan.model.values import CPU, Thing, Value

# Importing a module fills in its part of the tables.
__all__ = ["call_function", "call_method", "collections", "cuda", "environment", "options", "processes", "tracking"]


def call_function(state: State, name: str, call: Call) -> Value:
    if model := FUNCTIONS.get(name):
        return model(state, call)
    if name.startswith(("torch.", "torchvision.models.", "timm.")):
        return pytorch.call_any(state, name, call)
    state.read(call.node, call.values)
    if not name.startswith(("builtins.", "math.")) and any(isinstance(each, Thing) for each in call.values):
        state.emit(Write(state.site(call.node), call.values))
    if name.startswith("numpy.") and not name.endswith(("default_rng", "RandomState", "Generator")):
        return state.new("array", at=CPU)
    return state.new("dataset" if name.startswith("torchvision.datasets.") else None, call.values)


def call_method(state: State, receiver: Thing, name: str, call: Call) -> Value:
    """A method whose source is not in the file."""
    if model := METHODS.get((receiver.kind, name)) or METHODS.get((receiver.kind, "*")):
        return model(state, receiver, name, call)
    return tensors.call_any(state, receiver, name, call)
