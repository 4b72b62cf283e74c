"""One run of one launcher: sends it the bundle, listens to the machines behind it, and ends it."""

import contextlib
import queue
import subprocess
import threading
import time
from collections.abc import Sequence
from typing import Any

from envdoctor.sources.probing.processes import ending
from envdoctor.sources.remote import agent, descendants
from envdoctor.sources.remote.responders import Answer, Responders

LONGEST_LINE = 1 << 20
TICK_S = 0.02
# For the agent's start and its result's way back, beyond the time of the probes.
GRACE_S = 3.0
# A launcher that has taken the bundle and stays silent is waiting for the end of its input, as pssh does.
SILENCE_S = 2.0
# One at a time, since for a moment each takes three times its descriptors.
STARTING = threading.Lock()


class Launch:
    def __init__(self, responders: Responders, command: Sequence[str], payload: bytes, lifeline: bool) -> None:
        """With `lifeline`, stdin stays open after the payload. Raises OSError if the command cannot start."""
        self._responders, self._lock = responders, threading.Lock()
        with STARTING:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        self._started = time.monotonic()
        self._taken: float | None = None
        self._outbox: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._open = True
        self._lines = 0
        if not lifeline:
            self._close()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        threading.Thread(target=self._write, args=(payload,), daemon=True).start()

    def _write(self, payload: bytes) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            pipe.write(payload)
            pipe.flush()
            self._taken = time.monotonic()
            while line := self._outbox.get():
                pipe.write(f"{line}\n".encode())
                pipe.flush()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            while line := pipe.readline(LONGEST_LINE):
                self._lines += 1
                with self._lock:
                    lost = self._responders.read(line.decode("utf-8", "replace"))
                for name in lost:
                    self._outbox.put(f"{agent.AGAIN} {name}")

    def _close(self, last: str | None = None) -> None:
        """Unless the last line releases them, the agents take the end of stdin for the order to stop."""
        if self._open:
            self._open = False
            for line in (last, None):
                self._outbox.put(line)

    def progress(self) -> tuple[int, int, list[tuple[dict[str, Any], float]]]:
        """How many machines were heard and how many are settled, and the stages that the others are in."""
        with self._lock:
            heard = self._responders.heard
        return (
            len(heard),
            sum(responder.settled for responder in heard),
            [responder.stage for responder in heard if responder.stage],
        )

    def _wait(self, timeout: float, cancelled: threading.Event) -> str | None:
        """How it ended, unless it ended well. It has `timeout` to reach a machine, which then has as long."""
        all_in: float | None = None
        while (status := self._process.poll()) is None:
            if cancelled.wait(TICK_S):
                return "was cancelled"
            now = time.monotonic()
            with self._lock:
                heard, complete = self._responders.heard, self._responders.complete
            working = [responder.since for responder in heard if not responder.settled]
            if heard and not working:
                self._close(agent.RELEASED)  # which spares those that have yet to arrive
                all_in = all_in or now
                if complete and now > all_in + GRACE_S:
                    return None
            elif not heard and self._taken and now > self._taken + SILENCE_S:
                self._close(agent.RELEASED)
            if now > max([self._started, *(responder.since for responder in heard)]) + timeout + GRACE_S:
                return f"was stopped at the deadline of {timeout:g} s"
        return f"ended with {ending(status)}" if status else None

    def finish(self, timeout: float, cancelled: threading.Event) -> list[Answer]:
        try:
            failure = self._wait(timeout, cancelled)
            if self._process.poll() is not None:
                self._drain(time.monotonic() + timeout, cancelled)
            with self._lock:  # now, before it complains of being stopped
                return self._responders.answers(failure)
        finally:
            self._close()
            if self._process.poll() is None and self.progress()[0]:
                # Only the end of stdin reaches an agent behind `docker exec`, so it must have time to travel.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(0.5)
            descendants.end(self._process)

    def _drain(self, deadline: float, cancelled: threading.Event) -> None:
        """What it left running may hold the pipe open for good, as the master of ssh's shared connections does."""
        while self._reader.is_alive() and time.monotonic() < deadline and not cancelled.is_set():
            before = self._lines
            self._reader.join(0.5)
            heard, settled, _ = self.progress()
            if self._lines == before and heard == settled:
                return
