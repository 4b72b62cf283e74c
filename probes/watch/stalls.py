"""Notes how long it is since the program last got anywhere, and where it has been since."""

from __future__ import annotations

from time import perf_counter
from types import FrameType
from typing import Any

from . import places
from .gpus import Gpus
from .journal import Part
from .stacks import Stack
from .steps import Steps

WORTH_NOTING_S = 1
MOST_SPOTS = 64


class Stalls(Part):
    """The time since the last step, batch, call of a model or new tensor on a GPU."""

    def __init__(self, steps: Steps, gpus: Gpus) -> None:
        self._steps = steps
        self._gpus = gpus
        self.forget()

    def forget(self) -> None:
        self._since = self._sampled = 0.0
        self._spots: dict[tuple[Stack, places.Place], float] = {}
        self._allocations: dict[int, int] | None = None

    def state(self) -> dict[str, Any]:
        spots = dict(self._spots)
        if not spots or self._steps.last_beat > self._since:
            return {"stall": None}
        spot = max(spots, key=spots.__getitem__)
        stall = {
            "stack": spot[0],
            "seconds": perf_counter() - self._since,
            "share": spots[spot] / max(self._sampled, spots[spot]),
            "longest_before": self._steps.longest_silence,
            "steps": self._steps.count,
        }
        return {"stall": stall}

    def sample(self, stack: Stack, innermost: FrameType, seconds: float) -> None:
        """Takes one sample of the thread that makes the steps."""
        now = perf_counter()
        if self._steps.last_beat > self._since:
            self._start_over(self._steps.last_beat)
        if now - self._since < WORTH_NOTING_S:
            return
        allocations = self._gpus.allocations()
        if self._allocations not in (None, allocations):
            self._start_over(now)
            return
        self._allocations = allocations
        self._sampled += seconds
        spot = stack, places.place(innermost)
        if spot in self._spots or len(self._spots) < MOST_SPOTS:
            self._spots[spot] = self._spots.get(spot, 0.0) + seconds

    def _start_over(self, since: float) -> None:
        self._spots = {}
        self._since = since
        self._sampled = 0.0
        self._allocations = None
