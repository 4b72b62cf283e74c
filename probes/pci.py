"""GPUs of any vendor on the PCI bus, which shows them whether or not a driver is installed."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from .system import listdir, read

GPU_CLASSES = ("03", "12")  # display controllers and processing accelerators
BUS = "/sys/bus/pci/devices"
GENERATIONS = {"2.5": 1, "5": 2, "8": 3, "16": 4, "32": 5, "64": 6}  # by GT/s


def bus_id(text: str | None) -> str | None:
    """Returns a bus id as sysfs writes it. NVML pads the domain to eight digits, and CUDA to four."""
    match = re.fullmatch(r"([0-9a-f]+)(:[0-9a-f]+:[0-9a-f]+\.\d)", (text or "").lower())
    return f"{int(match.group(1), 16):04x}{match.group(2)}" if match else None


def _attribute(device: str, name: str) -> str:
    """Returns a number that sysfs gives in hex, without its 0x."""
    return (read(f"{device}/{name}") or "").strip()[2:]


def _is_virtual(root: str) -> bool:
    try:
        with open(root + "/proc/cpuinfo") as file:
            return " hypervisor" in file.read(8192)  # the first processor's flags
    except OSError:
        return True


def uplinks(device: str) -> list[dict[str, int]] | None:
    """Returns the links above a device's own, at their top speeds: an idle one slows down. None if one is hidden."""
    bridges = []
    folder = os.path.dirname(os.path.realpath(device))
    while bus_id(os.path.basename(folder)):
        bridges.append(folder)
        folder = os.path.dirname(folder)
    links = []
    for bridge in bridges[1:]:  # the nearest is the other end of the device's own link
        speed = (read(bridge + "/max_link_speed") or "").partition(" ")[0].replace(".0", "")
        width = (read(bridge + "/current_link_width") or "").strip()
        if speed not in GENERATIONS or not width.isdigit() or not 0 < int(width) <= 32:
            return None
        links.append({"gen": GENERATIONS[speed], "width": int(width)})
    return links if bridges else None


def from_sysfs(root: str = "") -> list[dict[str, Any]] | None:
    """Returns the GPUs, or None where a sandbox hides the bus."""
    addresses = listdir(root + BUS)
    devices = []
    for address in addresses:
        folder = f"{root}{BUS}/{address}"
        if _attribute(folder, "class")[:2] in GPU_CLASSES:
            link = folder + "/driver"
            devices.append(
                {
                    "bus_id": address,
                    "vendor": _attribute(folder, "vendor"),
                    "device": _attribute(folder, "device"),
                    "driver": os.path.basename(os.readlink(link)) if os.path.islink(link) else None,
                    "uplinks": None if _is_virtual(root) else uplinks(folder),  # a guest's bridges are made up
                }
            )
    return devices if addresses else None


def nvswitches(root: str = "") -> int | None:
    """Returns how many NVSwitches are on the bus, where their class is "other bridge"."""
    folders = [f"{root}{BUS}/{address}" for address in listdir(root + BUS)]
    bridges = [folder for folder in folders if _attribute(folder, "class").startswith("0680")]
    return sum(_attribute(bridge, "vendor") == "10de" for bridge in bridges) if folders else None


def from_hardware_ids(devices: list[list[str]]) -> list[dict[str, Any]] | None:
    """Picks the GPUs from Windows' lists of hardware ids, one list for each device. None if it lists no device."""
    found = []
    for ids in devices:
        match = re.search(r"VEN_(\w{4})&DEV_(\w{4})&CC_(\w\w)", " ".join(ids).upper())
        if match and match.group(3) in GPU_CLASSES:
            found.append({"vendor": match.group(1).lower(), "device": match.group(2).lower()})
    return found if devices else None


if sys.platform == "win32":

    def display_devices() -> list[dict[str, Any]] | None:
        import ctypes
        import winreg

        # The registry also remembers cards that were taken out, so ask which are present.
        present_on_bus = 0x101  # CM_GETIDLIST_FILTER_ENUMERATOR | CM_GETIDLIST_FILTER_PRESENT
        manager, size = ctypes.WinDLL("cfgmgr32"), ctypes.c_ulong()
        if manager.CM_Get_Device_ID_List_SizeW(ctypes.byref(size), "PCI", present_on_bus):
            return None
        buffer = ctypes.create_unicode_buffer(size.value)
        if manager.CM_Get_Device_ID_ListW("PCI", buffer, size, present_on_bus):
            return None
        devices = []
        for instance in filter(None, ctypes.wstring_at(buffer, size.value).split("\0")):
            try:
                with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, "SYSTEM\\CurrentControlSet\\Enum\\" + instance) as key:
                    devices.append(winreg.QueryValueEx(key, "HardwareID")[0])
            except OSError:
                continue
        return from_hardware_ids(devices)

else:

    def display_devices() -> list[dict[str, Any]] | None:
        return from_sysfs()
