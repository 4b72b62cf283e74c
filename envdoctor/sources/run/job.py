"""Starts the user's command so that every Python in it loads the watcher, and waits for its end."""

import contextlib
import errno
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from envdoctor.base import resources
from envdoctor.base.errors import InputError
from envdoctor.sources.run.relay import Relay

POLL_S, INSPECTION_S = 0.05, 30.0
# After --duration: each signal, and how long the program then has to save its work.
STOPPING = (("SIGINT", 15.0), ("SIGTERM", 10.0), ("SIGKILL", float("inf")))
ENDING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")


class Ending(NamedTuple):
    """How the command ended. `began` and `stopped_at` are on the wall clock, and `status` is negative for a signal."""

    began: float
    seconds: float
    status: int
    stopped_by: Literal["duration", "signal"] | None
    stopped_at: float | None = None


@contextlib.contextmanager
def workplace() -> Iterator[Path]:
    """Makes a private folder that holds the watcher's entry point, and then its records."""
    try:
        temporary = tempfile.TemporaryDirectory(prefix="watch-", ignore_cleanup_errors=True)
    except OSError as error:
        raise InputError(f"cannot make a temporary folder: {error.strerror}. Set TMPDIR") from None
    with temporary as name:
        folder, watcher = Path(name).absolute(), resources.folder("probes") / "watch"
        shutil.copyfile(watcher / "startup.py", folder / "sitecustomize.py")
        (folder / "watcher-path").write_bytes(os.fsencode(watcher))
        yield folder


def started(folder: Path) -> bool:
    """Tells whether any Python has loaded the watcher."""
    return (folder / "started").exists()


def _leading(folder: Path, paths: str) -> str:
    return os.pathsep.join(filter(None, (str(folder), paths)))


def _through_env(command: Sequence[str], folder: Path) -> list[str]:
    """Returns the command with the watcher put back where `env PYTHONPATH=src python ...` would put it out."""
    words = list(command)
    if Path(words[0]).name != "env":
        return words
    for position, word in enumerate(words[1:], 1):
        if "=" not in word and not word.startswith("-"):
            break
        if word.startswith("PYTHONPATH="):
            words[position] = "PYTHONPATH=" + _leading(folder, word.partition("=")[2])
    return words


def _hint(program: str) -> str:
    if program.endswith(".py"):
        return f". Name the interpreter: envdoctor run -- python {program}"
    if "=" in program:
        return ". Set variables before envdoctor, or through env"
    return ""


def _start(command: Sequence[str], folder: Path) -> "subprocess.Popen[bytes]":
    words = _through_env(command, folder)
    environment = os.environ | {"PYTHONPATH": _leading(folder, os.environ.get("PYTHONPATH", ""))}
    try:
        # Descriptors stay open, for <(...) and for make's job server.
        return subprocess.Popen(words, env=environment, close_fds=False)
    except OSError as error:
        reason = "no such command" if error.errno == errno.ENOENT else error.strerror
        raise InputError(f"cannot run {words[0] or repr('')}: {reason}{_hint(words[0])}") from None


def _parents() -> dict[int, int]:
    """Returns the parent of every living process on the machine."""
    rows = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # it may have ended
            rows.append([folder.name.encode(), *(folder / "stat").read_bytes().rpartition(b")")[2].split()[:2]])
    if not rows and sys.platform != "win32":
        with contextlib.suppress(OSError):
            listed = subprocess.run(["ps", "-A", "-o", "pid=", "-o", "stat=", "-o", "ppid="], capture_output=True)
            rows = [line.split() for line in listed.stdout.splitlines()]
    return {int(row[0]): int(row[2]) for row in rows if len(row) == 3 and not row[1].startswith(b"Z")}


def _family(pids: list[int]) -> list[int]:
    """Returns the processes that are still there, with their descendants."""
    parents = _parents()
    family = [pid for pid in pids if pid in parents]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member and child not in family]
    return family


def _stop(pid: int, family: list[int], name: str) -> None:
    """Sends a signal. SIGINT goes where a terminal's would, which leaves a launcher to stop its own groups."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True)
    else:
        for member in family:
            with contextlib.suppress(OSError):
                if member == pid or name != "SIGINT" or os.getpgid(member) == os.getpgrp():
                    os.kill(member, signal.Signals[name])


class Job:
    """The running command. `say` takes a message for the user."""

    def __init__(self, command: Sequence[str], folder: Path, relay: Relay, say: Callable[[str], None]) -> None:
        self._relay = relay
        self._say = say
        self._began = time.time()
        self._clock = time.monotonic()
        self._process = _start(command, folder)
        self._stages = list(STOPPING)
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # as a shell leaves a job in the background
            del self._stages[0]
        self._being_stopped: list[int] = []
        self._stopped_by: Literal["duration", "signal"] | None = None
        self._stopped_at: float | None = None

    def wait(self, duration: float | None, inspect: Callable[[], None]) -> Ending:
        """Waits for the end, which it brings about after `duration` seconds. `inspect` is called now and then."""
        next_stop = duration or float("inf")
        next_inspection = INSPECTION_S
        while self._alive() or not self._relay.received.empty():
            self._pass_on_a_signal()
            elapsed = time.monotonic() - self._clock
            if elapsed >= next_inspection:
                next_inspection = elapsed + INSPECTION_S
                inspect()
            if elapsed >= next_stop and self._alive():
                next_stop = elapsed + self._stop_harder(elapsed)
        seconds = time.monotonic() - self._clock
        return Ending(self._began, seconds, self._process.returncode, self._stopped_by, self._stopped_at)

    def _alive(self) -> bool:
        """Tells whether there is anything to wait for. A wrapper that is being stopped may end before its program."""
        if self._process.poll() is None:
            return True
        if self._being_stopped and self._stages:
            self._being_stopped = _family(self._being_stopped)
            return bool(self._being_stopped)
        return False

    def _pass_on_a_signal(self) -> None:
        try:
            number = self._relay.received.get(timeout=POLL_S)
        except queue.Empty:
            return
        if signal.Signals(number).name in ENDING and not self._stopped_by:
            self._stopped_by = "signal"
            self._stopped_at = time.time()
        if not self._relay.reached_the_group(number):
            self._process.send_signal(number)

    def _stop_harder(self, elapsed: float) -> float:
        """Sends the next signal, and returns how long the program has to obey it."""
        name, grace = self._stages.pop(0)
        self._say(f"stopping the program with {name}, after {elapsed:.0f} s")
        self._stopped_by = "duration"
        self._stopped_at = self._stopped_at or time.time()
        self._being_stopped = _family(self._being_stopped or [self._process.pid])
        _stop(self._process.pid, self._being_stopped, name)
        return grace
