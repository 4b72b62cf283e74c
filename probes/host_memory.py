"""How much host memory a program could take without swapping or being killed."""

from __future__ import annotations

import re
import struct
import sys

from .system import output, read

CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def from_linux(root: str = "") -> int | None:
    """Reads the memory on Linux.

    In a container, /proc/meminfo describes the host, and only the cgroup has the limit.
    """
    found = re.search(r"MemAvailable: +(\d+)", read(root + "/proc/meminfo") or "")
    sizes = [int(found.group(1)) * 1024] if found else []
    limits = ((read(root + path) or "").strip() for path in CGROUP_LIMITS)
    return min(sizes + [int(limit) for limit in limits if limit.isdigit()], default=None)


def from_vm_stat(text: str) -> int | None:
    """Reads the memory on macOS.

    macOS keeps few pages free, and hands out the inactive and speculative ones on demand.
    """
    page = re.search(r"page size of (\d+) bytes", text)
    counts = re.findall(r"(?m)^Pages (?:free|inactive|speculative): +(\d+)", text)
    return int(page.group(1)) * sum(map(int, counts)) if page and counts else None


def host_free() -> int | None:
    if sys.platform == "win32":
        import ctypes

        layout = "<I12xQ40x"  # MEMORYSTATUSEX, of which only dwLength and ullAvailPhys matter
        size = struct.calcsize(layout)
        status = ctypes.create_string_buffer(struct.pack(layout, size, 0), size)
        return struct.unpack(layout, status.raw)[1] if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else None
    elif sys.platform == "darwin":  # noqa: RET505 (mypy skips a platform's branch only in this form)
        return from_vm_stat(output("/usr/bin/vm_stat") or "")
    else:
        return from_linux()
