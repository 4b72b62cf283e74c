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

POLL_S, PATIENCE_S = 0.05, 30.0
# After --duration: each signal, and how long the program then has to save its work.
STOPPING = (("SIGINT", 15.0), ("SIGTERM", 10.0), ("SIGKILL", float("inf")))
ENDING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")


class Ending(NamedTuple):
    """`began` is on the wall clock. `status` is negative for a signal."""

    began: float
    seconds: float
    status: int
    stopped_by: Literal["duration", "signal"] | None


@contextlib.contextmanager
def workplace() -> Iterator[Path]:
    """A private folder that holds the watcher's entry point, and then its records."""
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
    """Whether any Python has loaded the watcher."""
    return (folder / "started").exists()


def _leading(folder: Path, paths: str) -> str:
    return os.pathsep.join(filter(None, (str(folder), paths)))


def _start(command: Sequence[str], folder: Path) -> "subprocess.Popen[bytes]":
    words = list(command)
    if Path(words[0]).name == "env":  # env PYTHONPATH=src python ... would put the watcher out
        for at, word in enumerate(words[1:], 1):
            if "=" not in word and not word.startswith("-"):
                break
            if word.startswith("PYTHONPATH="):
                words[at] = "PYTHONPATH=" + _leading(folder, word.partition("=")[2])
    environment = os.environ | {"PYTHONPATH": _leading(folder, os.environ.get("PYTHONPATH", ""))}
    try:
        # Descriptors stay open, for <(...) and for make's job server.
        return subprocess.Popen(words, env=environment, close_fds=False)
    except OSError as error:
        if words[0].endswith(".py"):
            hint = f". Name the interpreter: envdoctor run -- python {words[0]}"
        else:
            hint = ". Set variables before envdoctor, or through env" if "=" in words[0] else ""
        reason = "no such command" if error.errno == errno.ENOENT else error.strerror
        raise InputError(f"cannot run {words[0] or repr('')}: {reason}{hint}") from None


def _parents() -> dict[int, int]:
    """Of every living process on the machine."""
    rows = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            rows.append([path.parent.name.encode(), *path.read_bytes().rpartition(b")")[2].split()[:2]])
    if not rows and sys.platform != "win32":
        with contextlib.suppress(OSError):
            listed = subprocess.run(["ps", "-A", "-o", "pid=", "-o", "stat=", "-o", "ppid="], capture_output=True)
            rows = [line.split() for line in listed.stdout.splitlines()]
    return {int(row[0]): int(row[2]) for row in rows if len(row) == 3 and not row[1].startswith(b"Z")}


def _family(pids: list[int]) -> list[int]:
    """Those that are still there, with their descendants."""
    parents = _parents()
    family = [pid for pid in pids if pid in parents]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member and child not in family]
    return family


def _stop(pid: int, family: list[int], name: str) -> None:
    """Begins as a terminal would, which leaves a launcher to stop its own groups of processes."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True)
    else:
        for member in family:
            with contextlib.suppress(OSError):
                if member == pid or name != "SIGINT" or os.getpgid(member) == os.getpgrp():
                    os.kill(member, signal.Signals[name])


def run(
    command: Sequence[str], folder: Path, relay: Relay, duration: float | None, say: Callable[[str], None]
) -> Ending:
    began, clock = time.time(), time.monotonic()
    process = _start(command, folder)
    deaf = signal.getsignal(signal.SIGINT) == signal.SIG_IGN  # as a shell leaves a job in the background
    stages, due = list(STOPPING[deaf:]), duration or float("inf")
    doubt = PATIENCE_S
    stopped_by: Literal["duration", "signal"] | None = None
    family: list[int] = []  # once it is being stopped: a wrapper may end before the program in it has
    while process.poll() is None or not relay.received.empty() or (family and stages and (family := _family(family))):
        with contextlib.suppress(queue.Empty):
            number = relay.received.get(timeout=POLL_S)
            if signal.Signals(number).name in ENDING:
                stopped_by = stopped_by or "signal"
            if not relay.reached_the_group(number):
                process.send_signal(number)
        elapsed = time.monotonic() - clock
        if elapsed >= doubt:  # rather now than in the report, hours later
            doubt = float("inf")
            if not started(folder):
                say("no Python has loaded the watcher so far. Does the command replace PYTHONPATH, or use python -I?")
        if elapsed >= due and (family or process.poll() is None):
            name, grace = stages.pop(0)
            say(f"stopping the program with {name}, after {elapsed:.0f} s")
            family = _family(family or [process.pid])
            _stop(process.pid, family, name)
            stopped_by, due = "duration", elapsed + grace
    return Ending(began, time.monotonic() - clock, process.returncode, stopped_by)
