"""The fast ways between GPUs: RDMA ports, NVLinks, and the IOMMU that can be in the way."""

from __future__ import annotations

import ctypes
import os
import re
from typing import Any

from ..nvml import Nvml
from ..system import listdir, read

CAP_IPC_LOCK = 1 << 14
MOST_NVLINKS = 36
NVIDIA, DISPLAY_CLASS = "0x10de", "0x03"


def _line(path: str) -> str:
    return (read(path) or "").strip()


def ports(root: str = "") -> list[dict[str, Any]]:
    """Returns the InfiniBand and RoCE ports."""
    found = []
    for adapter in listdir(root + "/sys/class/infiniband"):
        folder = f"{root}/sys/class/infiniband/{adapter}/ports"
        for number in listdir(folder):
            rate = re.match(r"\d+(\.\d+)?", _line(f"{folder}/{number}/rate"))  # "200 Gb/sec (4X HDR)"
            found.append(
                {
                    "name": f"{adapter}:{number}",
                    "state": _line(f"{folder}/{number}/state").rpartition(" ")[2].lower(),  # "4: ACTIVE"
                    "infiniband": _line(f"{folder}/{number}/link_layer") == "InfiniBand",
                    "mbps": round(float(rate.group()) * 1000) if rate else None,
                }
            )
    return found


def _has_verbs() -> bool:
    try:
        ctypes.CDLL("libibverbs.so.1")
    except OSError:
        return False
    return True


def _memlock_kib(root: str) -> int | None:
    """Returns None where nothing limits it."""
    capabilities = re.search(r"CapEff:\s+(\w+)", read(root + "/proc/self/status") or "")
    if capabilities and int(capabilities.group(1), 16) & CAP_IPC_LOCK:
        return None
    limit = re.search(r"Max locked memory\s+(\d+)", read(root + "/proc/self/limits") or "")
    return int(limit.group(1)) // 1024 if limit else None


def rdma(root: str = "") -> dict[str, Any] | None:
    """Returns the ports with what a program needs in order to use them, or None if there are no ports."""
    found = ports(root)
    if not found:
        return None
    nodes = [name for name in listdir(root + "/dev/infiniband") if name.startswith("uverbs")]
    return {
        "ports": found,
        "library": _has_verbs(),
        "devices": any(os.access(f"{root}/dev/infiniband/{name}", os.R_OK | os.W_OK) for name in nodes),
        "memlock_kib": _memlock_kib(root),
    }


def iommu_translates(root: str = "") -> bool | None:
    """Returns whether an IOMMU translates an NVIDIA GPU's addresses on a machine that is no virtual one."""
    if " hypervisor" in (read(root + "/proc/cpuinfo") or ""):
        return None
    kinds = []
    for bus_id in listdir(root + "/sys/bus/pci/devices"):
        folder = f"{root}/sys/bus/pci/devices/{bus_id}"
        if _line(folder + "/vendor") == NVIDIA and _line(folder + "/class").startswith(DISPLAY_CLASS):
            kinds.append(_line(folder + "/iommu_group/type"))
    return any(kind.startswith("DMA") for kind in kinds) if kinds else None


def nvlinks(pynvml: str) -> list[dict[str, int]]:
    """Returns the number of active links of each GPU that has any links."""
    nvml = Nvml(pynvml)
    if nvml.start() != 0:
        return []
    found = []
    for index in range(nvml.ask("DeviceGetCount") or 0):
        gpu = nvml.ask("DeviceGetHandleByIndex", index)
        if gpu is None:
            continue
        states = [nvml.ask("DeviceGetNvLinkState", gpu, link) for link in range(MOST_NVLINKS)]
        if any(state is not None for state in states):
            found.append({"gpu": index, "active": states.count(1)})
    return found
