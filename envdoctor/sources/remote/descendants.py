"""Ends launchers with all that they started.

A launcher stays in our process group, since ssh asks for passwords on the terminal. So no signal to a group will do.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

# On SIGTERM srun cancels its step, ssh restores the terminal, and an agent kills its probes.
TIDYING_S = 2.0


def _living() -> Iterator[tuple[int, int]]:
    """Yields the id of each living process, with that of its parent."""
    if sys.platform == "linux":
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, ValueError):
                state, parent = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[:2]
                if state != b"Z":
                    yield int(name), int(parent)
    else:
        with contextlib.suppress(OSError):
            table = subprocess.run(["/bin/ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True).stdout
            for line in table.splitlines():
                row = line.split()
                if len(row) == 3 and not row[2].startswith("Z"):
                    yield int(row[0]), int(row[1])


class _Table:
    """The table of processes. One reading of it serves all the launchers that end at the same moment."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._parents: dict[int, int] = {}
        self._read_at = float("-inf")

    def parents(self) -> dict[int, int]:
        asked = time.monotonic()
        with self._lock:
            if self._read_at < asked:
                self._read_at = time.monotonic()
                self._parents = dict(_living())
            return self._parents


TABLE = _Table()


def _families(roots: Sequence[int]) -> list[int]:
    """Returns those of the processes that still live, with their descendants."""
    living, children = TABLE.parents(), defaultdict(list)
    for pid, parent in living.items():
        children[parent].append(pid)
    found = [pid for pid in roots if pid in living and living[pid] not in roots]
    for pid in found:
        found += children.pop(pid, [])
    return found


def _signal(pids: Sequence[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, number)


def end(process: "subprocess.Popen[bytes]") -> None:
    """Asks a launcher and its descendants to end, and kills those that do not."""
    if process.poll() is not None:
        return
    if sys.platform == "win32":
        with contextlib.suppress(OSError):
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True)
        process.kill()
    else:
        family, deadline = _families([process.pid]), time.monotonic() + TIDYING_S
        _signal(family, signal.SIGTERM)
        while (family := _families(family)) and time.monotonic() < deadline:
            time.sleep(0.05)
        _signal(family, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(1)
