"""Times what Sacred spends on the output that it has captured."""

from __future__ import annotations

import time
from typing import Any

from . import hooks, places
from .journal import Part

# A heartbeat runs beside the training, and costs it the time that it holds the interpreter.
_clock = getattr(time, "thread_time", time.perf_counter)


class Sacred(Part):
    """The heartbeats of a Sacred experiment, at each of which all the output so far is filtered and stored."""

    def __init__(self) -> None:
        self._made: places.MaybePlace = None
        self.forget()

    def forget(self) -> None:
        self._beats = self._characters = 0
        self._seconds = 0.0
        self._filtered = False

    def state(self) -> dict[str, Any]:
        if not self._beats:
            return {}
        captured = {
            "made": self._made,
            "filtered": self._filtered,
            "characters": self._characters,
            "seconds": self._seconds,
        }
        return {"captured": captured}

    def attach(self, sacred: Any) -> None:
        hooks.wrap(sacred.Experiment, "__init__", after=self._constructed)
        hooks.wrap(sacred.run.Run, "_emit_heartbeat", self._beating, self._has_beaten)

    def _constructed(self, *_: Any) -> None:
        self._made = places.here()

    def _beating(self, arguments: Any, _: Any) -> Any:
        return arguments[0], _clock()

    def _has_beaten(self, token: Any, _: Any) -> None:
        run, began = token
        self._beats += 1
        self._seconds += _clock() - began
        self._characters = max(self._characters, len(run.captured_out or ""))
        self._filtered = run.captured_out_filter is not None
