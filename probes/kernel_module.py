"""The kernel's side of the NVIDIA driver on Linux."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from .system import listdir, read

# An Xid line goes on with the name of someone's process, which is left out.
LOG_LINE = re.compile(
    r"NVRM: (?:Xid \([^)]*\): \d+|.*(?:fallen off the bus|API mismatch|RmInitAdapter failed|open kernel module).*)"
)


# Where GKE, Colab, Google's container OS, the GPU operator, NixOS and Apptainer keep the driver's libraries.
DRIVER_FOLDERS = (
    "/usr/local/nvidia/lib64",
    "/usr/lib64-nvidia",
    "/var/lib/nvidia/lib64",
    "/home/kubernetes/bin/nvidia/lib64",
    "/run/nvidia/driver/usr/lib/x86_64-linux-gnu",
    "/run/opengl-driver/lib",
    "/.singularity.d/libs",
)


def kernel_log() -> list[str]:
    """The driver's last complaints. Most systems show them to root only."""
    lines: list[str] = []
    if sys.platform != "win32":
        try:
            with open(os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as log:
                for record in iter(lambda: log.read(8192) or b"", b""):
                    if b"NVRM" in record:
                        lines += LOG_LINE.findall(record.decode("utf-8", "replace"))
        except OSError:
            pass
    return list(dict.fromkeys(lines))[-5:]


def module(root: str = "") -> dict[str, Any]:
    modules = listdir(root + "/sys/module")
    banner = read(root + "/proc/driver/nvidia/version") or ""
    version = re.search(r"\d{3}\.\d+(\.\d+)?", read(root + "/sys/module/nvidia/version") or banner)
    kernel = (read(root + "/proc/sys/kernel/osrelease") or "").strip()
    available = read(f"{root}/lib/modules/{kernel}/modules.dep")
    loaded = bool(banner) or "nvidia" in modules
    return {
        "loaded": loaded if loaded or modules else None,
        "version": version.group() if version else None,
        "open": "Open Kernel Module" in banner if banner else None,
        "uvm": "nvidia_uvm" in modules if "nvidia" in modules else None,
        "built": None if available is None else bool(re.search(r"/nvidia(-current|-open)?\.ko", available)),
    }


def observe(root: str = "") -> dict[str, Any]:
    return {
        "module": module(root),
        # /dev/nvidiactl proves nothing: for root, the libraries create it even with no GPU.
        "device_nodes": [name for name in listdir(root + "/dev") if re.fullmatch(r"nvidia\d+|dxg", name)],
        "wsl_libcuda": os.path.exists(root + "/usr/lib/wsl/lib/libcuda.so.1"),
        "folders": [folder for folder in DRIVER_FOLDERS if os.path.exists(f"{root}{folder}/libcuda.so.1")],
        "log": kernel_log(),
    }
