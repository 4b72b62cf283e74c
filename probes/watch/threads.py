"""Notes how many threads torch computes with, and how long the process's threads wait for a processor."""

from __future__ import annotations

from time import perf_counter
from typing import Any

from . import system
from .journal import Part
from .steps import Steps


class Threads(Part):
    """The threads of this process, from its first step on."""

    def __init__(self, torch: Any, steps: Steps) -> None:
        self._torch = torch
        self.forget()
        steps.on_begin.append(self._on_begin)

    def forget(self) -> None:
        self._setting: dict[str, Any] | None = None
        self._first: dict[str, tuple[float, float]] = {}
        self._began = 0.0

    def state(self) -> dict[str, Any]:
        if self._setting is None:
            return {}
        running = waiting = 0.0
        for thread, (ran, waited) in system.thread_seconds().items():
            ran_before, waited_before = self._first.get(thread, (0.0, 0.0))
            running += ran - ran_before
            waiting += waited - waited_before
        return {"threads": dict(self._setting, running=running, waiting=waiting, seconds=perf_counter() - self._began)}

    def _on_begin(self) -> None:
        self._first = system.thread_seconds()
        self._began = perf_counter()
        # Asked here, since the number belongs to the thread that asks.
        count = self._torch.get_num_threads()
        self._setting = {"count": count, "cores": system.allowed_cores(), "quota": system.core_quota()}
