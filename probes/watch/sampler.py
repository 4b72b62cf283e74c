"""Runs a thread that notes where the program is, several times a second, and keeps the journal up to date."""

from __future__ import annotations

import _thread
import signal
import sys
from time import perf_counter, sleep
from types import FrameType
from typing import Any

from . import collector, hooks, stacks, system
from .journal import Journal, Part
from .stacks import Stack
from .stalls import Stalls
from .steps import Steps

SHORTEST_INTERVAL_S, LONGEST_INTERVAL_S, INTERVAL_SHARE = 0.02, 0.2, 200
SOONEST_WRITE_S, LATEST_WRITE_S, WRITE_SHARE = 0.25, 5, 10
ERAS = 16
MOST_STACKS, MOST_THREADS = 300, 16
GOLDEN = 0.6180339887


class Sampler(Part):
    """The profile of the steps.

    Each era has the seconds of each stack over the same number of steps. When all eras are used, neighbours are merged.
    """

    def __init__(self, journal: Journal, steps: Steps, stalls: Stalls) -> None:
        self._journal = journal
        self._steps = steps
        self._stalls = stalls
        self.forget()
        steps.on_begin.append(self._on_begin)

    def forget(self) -> None:
        collector.resume()  # a fork may come in the middle of a sample
        self._running = False
        self._restart()

    def _restart(self) -> None:
        self._kind = self._steps.kind
        self._step = self._samples = 0
        self._era_size = 1
        self._numbers: dict[Stack, int] = {}
        self._eras: list[dict[int, float]] = [{} for _ in range(ERAS)]
        self._pending: dict[int, float] = {}
        self._pending_samples = 0
        self._processor_seconds: dict[int, float] = {}

    def state(self) -> dict[str, Any]:
        eras = [list(era.items()) for era in self._eras]
        profile = {"stacks": list(self._numbers), "eras": eras, "size": self._era_size, "samples": self._samples}
        return {"profile": profile}

    def _on_begin(self) -> None:
        if not self._running:
            self._running = True
            # Not through threading, where the program would see it and might wait for it.
            _thread.start_new_thread(hooks.safely, (self._run,))

    def _run(self) -> None:
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_BLOCK, range(1, 32))  # they are for the program's threads
        began = last = next_write = perf_counter()
        phase = 0.0
        interval = SHORTEST_INTERVAL_S
        while not self._journal.closed:
            phase = (phase + GOLDEN) % 1  # an even beat could keep in time with the steps
            sleep(interval * (0.5 + phase))
            now = perf_counter()
            collector.pause()
            # By the time that has passed, since a long call that holds the interpreter delays the sample.
            hooks.safely(self._sample, now - last)
            if now >= next_write:
                hooks.safely(self._journal.write)
                next_write = now + min(max(SOONEST_WRITE_S, (now - began) / WRITE_SHARE), LATEST_WRITE_S)
            interval = min(max(SHORTEST_INTERVAL_S, (now - began) / INTERVAL_SHARE), LONGEST_INTERVAL_S)
            last = now
            collector.resume()  # last, since even min() makes an object

    def _sample(self, seconds: float) -> None:
        if self._kind != self._steps.kind:
            self._restart()
        if self._step != self._steps.count:
            self._commit()
        threads = stacks.of_other_threads()
        frames = threads.pop(self._steps.thread, None)
        if frames:
            stack = stacks.describe(frames)
            self._stalls.sample(stack, frames[0], seconds)
            self._add(stack, seconds)
            self._pending_samples += 1
        for frames in self._working(threads, seconds):
            self._add(stacks.describe(frames)._replace(area="background"), seconds)

    def _working(self, threads: dict[int, list[FrameType]], seconds: float) -> list[list[FrameType]]:
        """Returns the frames of the threads that have computed for a good part of the time since the last sample."""
        before, self._processor_seconds = self._processor_seconds, {}
        found = []
        for thread in list(threads)[:MOST_THREADS]:
            used = system.processor_seconds(thread)
            if used is not None:
                self._processor_seconds[thread] = used
                if used - before.get(thread, used) > seconds / 4:
                    found.append(threads[thread])
        return found

    def _add(self, stack: Stack, seconds: float) -> None:
        if stack not in self._numbers and len(self._numbers) >= MOST_STACKS:
            lines = stack.lines[:1] if len(self._numbers) < 2 * MOST_STACKS else ()
            stack = Stack(lines, "", stack.area, "")
        number = self._numbers.setdefault(stack, len(self._numbers))
        self._pending[number] = self._pending.get(number, 0.0) + seconds

    def _commit(self) -> None:
        """Books the samples of a step once it has ended, which leaves out what the program does after its last."""
        while self._step // self._era_size >= ERAS:
            self._merge_eras()
        _add_into(self._eras[self._step // self._era_size], self._pending)
        self._samples += self._pending_samples
        self._pending = {}
        self._pending_samples = 0
        self._step = self._steps.count

    def _merge_eras(self) -> None:
        merged: list[dict[int, float]] = [{} for _ in range(ERAS)]
        for index, era in enumerate(self._eras):
            _add_into(merged[index // 2], era)
        self._eras = merged
        self._era_size *= 2


def _add_into(era: dict[int, float], more: dict[int, float]) -> None:
    for number, seconds in more.items():
        era[number] = era.get(number, 0.0) + seconds
