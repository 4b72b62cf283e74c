"""Runs probes side by side in child processes, under one deadline, and leaves none behind."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Callable, NamedTuple  # noqa: UP035 (the other Callable takes no subscript in Python 3.7)

MARK = b"@envdoctor "
LONGEST_LINE = 1 << 24
MOST_EVENTS = 100_000
DONE = {"event": "done"}
# Code rather than a file name: a program that is no Python would act on a file, and a shell would run it.
BOOTSTRAP = (
    "(lambda f: eval(compile(open(f, 'rb').read(), f, 'exec'), {'__file__': f, '__name__': '__main__'}))"
    "(__import__('sys').argv[1])"
)
# Where the probes are not on disk, their sources arrive as the first line of stdin.
BOOTSTRAP_FROM_STDIN = (
    "(lambda f, s: eval(compile(s[f], f, 'exec'), {'__file__': f, '__name__': '__main__', 'SOURCES': s}))"
    "(__import__('sys').argv[1], eval(__import__('sys').stdin.readline()))"
)


class Activity(NamedTuple):
    """A stage that is running: the event that announced it, and the time of that on the monotonic clock."""

    since: float
    stage: dict[str, Any]


def ending(status: int | None) -> str:
    """Says how a process ended. Call it where the process ran, since each system numbers its own signals."""
    if status is not None and 0 < -status < 32 and -status in set(signal.Signals):
        return signal.Signals(-status).name
    if status is not None and status > 255:
        return f"exit status {status:#x}"
    return f"exit status {status}"


def oldest(activities: Iterable[Activity | None]) -> Activity | None:
    """Returns the activity that has been running for longest."""
    return min(filter(None, activities), key=lambda activity: activity.since, default=None)


def _is(event: Any, kind: str) -> bool:
    return isinstance(event, dict) and event.get("event") == kind


def _launch(sources: Mapping[str, str] | None) -> list[str]:
    """Returns the interpreter's arguments that start probes/launch.py."""
    if sources:
        return ["-B", "-c", BOOTSTRAP_FROM_STDIN, "<bundle>/probes/launch.py"]
    from envdoctor.base import resources

    return ["-c", BOOTSTRAP, str(resources.folder("probes") / "launch.py")]


