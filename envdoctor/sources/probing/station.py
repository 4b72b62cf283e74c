"""One machine's side of bench-collective: a survey of the machine, and then a worker that takes orders.

The same code runs here and, from a bundle, on a far machine.
"""

from __future__ import annotations

import socket
import sys
import time
from typing import Any

from envdoctor.sources.probing.interpreter import Interpreter
from envdoctor.sources.probing.processes import DONE, Activity, Child, oldest
from envdoctor.sources.probing.survey import Kit, Survey, probe_options

# The shares of the timeout after which the machine reports what it has, so that the others can go on without it.
SURVEY_SHARE, IMPORT_SHARE = 1 / 3, 2 / 3


class Station:
    """Call `arrive`, then `tell` and `reply` for each order, and in any case `stop`."""

    def __init__(self, interpreter: Interpreter, asked: dict[str, Any], kit: Kit, others: bool) -> None:
        """Prepares it. With `others`, the worker will answer connections from other machines."""
        self.survey = Survey(interpreter, asked, kit, asked["timeout"] * SURVEY_SHARE)
        self._python, self._sources = interpreter.path, kit.sources
        self._options = dict(probe_options(asked, kit), others=others)
        self._import_deadline = time.monotonic() + asked["timeout"] * IMPORT_SHARE
        self._worker: Child | None = None

    def arrive(self) -> dict[str, Any]:
        """Surveys the machine while torch is imported, and returns the survey's record.

        The import stands in it as the live probe. If the worker is ready, `ready` holds its first reply.
        """
        self.survey.begin()
        worker = self._worker = Child(self._python, "collective.worker", self._options, self._sources, listens=True)
        record = self.survey.finish(None)
        while not self.reply() and not worker.wait(0.02):
            self.survey.watch()
            if time.monotonic() > self._import_deadline:
                worker.timed_out = True
                break
        ready = self.reply()
        if ready:
            record["ready"] = dict(ready, name=socket.gethostname())
            events = [event for _, event in worker.events if event is not ready]
            record["probes"]["live"] = {"events": [*events, DONE]}
        else:
            worker.kill()
            record["probes"]["live"] = worker.record()
        return record

    def tell(self, order: dict[str, Any]) -> None:
        """Passes an order on to the worker. probes/collective/worker.py describes them."""
        if self._worker:
            self._worker.tell(order)

    def reply(self) -> dict[str, Any] | None:
        """Returns the worker's latest reply."""
        for _, event in reversed(self._worker.events if self._worker else []):
            if isinstance(event, dict) and event.get("event") == "reply":
                return event
        return None

    @property
    def alive(self) -> bool:
        """Whether the worker can still take orders."""
        return self._worker is not None and self._worker.process.poll() is None

    def slowest(self) -> Activity | None:
        """Returns the stage that has been running for longest."""
        return oldest([self.survey.slowest(), self._worker.activity if self._worker else None])

    def stop(self) -> None:
        """Kills the worker with all its ranks."""
        if self._worker:
            if sys.platform == "win32":  # which has no groups of processes, so the worker must kill the ranks
                self._worker.hang_up()
                self._worker.wait(1)
            if not self._worker.ended:
                self._worker.kill()
            self._worker.reap()
        self.survey.stop()
