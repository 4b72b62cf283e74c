"""Looks at the program's tensors and models without running any of the program's own code."""

from __future__ import annotations

import contextlib
import sys
from collections import UserDict
from typing import Any, Iterator

MOST_MEMBERS = 32


def unseen() -> Any:
    """Returns a context in which no `__torch_function__` of a subclass or a mode hears of our questions."""
    return getattr(sys.modules["torch"]._C, "DisableTorchFunction", contextlib.nullcontext)()


def tracing() -> bool:
    """Tells whether torch.jit.trace is at work, which would record even a question about a size."""
    return sys.modules["torch"]._C._get_tracing_state() is not None


def is_tensor(value: Any) -> bool:
    return issubclass(type(value), sys.modules["torch"].Tensor)


def is_module(value: Any) -> bool:
    return issubclass(type(value), sys.modules["torch"].nn.Module)


def size_in_bytes(tensor: Any) -> int:
    return int(tensor.numel() * tensor.element_size())


def members(value: Any) -> list[tuple[Any, Any]]:
    """Returns the first keys and values of a list, a tuple or a dictionary, past any methods that a subclass has."""
    kind = type(value)
    if issubclass(kind, UserDict):  # as a tokenizer's output is
        return members(vars(value).get("data"))
    pairs: Any = ()
    if issubclass(kind, dict):
        pairs = dict.items(value)
    elif issubclass(kind, list):
        pairs = enumerate(list.__iter__(value))
    elif issubclass(kind, tuple):
        pairs = enumerate(tuple.__iter__(value))
    return [pair for _, pair in zip(range(MOST_MEMBERS), pairs)]


def submodules(root: Any) -> Iterator[tuple[str, Any]]:
    """Yields a module and all those that are registered in it, each with its dotted path."""
    waiting = [("", root)]
    seen = set()
    while waiting:
        path, module = waiting.pop()
        if module is None or id(module) in seen:
            continue
        seen.add(id(module))
        yield path, module
        for name, child in vars(module).get("_modules", {}).items():
            waiting.append((f"{path}.{name}", child))


def weights(root: Any) -> list[Any]:
    """Returns the parameters of a model, but for those of a lazy layer, which have no size yet."""
    found = {}
    for _, module in submodules(root):
        for _, weight in vars(module).get("_parameters", {}).items():
            if is_tensor(weight) and "Uninitialized" not in type(weight).__name__:
                found[id(weight)] = weight
    return list(found.values())