class Child:
    """One running probe.

    `events` holds each marked line with the time that it arrived, and `printed` the last of the other lines.
    """

    def __init__(
        self,
        python: str,
        probe: str,
        options: Mapping[str, object],
        sources: Mapping[str, str] | None = None,
        listens: bool = False,
    ) -> None:
        """Starts the probe. `sources` are the files of a bundle, by their paths, to run in place of those on disk.

        If it `listens`, its stdin stays open for `tell`.
        """
        self.events: list[tuple[float, Any]] = []
        self.printed: deque[str] = deque(maxlen=6)
        self.timed_out = False
        self.ended = 0.0
        self.process = subprocess.Popen(
            [python, *_launch(sources), probe, json.dumps(options)],
            stdin=subprocess.PIPE if sources or listens else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._finished = threading.Event()
        threading.Thread(target=self._read, daemon=True).start()

        self._input: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        if sources:
            self._input.put(ascii(sources))
        if not listens:
            self.hang_up()
        if self.process.stdin:  # in a thread, since an interpreter that hangs as it starts reads nothing
            threading.Thread(target=self._write, daemon=True).start()

    def tell(self, message: Mapping[str, object]) -> None:
        """Sends one line of JSON to a probe that listens."""
        self._input.put(json.dumps(message))

    def hang_up(self) -> None:
        """Closes the probe's stdin."""
        self._input.put(None)

    def _write(self) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError), self.process.stdin as pipe:
            for line in iter(self._input.get, None):
                pipe.write(f"{line}\n".encode())
                pipe.flush()

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe:
            for line in iter(partial(pipe.readline, LONGEST_LINE), b""):
                if self._take(line) == DONE:
                    break  # without waiting: the kernel takes a while to dismantle a process that has torch in it
            else:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(1)
        self._finished.set()

    def _take(self, line: bytes) -> Any:
        """Keeps one line of the probe's output, and returns its event if it has one."""
        if not line.startswith(MARK):
            if line.strip():
                self.printed.append(line[:300].decode("utf-8", "replace").strip())
            return None
        try:
            event = json.loads(line[len(MARK) :])
        except (ValueError, RecursionError):
            event = None
        if len(self.events) < MOST_EVENTS:
            self.events.append((time.monotonic(), event))
        return event

    def wait(self, seconds: float) -> bool:
        """Waits this long at most, and returns whether the probe has finished or died."""
        if self._finished.wait(seconds):
            return True
        if self.process.poll() is None:
            return False
        # It has died, but a process that it started may hold the pipe open. So its last words get only a moment.
        self._finished.wait(0.2)
        return True

    @property
    def activity(self) -> Activity | None:
        """The stage that the probe is in, if any."""
        for arrived, event in reversed(self.events):
            if _is(event, "end"):
                return None
            if _is(event, "start"):
                return Activity(arrived, event)
        return None

    def first(self, kind: str, field: str) -> str | None:
        """Returns a text from the first event of this kind that has it."""
        for _, event in self.events:
            if _is(event, kind) and isinstance(event.get(field), str):
                return str(event[field])
        return None

    def record(self) -> dict[str, Any]:
        """Returns what the probe said and how it ended, as JSON's types.

        `waited` is the time that it spent in a stage that it never left.
        """
        events = [event for _, event in list(self.events)]
        if DONE in events:
            return {"events": events}
        record: dict[str, Any] = {"events": events, "printed": list(self.printed), "died": None, "waited": 0}
        if not self.timed_out:
            record["died"] = ending(self.process.returncode)
        unfinished = self.activity
        if unfinished:
            record["waited"] = round(self.ended - unfinished.since, 1)
        return record

    def kill(self) -> None:
        """Kills the probe and all that it started."""
        self.ended = time.monotonic()
        self.hang_up()
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self.process.kill()
            else:
                os.killpg(self.process.pid, signal.SIGKILL)

    def reap(self) -> None:
        """Waits briefly for its end. A process that is stuck in the driver must not take the report with it."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)


Progress = Callable[["dict[str, Any]", float], None]


class Probes:
    """Several probes that share one deadline."""

    def __init__(self, timeout: float, sources: Mapping[str, str] | None = None) -> None:
        self.children: dict[str, Child] = {}
        # Called ten times a second during a wait, which it can break off with an exception.
        self.watch: Callable[[], None] = lambda: None
        self._sources = sources
        self._deadline = time.monotonic() + timeout

    def start(self, python: str, names: Iterable[str], options: Mapping[str, object]) -> None:
        for name in names:
            self.children[name] = Child(python, name, options, self._sources)

    def wait(self, progress: Progress | None = None) -> None:
        """Waits until all have ended or the deadline has passed, and tells `progress` what is taking longest."""
        running = [child for child in self.children.values() if not child.ended]
        while running and time.monotonic() < self._deadline:
            running[0].wait(min(self._deadline - time.monotonic(), 0.1))
            for child in running.copy():
                if child.wait(0):
                    child.kill()
                    running.remove(child)
            slowest = self.slowest()
            if progress and slowest:
                progress(slowest.stage, time.monotonic() - slowest.since)
            self.watch()
        for child in running:
            child.timed_out = not child.wait(0)
            child.kill()

    def slowest(self) -> Activity | None:
        """Returns the stage that has been running for longest."""
        return oldest(child.activity for child in self.children.values() if not child.ended)

    def stop(self) -> None:
        """Kills the probes that are still running."""
        for child in self.children.values():
            if not child.ended:
                child.kill()
        for child in self.children.values():
            child.reap()
