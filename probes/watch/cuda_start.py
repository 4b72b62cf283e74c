"""Notes when CUDA starts, and what comes too late or too early for that: switches, forks, a fallback to the CPU."""

from __future__ import annotations

import os
import sys
from typing import Any, Callable

from . import hooks, places
from .journal import Journal, Part
from .places import MaybePlace

VISIBLE = "CUDA_VISIBLE_DEVICES"
SWITCHES = ("CUDA_LAUNCH_BLOCKING", "PYTORCH_NO_CUDA_MEMORY_CACHING", "TORCH_CUDA_SANITIZER", "CUDA_FORCE_PTX_JIT")
MOST_QUESTIONS = 8


class CudaStart(Part):
    """The start of CUDA in this process or the one that it was forked from. The driver reads its variables then."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._torch: Any = None
        self._set_at: dict[str, MaybePlace] = {}
        self._start: dict[str, Any] | None = None
        self._fork: MaybePlace = None
        self._follows_children = False
        self._notes_questions = True
        self.on_context: Callable[[], None] | None = None
        self.forget()
        hooks.wrap(type(os.environ), "__setitem__", after=self._variable_set)

    def forget(self) -> None:
        self._late: dict[str, Any] | None = None
        self._switches: list[dict[str, Any]] = []
        self._refused: dict[str, Any] | None = None
        self._unavailable: list[MaybePlace] = []
        if self._start and self._fork:
            hooks.wrap(self._torch.cuda, "_lazy_init", after=self._initialised_after_a_fork)

    def state(self) -> dict[str, Any]:
        return {
            "cuda_start": self._start,
            "switches": self._switches,
            "late": self._late,
            "fork": self._fork,
            "refused": self._refused,
            "unavailable": self._unavailable,
        }

    def attach(self, torch: Any) -> None:
        self._torch = torch
        hooks.wrap(torch.cuda, "is_available", after=self._asked_for_availability)
        hooks.wrap(torch.cuda, "device_count", after=self._asked)
        torch.cuda._lazy_call(lambda: hooks.safely(self._initialising))

    def stop_noting_questions(self) -> None:
        """The device is chosen before the first step, and optimizers ask again in every one."""
        self._notes_questions = False

    def forking(self) -> None:
        if self._start:
            self._fork = places.here()

    def _note_start(self) -> None:
        if self._start is None:
            self._start = {
                "place": places.here(),
                "count": self._torch._C._cuda_getDeviceCount(),
                "visible": os.environ.get(VISIBLE),
                "order": os.environ.get("CUDA_DEVICE_ORDER"),
            }

    def _initialising(self) -> None:
        self._note_start()
        switched_on = [name for name in SWITCHES if os.environ.get(name) == "1"]
        self._switches = [{"variable": name, "place": self._set_at.get(name)} for name in switched_on]
        self._journal.write()
        if self.on_context:
            self.on_context()

    def _asked_for_availability(self, arguments: Any, available: Any) -> None:
        # The question starts the driver, unless torch has been told to ask NVML instead.
        if available is True and not self._start and os.environ.get("PYTORCH_NVML_BASED_CUDA_CHECK") != "1":
            self._note_start()
        self._asked(arguments, available)

    def _asked(self, _: Any, answer: Any) -> None:
        if answer or not self._notes_questions or len(self._unavailable) >= MOST_QUESTIONS:
            return
        frame = places.caller()
        if frame and places.module_name(frame) == "torch.accelerator":
            frame = frame.f_back
        if frame and places.kind(frame) == places.USER and places.place(frame) not in self._unavailable:
            self._unavailable.append(places.place(frame))

    def _initialised_after_a_fork(self, _: Any, result: Any) -> None:
        if result is hooks.RAISED and self._refused is None:
            in_worker = self._torch.utils.data.get_worker_info() is not None
            self._refused = {"place": places.here(), "in_worker": in_worker}
            self._journal.write()

    def _variable_set(self, arguments: Any, result: Any) -> None:
        environment, name, value = arguments
        if result is hooks.RAISED or environment is not os.environ or name not in (VISIBLE, *SWITCHES):
            return
        self._set_at[name] = places.here()
        if name == VISIBLE and self._start:
            in_effect = self._start["visible"] or ",".join(map(str, range(self._start["count"])))
            self._late = None if value.replace(" ", "") == in_effect else {"place": places.here(), "wanted": value}
            self._follow_children()
            self._journal.write()

    def _follow_children(self) -> None:
        """Notices when the program starts another process.

        Setting the variable late is the right way to choose the GPU of a process that is about to be started.
        """
        if self._follows_children:
            return
        self._follows_children = True
        hooks.wrap(sys.modules["subprocess"].Popen, "__init__", self._starting_a_child)
        hooks.wrap(sys.modules["multiprocessing.process"].BaseProcess, "start", self._starting_a_child)
        if hasattr(sys, "addaudithook"):  # from Python 3.8
            sys.addaudithook(self._audit)

    def _audit(self, event: str, _: Any) -> None:
        if event in ("os.system", "os.exec"):
            hooks.safely(self._starting_a_child)

    def _starting_a_child(self, *_: Any) -> None:
        # Libraries start helpers of their own, and a DataLoader its workers, which the variable was not meant for.
        for frame in places.stack():
            whose = places.kind(frame)
            if whose == places.USER or places.module_name(frame).startswith(("torch.multiprocessing", "joblib")):
                self._late = None
                self._journal.write()
            if whose != places.PYTHON:
                return
