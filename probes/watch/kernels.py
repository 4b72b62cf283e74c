"""Notes how the model's kernels run: in what precision, and whether the GPU keeps up with their launches."""

from __future__ import annotations

from typing import Any

from .gpus import Gpus
from .journal import Part
from .steps import Steps
from .taps import Taps


class Kernels(Part):
    """What the examined steps show of the kernels. `queued` counts those at whose end the GPU still had work."""

    def __init__(self, torch: Any, steps: Steps, gpus: Gpus) -> None:
        self._torch = torch
        self._steps = steps
        self._gpus = gpus
        self.forget()
        steps.on_examined.append(self._on_step_end)

    def forget(self) -> None:
        self._examined = self._queued = 0
        self._autocast = self._tf32 = False

    def state(self) -> dict[str, Any]:
        kernels = {"examined": self._examined, "queued": self._queued, "autocast": self._autocast, "tf32": self._tf32}
        return {"kernels": kernels}

    def attach(self, taps: Taps) -> None:
        autocast = getattr(self._torch, "autocast", None)  # from torch 1.10
        if autocast is None:
            self._autocast = True  # for all that can be known
        else:
            taps.add(autocast, "__enter__", self._entering_autocast)

    def _entering_autocast(self, context: Any, _: Any) -> None:
        if vars(context).get("_enabled"):
            self._autocast = True

    def _on_step_end(self, weight: float) -> None:
        if not weight or not self._gpus.started():
            return
        self._examined += 1
        if self._gpus.busy():
            self._queued += 1
        # One context may be around the whole loop.
        self._autocast = self._autocast or self._torch.is_autocast_enabled()
        self._tf32 = self._tf32 or self._allows_tf32()

    def _allows_tf32(self) -> bool:
        matmul = getattr(self._torch.backends.cuda, "matmul", None)
        precision = getattr(matmul, "fp32_precision", None)  # from torch 2.9, where asking the old way may raise
        if precision is not None:
            return bool(precision == "tf32")
        return bool(getattr(matmul, "allow_tf32", False))
