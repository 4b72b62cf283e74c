"""Times the calls that move data between the host and a GPU, in the steps that are examined."""

from __future__ import annotations

from functools import partial
from time import perf_counter
from typing import Any

from . import hooks, places, tensors
from .gpus import Gpus
from .steps import Steps
from .syncs import Syncs
from .taps import Observed, Taps
from .uploads import Uploads

# These turn a tensor on a GPU into Python's numbers, for which they must wait.
READING = ("item", "tolist", "__bool__", "__float__", "__int__", "__index__")
MOVING = ("to", "cuda", "cpu", "copy_")
MOST_CALLS, MOST_TIMED_WAITS = 4096, 16
# What a copy is taken to cost when it had to wait for kernels first, and so could not be timed by itself.
LATENCY_S, BYTES_PER_S = 50e-6, 12e9
LARGE_COPY = 1 << 20


class Call:
    """One place in the code where a method of tensors is called. `waits` are its line's, in step number `step`."""

    def __init__(self) -> None:
        self.crosses: bool | None = None
        self.best_rate = float("inf")
        self.step = -1
        self.waits: list[float] = []


class Copies:
    """Hands each upload to `uploads` and each wait for a result to `syncs`, with the seconds that it cost."""

    def __init__(self, torch: Any, steps: Steps, gpus: Gpus, uploads: Uploads, syncs: Syncs) -> None:
        self._tensor = torch.Tensor
        self._steps = steps
        self._gpus = gpus
        self._uploads = uploads
        self._syncs = syncs
        self._calls: dict[tuple[Any, int, bool], Call] = {}
        self._link_rate: float | None = None

    def attach(self, taps: Taps) -> None:
        for name in (*READING, *MOVING):
            taps.add(self._tensor, name, partial(self._on_use, name))

    def _on_use(self, name: str, tensor: Any, method: Any) -> Observed | None:
        frame = places.caller()
        if type(tensor) is not self._tensor or frame is None:
            return None
        with tensors.unseen():
            on_gpu = tensor.is_cuda
        if name in READING and not on_gpu:
            return None
        key = frame.f_code, frame.f_lasti, on_gpu
        call = self._calls.get(key)
        if call is None:
            # The first call is left alone. It is the one that warns, and a warning names the innermost Python frame.
            if len(self._calls) < MOST_CALLS:
                self._calls[key] = Call()
            return None
        if call.crosses is False or tensors.tracing():
            return None
        # Timing a short wait takes longer than the wait, so the rest of a step's are only counted.
        if (
            call.step == self._steps.serial
            and len(call.waits) >= MOST_TIMED_WAITS
            and places.kind(frame) == places.USER
        ):
            call.waits.append(call.waits[-MOST_TIMED_WAITS // 2])
            return None
        return Observed(method, self._starting, partial(self._ended, call, name, tensor))

    def _starting(self, arguments: Any, keywords: Any) -> Any:
        return arguments, keywords, self._gpus.busy(), perf_counter()

    def _ended(self, call: Call, name: str, tensor: Any, token: Any, result: Any) -> None:
        arguments, keywords, was_busy, began = token
        took = perf_counter() - began
        if result is hooks.RAISED:
            return
        source = arguments[0] if name == "copy_" and arguments else tensor
        with tensors.unseen():
            if name not in READING and not self._crosses(source, result):
                call.crosses = bool(call.crosses)
                return
            call.crosses = True
            blocking = not keywords.get("non_blocking") and not any(argument is True for argument in arguments)
            seconds = self._cost(call, tensors.size_in_bytes(source) or 1, took, was_busy, blocking)
            if name not in READING:
                self._steps.spend("transfers", seconds * self._steps.weight)
            if not source.is_cuda:
                self._uploads.note(source, result, seconds)
            elif blocking:
                call.waits = self._syncs.note(seconds)
                call.step = self._steps.serial

    def _crosses(self, source: Any, target: Any) -> bool:
        if type(source) is not self._tensor or type(target) is not self._tensor:
            return False
        return {source.device.type, target.device.type} == {"cpu", "cuda"}

    def _cost(self, call: Call, size: int, took: float, was_busy: bool, blocking: bool) -> float:
        """Returns the time of the copy itself, without that of earlier kernels or of other programs."""
        call.best_rate = min(call.best_rate, took / size)
        took = min(took, 2 * call.best_rate * size)
        if was_busy:
            return min(took, LATENCY_S + size * (self._link_rate or 1 / BYTES_PER_S))
        if blocking and size >= LARGE_COPY:
            self._link_rate = min(self._link_rate or float("inf"), took / size)
        return took
