"""Keeps what one process has seen on disk as it goes, so that a kill loses only the last moment."""

from __future__ import annotations

import _thread
import contextlib
import json
import os
from abc import ABC, abstractmethod
from time import time
from typing import Any

from . import hooks


class Part(ABC):
    """One subject that the watcher follows."""

    @abstractmethod
    def forget(self) -> None:
        """Starts afresh, as a forked child must."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Returns this part's share of the process's record. It is called from any thread."""


def _working_directory() -> str:
    try:
        return os.getcwd()
    except OSError:  # it has been deleted
        return ""


class Journal:
    """The files of one process.

    NAME.json is the present state, and is replaced whole. NAME.windows gets a line for each finished window of steps.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._directory = _working_directory()
        self.parts: list[Part] = []
        self.forget()

    def forget(self) -> None:
        self._identity = {"pid": os.getpid(), "parent": os.getppid(), "started": time(), "directory": self._directory}
        self.stem = os.path.join(self._folder, f"{os.getpid()}-{time():.6f}")
        self._lock = _thread.allocate_lock()
        self.windows: list[dict[str, Any]] = []
        self.closed = False
        for part in self.parts:
            part.forget()

    def write(self, last: bool = False) -> None:
        if not self._lock.acquire(timeout=1):
            return
        try:
            if not self.closed:
                self.closed = last
                self._write()
        finally:
            self._lock.release()

    def discard(self) -> None:
        for suffix in (".json", ".crash"):
            with contextlib.suppress(OSError):
                os.remove(self.stem + suffix)

    def _write(self) -> None:
        lines = []
        while self.windows:
            lines.append(json.dumps(self.windows.pop(0)) + "\n")
        state: dict[str, Any] = dict(self._identity, written=time())
        for part in self.parts:
            state.update(hooks.safely(part.state) or {})
        state["faults"] = hooks.faults
        # No descriptor stays open: programs close them all, and forks inherit them. A full disk only costs detail.
        with contextlib.suppress(OSError):
            if lines:
                with open(self.stem + ".windows", "a", encoding="ascii") as file:
                    file.writelines(lines)
            with open(self.stem + ".new", "w", encoding="ascii") as file:
                file.write(json.dumps(state))
            os.replace(self.stem + ".new", self.stem + ".json")
