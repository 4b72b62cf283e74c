"""Asks the operating system about this process: its memory, its threads and its processors."""

from __future__ import annotations

import contextlib
import mmap
import os
import sys
import time


def _numbers(path: str) -> list[int]:
    """Returns the whole numbers in a small file, and none if it cannot be read."""
    try:
        descriptor = os.open(path, os.O_RDONLY)  # open() costs more, and this is done between steps
        try:
            content = os.read(descriptor, 256)
        finally:
            os.close(descriptor)
    except OSError:
        return []
    return [int(word) for word in content.split() if word.isdigit()]


def host_bytes() -> dict[str, int]:
    """Returns the memory in use and the memory reserved. Mapped files and shared memory are harmless and left out."""
    if sys.platform == "darwin":
        import resource

        return {"host": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}  # only the peak is to be had
    pages = _numbers("/proc/self/statm")
    if not pages:
        return {}
    _, resident, shared, _, _, data, _ = pages
    return {"host": (resident - shared) * mmap.PAGESIZE, "reserved": data * mmap.PAGESIZE}


def starved_seconds() -> float:
    """Returns how long this thread has been ready to run while others had the processors."""
    fields = _numbers("/proc/thread-self/schedstat")
    return fields[1] / 1e9 if fields else 0.0


def thread_seconds() -> dict[str, tuple[float, float]]:
    """Returns, for every thread of the process, how long it has run and how long it has waited for a processor."""
    found = {}
    with contextlib.suppress(OSError):
        for thread in os.listdir("/proc/self/task"):
            fields = _numbers(f"/proc/self/task/{thread}/schedstat")
            if fields:
                found[thread] = fields[0] / 1e9, fields[1] / 1e9
    return found


def processor_seconds(thread: int) -> float | None:
    """Returns the processor time of a Python thread, on Linux. pthread_getcpuclockid crashes on one that has ended."""
    if sys.platform == "linux":
        known = getattr(sys.modules.get("threading"), "_active", {})
        number = getattr(known.get(thread), "native_id", None)
        if number:
            with contextlib.suppress(OSError):
                return time.clock_gettime(~number << 3 | 6)  # the kernel's name for the thread's clock
    return None


def allowed_cores() -> list[int]:
    """Returns the numbers of the processors that this process may run on, on Linux."""
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return []


def core_quota() -> float | None:
    """Returns how many processors' worth of time a container allows, if it sets a limit."""
    limit = _numbers("/sys/fs/cgroup/cpu.max")
    if not limit:
        limit = _numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") + _numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us")
    return limit[0] / limit[1] if len(limit) == 2 else None
