"""Turns --model into a torch module in host memory."""

from __future__ import annotations

import functools
import importlib
import json
import operator
import os
import re
import struct
import sys
from typing import Any

from .channel import Refusal, describe
from .reference_models import MODELS, Tensor
from .system import working_directory

ITEM_BYTES = {"float64": 8, "float32": 4, "float16": 2, "bfloat16": 2, "int64": 8, "int32": 4, "uint8": 1}
SAFETENSORS_TYPES = {
    "F64": "float64",
    "F32": "float32",
    "F16": "float16",
    "BF16": "bfloat16",
    "I64": "int64",
    "I32": "int32",
}
LARGEST_HEADER = 100_000_000  # the format's own limit
PIECE_FLOATS = 4_000_000
LARGEST_SIZE = 10**13


def _elements(shape: tuple[int, ...]) -> int:
    return functools.reduce(operator.mul, shape, 1)


def _sized(text: str, number: str, prefix: str, binary: str) -> list[Tensor]:
    size = float(number) * (1024 if binary else 1000) ** ("kmgt".index(prefix.lower()) + 1)
    if not 4 <= size <= LARGEST_SIZE:
        raise Refusal(f"--model {text}: a size must be between 4 bytes and 10 TB")
    whole, rest = divmod(round(size / 4), PIECE_FLOATS)
    return [
        Tensor(f"piece{at}.weight", (floats,)) for at, floats in enumerate([PIECE_FLOATS] * whole + [rest]) if floats
    ]


def _from_header(path: str) -> list[Tensor]:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            (length,) = struct.unpack("<Q", file.read(8))
            header = json.loads(file.read(length if length <= LARGEST_HEADER else 0))
        header.pop("__metadata__", None)
        tensors = []
        for at, entry in enumerate(header.values()):
            start, end = map(operator.index, entry["data_offsets"])
            dtype, shape = SAFETENSORS_TYPES.get(entry["dtype"]), tuple(map(operator.index, entry["shape"]))
            if (
                min(shape, default=0) < 0
                or end < start
                or (dtype and _elements(shape) * ITEM_BYTES[dtype] != end - start)
            ):
                raise ValueError(entry)
            # Other types, such as float8, move as the bytes that they are.
            name = f"tensor{at}.weight"
            tensors.append(Tensor(name, shape, dtype) if dtype else Tensor(name, (end - start,), "uint8"))
    except OSError as error:
        raise Refusal(f"--model {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, struct.error):
        raise Refusal(f"--model {path}: not a safetensors file (is it a Git LFS pointer, or cut short?)") from None
    return tensors


class Model:
    def __init__(self, text: str) -> None:
        """Needs no torch, so that a mistake is refused before the import."""
        self.name = text
        self._tensors: list[Tensor] | None = None
        size = re.fullmatch(r"(?i)(\d+\.?\d*) ?([kmgt])(i?)b?", text)
        if text in MODELS:
            self._tensors = list(MODELS[text]())
        elif size:
            self._tensors = _sized(text, *size.groups())
        elif text.lower().endswith(".safetensors"):
            self.name, self._tensors = os.path.basename(text), _from_header(text)
        elif not re.fullmatch(r"\w[\w.]*:\w[\w.]*", text):
            choices = ", ".join(MODELS) + ", a size such as 2GB, package.module:factory, or a .safetensors file"
            raise Refusal(f"--model {text}: not known. Give one of {choices}")

    @property
    def bytes(self) -> int | None:
        """The model's size, where that is known before it is built."""
        return None if self._tensors is None else sum(_elements(t.shape) * ITEM_BYTES[t.dtype] for t in self._tensors)

    def build(self, torch: Any) -> Any:
        if self._tensors is None:
            return self._from_factory(torch)
        root = torch.nn.Module()
        for tensor in self._tensors:
            *path, leaf = tensor.name.split(".")
            module = root
            for name in path:
                if not hasattr(module, name):
                    module.add_module(name, torch.nn.Module())
                module = getattr(module, name)
            # Written to, or the first copy would pay for the pages.
            data = torch.ones(tensor.shape, dtype=getattr(torch, tensor.dtype))
            if tensor.buffer:
                module.register_buffer(leaf, data)
            else:
                module.register_parameter(leaf, torch.nn.Parameter(data, requires_grad=False))
        return root

    def _from_factory(self, torch: Any) -> Any:
        module, _, attribute = self.name.partition(":")
        sys.path[:0] = filter(None, [working_directory()])  # only now, with the real torch already imported
        try:
            model = operator.attrgetter(attribute)(importlib.import_module(module))()
        except (Exception, SystemExit) as error:
            raise Refusal(f"--model {self.name} raised {describe(error).splitlines()[0]}") from None
        if not isinstance(model, torch.nn.Module):
            raise Refusal(f"--model {self.name} returned a {type(model).__name__}, not a torch.nn.Module")
        try:
            return model.cpu() if sum(tensor.numel() for tensor in tensors_of(model)) else model
        except (RuntimeError, ValueError, NotImplementedError):
            raise Refusal(f"--model {self.name} has tensors with no data yet, such as meta or lazy ones") from None


def tensors_of(model: Any) -> list[Any]:
    return [*model.parameters(), *model.buffers()]


class Snapshot:
    """Puts a model back into host memory, without a copy from the device."""

    def __init__(self, model: Any) -> None:
        tables = [table for module in model.modules() for table in (module._parameters, module._buffers)]
        self._saved = [(table, name, t, t.data) for table in tables for name, t in table.items() if t is not None]

    def restore(self) -> None:
        for table, name, tensor, data in self._saved:
            tensor.data = data
            table[name] = tensor
