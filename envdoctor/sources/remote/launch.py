"""One run of one launcher: sends it the bundle, listens to the machines behind it, and ends it."""

import contextlib
import queue
import subprocess
import threading
import time
from collections.abc import Sequence

from envdoctor.sources.probing.processes import ending
from envdoctor.sources.remote import agent, descendants
from envdoctor.sources.remote.responders import Answer, Responder, Responders

LONGEST_LINE = 1 << 20
TICK_S = 0.02
# For the agent's start and its result's way back, beyond the time of the probes.
GRACE_S = 3.0
# A launcher that has taken the bundle and stays silent is waiting for the end of its input, as pssh does.
SILENCE_S = 2.0
# One at a time, since for a moment each takes three times its descriptors.
STARTING = threading.Lock()


class Launch:
    """A running launcher, with a thread that writes to it and one that reads from it."""

    def __init__(self, responders: Responders, command: Sequence[str], payload: bytes, lifeline: bool) -> None:
        """Starts the command, or raises OSError. With `lifeline`, its stdin stays open after the payload."""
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
            self.close()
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

    def close(self, last: str | None = None) -> None:
        """Closes stdin. The agents take that for the order to stop, unless the `last` line releases them."""
        if self._open:
            self._open = False
            for line in (last, None):
                self._outbox.put(line)

    @property
    def heard(self) -> list[Responder]:
        """All who have spoken through this launcher so far."""
        with self._lock:
            return self._responders.heard

    @property
    def via(self) -> str:
        return self._responders.via

    @property
    def expected(self) -> int | None:
        """The number of the launcher's tasks, if that is known."""
        return self._responders.expected

    @property
    def complete(self) -> bool:
        """Whether the launcher is known to have no other tasks than those that were heard."""
        with self._lock:
            return self._responders.complete

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def tell(self, lines: str) -> None:
        """Sends text to the agents."""
        self._outbox.put(lines)

    def answers_so_far(self, impatience: str) -> list[Answer]:
        """Returns the answers without ending the launcher. `impatience` is the reason for any that are missing."""
        failure = None
        lacks_tasks = not self.heard or (self.expected is not None and not self.complete)
        if self.has_ended:
            self._reader.join(0.5)
            failure = self._failure()
        elif lacks_tasks or not all(responder.settled for responder in self.heard):
            failure = impatience
        with self._lock:
            return self._responders.answers(failure)

    def _failure(self) -> str | None:
        status = self._process.returncode
        return f"ended with {ending(status)}" if status else None

    def _wait(self, timeout: float, cancelled: threading.Event) -> str | None:
        """Waits for every result, and returns how the launcher ended if that was badly.

        It has `timeout` to reach a machine, which then has as long for its probes.
        """
        all_in: float | None = None
        while not self.has_ended:
            if cancelled.wait(TICK_S):
                return "was cancelled"
            now = time.monotonic()
            heard, complete = self.heard, self.complete
            working = [responder.since for responder in heard if not responder.settled]
            if heard and not working:
                self.close(agent.RELEASED)  # which spares those that have yet to arrive
                all_in = all_in or now
                if complete and now > all_in + GRACE_S:
                    return None
            elif not heard and self._taken and now > self._taken + SILENCE_S:
                self.close(agent.RELEASED)
            if now > max([self._started, *(responder.since for responder in heard)]) + timeout + GRACE_S:
                return f"was stopped at the deadline of {timeout:g} s"
        return self._failure()

    def finish(self, timeout: float, cancelled: threading.Event) -> list[Answer]:
        """Waits for the machines, ends the launcher, and returns their answers."""
        try:
            failure = self._wait(timeout, cancelled)
            if self.has_ended:
                self._drain(time.monotonic() + timeout, cancelled)
            with self._lock:  # now, before it complains of being stopped
                return self._responders.answers(failure)
        finally:
            self.end()

    def end(self) -> None:
        """Ends the launcher, and with it the agents and their probes."""
        self.close()
        if not self.has_ended and self.heard:
            # Only the end of stdin reaches an agent behind `docker exec`, so it must have time to travel.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(0.5)
        descendants.end(self._process)

    def _drain(self, deadline: float, cancelled: threading.Event) -> None:
        """Reads what a launcher that has ended still has in its pipe.

        What it left running may hold the pipe open for good, as the master of ssh's shared connections does.
        """
        while self._reader.is_alive() and time.monotonic() < deadline and not cancelled.is_set():
            before = self._lines
            self._reader.join(0.5)
            if self._lines == before and all(responder.settled for responder in self.heard):
                return
