"""AMD's GPUs and driver from sysfs, and the targets of a ROCm build from its files. No ROCm tool is run."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from .elf import open_elf
from .system import listdir, read

TOPOLOGY = "/sys/class/kfd/kfd/topology/nodes"
# What torch.cuda.get_arch_list() splits. One name alone could be any string, so it takes two.
ARCH_FLAGS = re.compile(rb"\0(gfx[\w:+-]+(?: gfx[\w:+-]+)+)\0")


def target_name(version: int) -> str | None:
    """Returns gfx90a for 90010: the major is in decimal, and the other two in hex. Old kernels give no version."""
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}" if version else None


def device_file(path: str, root: str = "") -> dict[str, Any]:
    """Says whether this user may use a device, without opening it."""
    try:
        gid = os.stat(root + path).st_gid
    except OSError:
        return {"path": path, "access": "absent"}
    facts = {"path": path, "access": "ok" if os.access(root + path, os.R_OK | os.W_OK) else "denied", "gid": gid}
    if sys.platform != "win32" and facts["access"] == "denied":
        import grp
        import pwd

        try:
            group = grp.getgrgid(gid)
            facts["group"] = group.gr_name
            facts["member"] = pwd.getpwuid(os.getuid()).pw_name in group.gr_mem
        except KeyError:  # a container has the host's numbers, without their names
            pass
    return facts


def gpus(root: str = "") -> list[dict[str, Any]]:
    """Returns the GPUs in the order in which ROCm numbers them."""
    found = []
    for node in sorted(map(int, filter(str.isdigit, listdir(root + TOPOLOGY)))):
        # In a container, the file of a GPU that was not passed in cannot be read.
        text = read(f"{root}{TOPOLOGY}/{node}/properties") or ""
        values = {name: int(number) for name, number in re.findall(r"(?m)^(\w+) (\d+)$", text)}
        if not values.get("simd_count"):  # a processor
            continue
        place = values.get("location_id", 0)
        found.append(
            {
                "node": node,
                "target": target_name(values.get("gfx_target_version", 0)),
                "pci_id": f"{values.get('device_id', 0):04x}",
                "bus_id": f"{values.get('domain', 0):04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.{place & 7}",
                "render": device_file(f"/dev/dri/renderD{values.get('drm_render_minor', 0)}", root),
            }
        )
    return found


def observe(bus: list[dict[str, Any]] | None, root: str = "") -> dict[str, Any] | None:
    """Returns None on a machine that shows no sign of an AMD GPU."""
    modules = listdir(root + "/sys/module")
    if "amdgpu" not in modules and not any(device["vendor"] == "1002" for device in bus or []):
        return None
    # A module that is built into the kernel has no initstate.
    state = (read(root + "/sys/module/amdgpu/initstate") or "live").strip()
    return {
        "loaded": ("amdgpu" in modules and state == "live") if modules else None,
        "version": (read(root + "/sys/module/amdgpu/version") or "").strip() or None,
        "kfd": device_file("/dev/kfd", root),
        "gpus": gpus(root) if modules else None,
    }


def build_targets(package: str) -> dict[str, Any]:
    """Returns what a ROCm build was compiled for, and for AMD's own wheels, which device packages are installed."""
    facts = {}
    library = open_elf(os.path.join(package, "lib", "libtorch_python.so"))
    flags = ARCH_FLAGS.search(library.section(".rodata")) if library else None
    if flags:
        facts["gfx"] = flags.group(1).decode().split()
    site = os.path.dirname(package)
    names = listdir(site)
    metadata = [read(os.path.join(site, name, "METADATA")) for name in names if name.startswith("torch-")]
    if any("Provides-Extra: device-gfx" in (text or "") for text in metadata):
        facts["gfx_packages"] = re.findall(r"(?m)^amd_torch_device_(gfx\w+)-.*\.dist-info$", "\n".join(names))
    return facts
