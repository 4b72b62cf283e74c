"""What calls into torch, the standard library and a few others do. Each module adds its models to table.py."""

from envdoctor.sources.scan.library import (
    builtins,
    collections,
    cuda,
    environment,
    optimizers,
    options,
    processes,
    pytorch,
    tensors,
    tracking,
)
from envdoctor.sources.scan.library.table import FUNCTIONS, METHODS
from envdoctor.sources.scan.model.events import Write
from envdoctor.sources.scan.model.state import Call, State
from envdoctor.sources.scan.model.values import CPU, Thing, Value, things_among

# Importing a module fills in its part of the tables.
__all__ = [
    "builtins",
    "call_function",
    "call_method",
    "collections",
    "cuda",
    "environment",
    "optimizers",
    "options",
    "processes",
    "tracking",
]

RANDOM_GENERATORS = ("default_rng", "RandomState", "Generator")


def call_function(state: State, name: str, call: Call) -> Value:
    """Follows a call of a library's function, which is given by its full name."""
    if model := FUNCTIONS.get(name):
        return model(state, call)
    if name.startswith(("torch.", "torchvision.models.", "timm.")):
        return pytorch.call_any(state, name, call)
    state.read(call.node, call.values)
    if not name.startswith(("builtins.", "math.")) and things_among(call.values):
        state.emit(Write(state.site(call.node), call.values))
    if name.startswith("numpy.") and not name.endswith(RANDOM_GENERATORS):
        return state.new("array", at=CPU)
    if name.startswith("torchvision.datasets."):
        return state.new("dataset", call.values)
    return state.new(parts=call.values)


def call_method(state: State, receiver: Thing, name: str, call: Call) -> Value:
    """Follows a call of a method whose source is not at hand."""
    model = METHODS.get((receiver.kind, name)) or METHODS.get((receiver.kind, "*")) or tensors.call_any
    return model(state, receiver, name, call)
