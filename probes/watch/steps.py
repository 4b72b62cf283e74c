"""Finds the steps of a program, and chooses those in which costly things are examined."""

from __future__ import annotations

import gc
import sys
from _thread import get_ident
from collections import deque
from time import perf_counter
from typing import Any, Callable

from . import hooks, places
from .journal import Journal, Part
from .timeline import Timeline

# What marks a step, the least telling first. The most telling kind that has been seen is the one that counts.
NOTHING, BATCH, FORWARD, OPTIMIZER = range(4)
KINDS = ("nothing", "batch", "forward", "optimizer")
MARKED_SHARE = 30
FIRST_STEPS, BURST, SHORTEST_GAP, GAP_SHARE = 16, 3, 97, 8
RECENT_STEPS = 9


def in_a_loader_worker() -> bool:
    data = sys.modules.get("torch.utils.data")
    return bool(data and getattr(data, "get_worker_info", bool)())


class Schedule:
    """Chooses the steps to examine: the first ones, and then bursts that grow further apart.

    The bursts must stay few. Each one changes the class of tensors, and Python 3.13 stops caching the attributes of a
    class that has changed a thousand times.
    """

    def __init__(self) -> None:
        self._count = 0
        self._gap = SHORTEST_GAP
        self._burst_end = FIRST_STEPS + SHORTEST_GAP

    def next_weight(self) -> float:
        """Returns how many steps the next one stands for, which is 0 if it is not to be examined."""
        self._count += 1
        if self._count <= FIRST_STEPS:
            return 1
        if self._count > self._burst_end:
            self._gap = max(SHORTEST_GAP, self._count // GAP_SHARE)
            self._burst_end += self._gap
        return self._gap / BURST if self._count > self._burst_end - BURST else 0


class Steps(Part):
    """The steps of this process.

    When a model is called far more often than an optimizer's step usually takes, the program is evaluating. Those calls
    are the steps of a second timeline, which is kept only if no optimizer step follows it.

    `weight` is how many steps the one under way stands for in what is examined. `serial` counts the steps of both
    timelines, and `marks` takes the times at which this step reached the points where ranks meet.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.on_begin: list[Callable[[], None]] = []
        self.on_window: list[Callable[[dict[str, Any]], None]] = []
        # These get the weight of the step that has ended. They are called only if it or the next one is examined.
        self.on_examined: list[Callable[[float], None]] = []
        self.forget()

    def forget(self) -> None:
        self.kind = NOTHING
        self.count = self.serial = self.thread = 0
        self.weight = 1.0
        self.marks: dict[str, float] = {}
        self.last_beat = self.longest_silence = 0.0
        self.evaluation: Timeline | None = None
        self._timeline: Timeline | None = None
        self._schedule = Schedule()
        self._evaluation_schedule = Schedule()
        self._evaluation_windows: list[dict[str, Any]] = []
        self._spent: dict[str, float] = {}
        self._stacks: dict[str, list[places.Place]] = {}
        self._calls = self._next_marked = self._examined_steps = 0
        self._recent_calls: deque[int] = deque(maxlen=RECENT_STEPS)
        self._seconds = self._examined_seconds = self._step_began = self._collection_began = 0.0

    def state(self) -> dict[str, Any]:
        return {
            "open_window": self._timeline.window() if self._timeline else None,
            "evaluation": list(self._evaluation_windows),
            "step_stacks": dict(self._stacks),
            "examined_seconds": self._examined_seconds,
            "examined_steps": self._examined_steps,
            "serial": self.serial,
        }

    def spend(self, purpose: str, seconds: float) -> None:
        """Books time to the step under way. Another thread's time is not the step's."""
        if get_ident() == self.thread:
            self._spent[purpose] = self._spent.get(purpose, 0.0) + seconds

    def beat(self, kind: int, source: int) -> None:
        """Notes that an optimizer has stepped, a model is being called or a batch has come."""
        now = perf_counter()
        if self.last_beat and now - self.last_beat > self.longest_silence:
            self.longest_silence = now - self.last_beat
        self.last_beat = now
        if kind > self.kind:
            self._begin(kind, source)
        elif kind == self.kind:
            if self._timeline and self._timeline.comes_round(source):
                self._end_step(self._timeline, now)
        elif kind == FORWARD and self._timeline:
            self._model_called(source, now)

    def start_over(self) -> None:
        """Lets a less telling kind mark the steps, if the present kind has been seen only once."""
        if self.count == 1:
            self.kind = NOTHING

    def _begin(self, kind: int, source: int) -> None:
        if in_a_loader_worker():
            self.kind = OPTIMIZER + 1  # nothing that a worker does is a step
            return
        if self._timeline:
            self._close(self._timeline)
        self.kind = kind
        self.count = 1
        self.thread = get_ident()
        self._spent = {}
        self._next_marked = 0
        self._stacks[KINDS[kind]] = places.user_lines()
        self._step_began = self.last_beat  # the first step is not timed
        if self._collecting not in gc.callbacks:
            gc.callbacks.append(self._collecting)
        for listener in self.on_begin:
            hooks.safely(listener)
        self._schedule = Schedule()
        self._advance(self._schedule)
        self._timeline = Timeline(KINDS[kind], source)

    def _end_step(self, timeline: Timeline, now: float) -> None:
        full = timeline.add(now, self._spent)
        self.count = timeline.count
        self.thread = get_ident()
        self._spent = {}
        if self.count >= self._next_marked:  # at the same steps in every rank
            self._next_marked = self.count + self.count // MARKED_SHARE + 1
            if self.marks:
                timeline.arrivals.append((self.count, self.marks))
        self.marks = {}
        self._recent_calls.append(self._calls)
        self._calls = 0
        if self.evaluation:
            self.evaluation = None
            self._evaluation_windows = []
        self._advance(self._schedule)
        if full:
            self._close(timeline)

    def _model_called(self, source: int, now: float) -> None:
        self._calls += 1
        if self.evaluation is None:
            if self._calls > 2 and self._recent_calls and self._calls > 2 * self._usual_calls() + 2:
                self._stacks["evaluation"] = places.user_lines()
                self._advance(self._evaluation_schedule)
                self.evaluation = Timeline(KINDS[FORWARD], source)
        elif self.evaluation.comes_round(source):
            full = self.evaluation.add(now, {})
            self._advance(self._evaluation_schedule)
            if full:
                self._close(self.evaluation)

    def _usual_calls(self) -> int:
        return sorted(self._recent_calls)[len(self._recent_calls) // 2]

    def _advance(self, schedule: Schedule) -> None:
        self.serial += 1
        self._seconds += self.last_beat - self._step_began
        self._step_began = self.last_beat
        ended, self.weight = self.weight, schedule.next_weight()
        if ended:  # the examined steps stand for all the time so far
            self._examined_seconds = self._seconds
            self._examined_steps = self.serial - 1
        if ended or self.weight:
            for listener in self.on_examined:
                hooks.safely(listener, ended)

    def _close(self, timeline: Timeline) -> None:
        window = timeline.close()
        if window is None:
            return
        for listener in self.on_window:
            hooks.safely(listener, window)
        if timeline is self.evaluation:
            self._evaluation_windows.append(window)
        elif not self._journal.closed:
            self._journal.windows.append(window)

    def _collecting(self, phase: str, about: dict[str, int]) -> None:
        if about["generation"] != 2:
            return
        if phase == "start":
            self._collection_began = perf_counter()
        else:
            self.spend("collecting", perf_counter() - self._collection_began)
