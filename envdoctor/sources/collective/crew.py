"""The machines that take orders: this one, or those behind the launchers of --via."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from envdoctor.sources.probing import kit
from envdoctor.sources.probing.interpreter import Interpreter
from envdoctor.sources.probing.station import Station
from envdoctor.sources.remote.dispatch import Status
from envdoctor.sources.remote.responders import Answer

Progress = Callable[[Status], None]


class Crew(Protocol):
    """Machines that are known by the names of their agents. `remote.conversation.Conversation` is the one for --via."""

    # When the run's time started, on the monotonic clock.
    began: float

    def gather(self, progress: Progress) -> list[Answer]:
        """Examines the machines, and returns their answers."""

    def tell(self, orders: dict[str, dict[str, Any]]) -> None:
        """Gives each machine its order."""

    def reply(self, name: str) -> dict[str, Any] | None:
        """Returns a machine's latest reply."""

    def is_lost(self, name: str) -> bool:
        """Returns whether a machine will never reply again."""

    def status(self, names: Sequence[str]) -> Status:
        """Returns what these machines are doing."""

    def stop(self) -> None:
        """Ends every process of the run."""


class ThisMachine:
    """The crew of a run without --via."""

    def __init__(self, interpreter: Interpreter, options: dict[str, Any]) -> None:
        self._station = Station(interpreter, options, kit.installed(), others=False)
        self.began = time.monotonic()

    def gather(self, progress: Progress) -> list[Answer]:
        self._station.survey.watch = lambda: progress(self.status([]))
        return [Answer("", None, record=self._station.arrive(), agent="here")]

    def tell(self, orders: dict[str, dict[str, Any]]) -> None:
        for order in orders.values():
            self._station.tell(order)

    def reply(self, name: str) -> dict[str, Any] | None:
        return self._station.reply()

    def is_lost(self, name: str) -> bool:
        return not self._station.alive

    def status(self, names: Sequence[str]) -> Status:
        slowest = self._station.slowest()
        return Status([], 1, 0, (slowest.stage, time.monotonic() - slowest.since) if slowest else None)

    def stop(self) -> None:
        self._station.stop()
