"""Notes which rank this is, and when in each step it reaches the points where ranks wait for each other."""

from __future__ import annotations

import os
from time import perf_counter
from typing import Any

from . import hooks, places
from .journal import Part
from .steps import Steps
from .timeline import EPOCH

COLLECTIVES = ("all_reduce", "all_gather", "barrier", "broadcast", "reduce")


class Ranks(Part):
    """This process among the others of its job. It has `joined` if it is in a process group."""

    def __init__(self, torch: Any, steps: Steps) -> None:
        self._torch = torch
        self._steps = steps
        self.forget()
        steps.on_begin.append(self._on_begin)

    def forget(self) -> None:
        self._rank: int | None = None
        self._joined = False

    def state(self) -> dict[str, Any]:
        return {"rank": self._rank, "joined": self._joined}

    def attach(self) -> None:
        # The collectives themselves are in the tables of torch.compile. Each begins by calling this helper.
        collectives = getattr(self._torch.distributed, "distributed_c10d", None)
        hooks.wrap(collectives, "_rank_not_in_group", self._entering_a_collective)
        hooks.wrap(self._torch.nn.parallel.DistributedDataParallel, "_pre_forward", lambda *_: self.arrive("forward"))

    def arrive(self, point: str) -> None:
        if self._joined:
            self._steps.marks.setdefault(point, EPOCH + perf_counter())

    def _entering_a_collective(self, *_: Any) -> None:
        frame = places.caller()
        if frame and frame.f_code.co_name in COLLECTIVES:
            self.arrive(frame.f_code.co_name)

    def _on_begin(self) -> None:
        distributed = self._torch.distributed
        self._joined = distributed.is_available() and distributed.is_initialized()
        stated = os.environ.get("RANK", "")
        if self._joined:
            self._rank = distributed.get_rank()
        elif stated.isdigit():
            self._rank = int(stated)
