"""Runs probes side by side in child processes, under one deadline, and leaves none behind."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Callable  # noqa: UP035 (the other Callable takes no subscript in Python 3.7)

MARK = b"@envdoctor "
LONGEST_LINE = 1 << 24
MOST_EVENTS = 100_000
# Code rather than a file name: a program that is no Python would act on a file, and a shell would run it.
BOOTSTRAP = (
    "(lambda f: eval(compile(open(f, 'rb').read(), f, 'exec'), {'__file__': f, '__name__': '__main__'}))"
    "(__import__('sys').argv[1])"
)
# Where the probes are not on disk, their sources arrive on stdin.
BOOTSTRAP_FROM_STDIN = (
    "(lambda f, s: eval(compile(s[f], f, 'exec'), {'__file__': f, '__name__': '__main__', 'SOURCES': s}))"
    "(__import__('sys').argv[1], eval(__import__('sys').stdin.read()))"
)


def ending(status: int | None) -> str:
    """How a process ended, in words. Only its own system knows the names of its signals."""
    if status is not None and 0 < -status < 32 and -status in set(signal.Signals):
        return signal.Signals(-status).name
    return f"exit status {status:#x}" if status and status > 255 else f"exit status {status}"


def _launch(sources: Mapping[str, str] | None) -> list[str]:
    if sources:
        return ["-B", "-c", BOOTSTRAP_FROM_STDIN, "<bundle>/probes/launch.py"]
    from envdoctor.base import resources

    return ["-c", BOOTSTRAP, str(resources.folder("probes") / "launch.py")]


class Child:
    """One running probe. `events` holds each marked line with the time that it arrived.

    `sources` are the files of a bundle, by their paths, to run in place of those on disk.
    """

    def __init__(
        self, python: str, probe: str, options: Mapping[str, object], sources: Mapping[str, str] | None = None
    ) -> None:
        self.events: list[tuple[float, Any]] = []
        self.printed: deque[str] = deque(maxlen=6)
        self.timed_out = False
        self.ended = 0.0
        self.process = subprocess.Popen(
            [python, *_launch(sources), probe, json.dumps(options)],
            stdin=subprocess.PIPE if sources else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._finished = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        if sources:  # in a thread, since an interpreter that hangs as it starts reads nothing
            threading.Thread(target=self._feed, args=(sources,), daemon=True).start()

    def _feed(self, sources: Mapping[str, str]) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError), self.process.stdin as pipe:
            pipe.write(ascii(sources).encode())

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe:
            for line in iter(partial(pipe.readline, LONGEST_LINE), b""):
                if not line.startswith(MARK):
                    if line.strip():
                        self.printed.append(line[:300].decode("utf-8", "replace").strip())
                    continue
                try:
                    event = json.loads(line[len(MARK) :])
                except (ValueError, RecursionError):
                    event = None
                if len(self.events) < MOST_EVENTS:
                    self.events.append((time.monotonic(), event))
                if event == {"event": "done"}:
                    break  # the kernel takes a while to dismantle a process that has torch in it
            else:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(1)
        self._finished.set()

    def wait(self, seconds: float) -> bool:
        # A process that it started may hold the pipe open after it has died.
        return self._finished.wait(seconds) or (self.process.poll() is not None and (self._finished.wait(0.2) or True))

    @property
    def stage(self) -> tuple[float, dict[str, Any]] | None:
        """The stage that it is in, and since when."""
        for at, event in reversed(self.events):
            if isinstance(event, dict) and event.get("event") in ("start", "end"):
                return (at, event) if event["event"] == "start" else None
        return None

    def first(self, kind: str, field: str) -> str | None:
        """A text from the first event of a kind that has it."""
        found = (event.get(field) for _, event in self.events if isinstance(event, dict) and event.get("event") == kind)
        return next((candidate for candidate in found if isinstance(candidate, str)), None)

    def record(self) -> dict[str, Any]:
        """What it said and how it ended, as JSON's types. `waited` is the time in a stage that it never left."""
        events, stage = [event for _, event in list(self.events)], self.stage
        if {"event": "done"} in events:
            return {"events": events}
        return {
            "events": events,
            "printed": list(self.printed),
            "died": None if self.timed_out else ending(self.process.returncode),
            "waited": round(self.ended - stage[0], 1) if stage else 0,
        }

    def kill(self) -> None:
        self.ended = time.monotonic()
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self.process.kill()
            else:
                os.killpg(self.process.pid, signal.SIGKILL)

    def reap(self) -> None:
        # A process stuck inside the kernel driver cannot be killed, and must not take the report with it.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)


Progress = Callable[["dict[str, Any]", float], None]


class Probes:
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
        """Returns when all have ended or the deadline has passed, and tells `progress` what is taking longest."""
        running = [child for child in self.children.values() if not child.ended]
        while running and time.monotonic() < self._deadline:
            running[0].wait(min(self._deadline - time.monotonic(), 0.1))
            for child in [child for child in running if child.wait(0)]:
                child.kill()
                running.remove(child)
            slowest = self.slowest()
            if progress and slowest:
                progress(slowest[1], time.monotonic() - slowest[0])
            self.watch()
        for child in running:
            child.timed_out = not child.wait(0)
            child.kill()

    def slowest(self) -> tuple[float, dict[str, Any]] | None:
        """The stage that has been running for longest, and since when."""
        stages = filter(None, (child.stage for child in self.children.values() if not child.ended))
        return min(stages, key=lambda stage: stage[0], default=None)

    def stop(self) -> None:
        for child in self.children.values():
            if not child.ended:
                child.kill()
        for child in self.children.values():
            child.reap()
