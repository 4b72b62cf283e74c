"""Passes signals on to the command, each exactly once.

The command shares envdoctor's process group, and so its terminal. A signal for the group, such as Ctrl-C, reaches it
directly; one for envdoctor alone must be passed on. A third process in the group tells the two apart.
"""

import contextlib
import queue
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGBREAK")
SETTLE_S = 0.02
# It has the signals blocked, so those that it gets stay pending. It also tidies up if envdoctor is killed.
WITNESS = """
import os, shutil, signal, sys
while asked := os.read(0, 1):
    got = asked[0] in signal.sigpending()
    if got:
        signal.sigwait([asked[0]])
    os.write(1, bytes([got]))
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


class Relay:
    """The signals that envdoctor has `received` and not yet dealt with."""

    def __init__(self, witness: "subprocess.Popen[bytes] | None") -> None:
        self._witness = witness
        self.received: queue.SimpleQueue[int] = queue.SimpleQueue()

    def reached_the_group(self, number: int) -> bool:
        """Tells whether a signal went to the whole process group, and so to the command too."""
        if self._witness is None:  # a console's events go to all its processes
            return True
        assert self._witness.stdin and self._witness.stdout
        time.sleep(SETTLE_S)  # timeout and batch systems signal one process after another
        try:
            self._witness.stdin.write(bytes([number]))
            return self._witness.stdout.read(1) == b"\1"
        except OSError:
            return False


def _witness(numbers: list[signal.Signals], folder: Path) -> "subprocess.Popen[bytes] | None":
    if sys.platform == "win32":
        return None
    else:  # noqa: RET505
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        try:
            command = [sys.executable, "-I", "-S", "-c", WITNESS, str(folder)]
            return subprocess.Popen(
                command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextlib.contextmanager
def relaying(folder: Path) -> Iterator[Relay]:
    """Catches signals, so that no signal but SIGKILL ends envdoctor. One that nohup ignores stays ignored."""
    known = [getattr(signal, name) for name in NAMES if hasattr(signal, name)]
    numbers = [number for number in known if signal.getsignal(number) != signal.SIG_IGN]
    witness = _witness(numbers, folder)
    relay = Relay(witness)
    before = {number: signal.signal(number, lambda number, _: relay.received.put(number)) for number in numbers}
    try:
        with witness or contextlib.nullcontext():
            yield relay
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
