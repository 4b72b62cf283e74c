"""Sums up consecutive steps in windows that grow with the run, so that the watcher's memory does not."""

from __future__ import annotations

from time import perf_counter, time
from typing import Any

from . import system

# Processes share the wall clock, and intervals need the steady one.
EPOCH = time() - perf_counter()
# A window holds at least and at most these parts of the steps before it. Between the two, it ends after WINDOW_S.
SMALLEST_WINDOW, LARGEST_WINDOW, WINDOW_S = 100, 16, 0.25
MOST_SAMPLES = 256
LONGEST_ROUND = 4096
PAUSE_FACTOR, SHORTEST_PAUSE_S = 5, 0.05


class Timeline:
    """The steps of one loop. It is made as the first step ends, so that step is counted and not timed."""

    def __init__(self, kind: str, source: int) -> None:
        self.kind = kind
        self.count = 1
        self._round = {source}
        self._starved = system.starved_seconds()
        self._pause = float("inf")
        self._last = perf_counter()
        self._open()

    def _open(self) -> None:
        self._fewest = self.count // SMALLEST_WINDOW + 1
        self._most = self.count // LARGEST_WINDOW + 1
        self._stride = self._fewest // MOST_SAMPLES * 2 + 1  # odd, or it would keep in time with alternating steps
        self._steps = 0
        self._began = self._last
        self._samples: list[float] = []
        self._spent: dict[str, float] = {}
        self.arrivals: list[tuple[int, dict[str, float]]] = []

    def comes_round(self, source: int) -> bool:
        """Tells whether a step has ended, which is when a source, such as one of several optimizers, comes again."""
        if source not in self._round and len(self._round) < LONGEST_ROUND:
            self._round.add(source)
            return False
        self._round = {source}
        return True

    def add(self, now: float, spent: dict[str, float]) -> bool:
        """Adds the step that has just ended, with its seconds by what they went to. Tells if the window is full."""
        took = now - self._last
        self._last = now
        for purpose, seconds in spent.items():
            self._spent[purpose] = self._spent.get(purpose, 0.0) + seconds
        if took > self._pause:
            self._spent["paused"] = self._spent.get("paused", 0.0) + took
        if self._steps % self._stride == 0:
            self._samples.append(took)
        self.count += 1
        self._steps += 1
        return self._steps >= self._most or (self._steps >= self._fewest and now - self._began >= WINDOW_S)

    def window(self) -> dict[str, Any] | None:
        """Returns the open window as it stands, unless it is empty."""
        samples = sorted(self._samples)
        if not samples:
            return None
        return {
            "kind": self.kind,
            "count": self.count,
            "steps": self._steps,
            "end": EPOCH + self._last,
            "seconds": self._last - self._began,
            "median": samples[len(samples) // 2],
            "spent": dict(self._spent),
        }

    def close(self) -> dict[str, Any] | None:
        """Returns the open window with the process's memory, and begins the next."""
        window = self.window()
        if window is None:
            return None
        window["arrivals"] = self.arrivals
        self._open()
        starved = system.starved_seconds()
        window["spent"]["starved"] = min(max(0.0, starved - self._starved), window["seconds"])
        window.update(system.host_bytes())
        self._starved = starved
        self._pause = max(PAUSE_FACTOR * window["median"], SHORTEST_PAUSE_S)
        return window
