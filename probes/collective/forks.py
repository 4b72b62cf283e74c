"""Runs a probe in a copy of this process, which spares it the import of torch."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
import warnings
from collections import deque
from typing import Any

from .. import channel
from . import nccl_log

RUN_FILE = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"


def _environment(changes: dict[str, str]) -> dict[str, str]:
    """Returns our variables with these changes. An empty value unsets a variable."""
    merged = dict(os.environ, **changes)
    return {name: value for name, value in merged.items() if changes.get(name) != ""}


def _become(probe: str, options: dict[str, Any], environment: dict[str, str], output: int) -> None:
    """Turns a fresh fork into the probe, and never returns."""
    try:
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.environ.clear()
        os.environ.update(environment)
        warnings.simplefilter("ignore")  # or they would be sent on the worker's channel
        channel.serve(probe, options)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


class Fork:
    """One running probe. Windows cannot fork, so there it is a new process that imports torch again."""

    def __init__(self, probe: str, options: dict[str, Any], variables: dict[str, str]) -> None:
        self.events: list[dict[str, Any]] = []
        self.stage: dict[str, Any] | None = None
        self.failed = False
        self.last_heard = time.monotonic()
        self.finished = threading.Event()
        self._printed: deque[str] = deque(maxlen=6)
        self._log = nccl_log.Log()
        self._died: str | None = None
        self._stage_began = self.last_heard
        self._process: subprocess.Popen[bytes] | None = None

        reading, writing = os.pipe()
        if hasattr(os, "fork"):
            self._pid = os.fork()
            if self._pid == 0:
                _become(probe, options, _environment(variables), writing)
        else:
            launch = os.path.join(os.path.dirname(channel.__file__), "launch.py")
            command = [sys.executable, "-B", "-c", RUN_FILE, launch, probe, json.dumps(options)]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=writing, stderr=writing, env=_environment(variables)
            )
            self._pid = self._process.pid
        os.close(writing)
        threading.Thread(target=self._read, args=(reading,), daemon=True).start()

    def _read(self, descriptor: int) -> None:
        with open(descriptor, encoding="utf-8", errors="replace") as pipe:
            for line in pipe:
                if line.startswith(channel.MARK):
                    with contextlib.suppress(ValueError):
                        self._take(json.loads(line[len(channel.MARK) :]))
                elif "NCCL INFO" in line or "NCCL WARN" in line:
                    self._log.read(line)
                elif line.strip():
                    self._printed.append(line.strip()[:300])
        died = self._ending()
        if {"event": "done"} not in self.events:
            self._died, self.failed = died, True
        self.finished.set()

    def _take(self, event: dict[str, Any]) -> None:
        self.last_heard = time.monotonic()
        if event["event"] == "start":
            self.stage, self._stage_began = event, self.last_heard
        elif event["event"] == "end":
            self.stage = None
            self.failed = self.failed or bool(event["error"])
        if event["event"] != "alive":
            self.events.append(event)

    def _ending(self) -> str:
        """Waits for the process, and says how it ended."""
        if self._process:
            return f"exit status {self._process.wait():#x}"
        status = os.waitpid(self._pid, 0)[1]
        if sys.platform != "win32" and os.WIFSIGNALED(status):
            return signal.Signals(os.WTERMSIG(status)).name
        return f"exit status {status >> 8}"

    def record(self) -> dict[str, Any]:
        """Returns what the probe has said, in the form of any other probe's record, with the gist of NCCL's log."""
        return {
            "events": list(self.events),
            "printed": list(self._printed),
            "died": self._died,
            "waited": round(time.monotonic() - self._stage_began, 1),
            "log": self._log.facts(),
        }

    def kill(self) -> None:
        """Kills the process, unless it has ended."""
        if not self.finished.is_set():
            with contextlib.suppress(OSError):
                os.kill(self._pid, getattr(signal, "SIGKILL", signal.SIGTERM))
