"""The machine probe: operating system, container, variables, PCI bus, kernel module and toolkit."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import socket
import sys
import sysconfig
from typing import Any

from . import amd, jit_cache, kernel_module, pci, toolkit
from .channel import Channel
from .system import listdir, output, read


def os_release(root: str = "") -> dict[str, str]:
    text = read(root + "/etc/os-release") or read(root + "/usr/lib/os-release") or ""
    return {key: value.strip("\"'") for key, value in re.findall(r"(?m)^(\w+)=(.*)$", text)}


def container(root: str = "") -> str:
    """Returns the kind of container that this is, or "none". Of two nested ones, the inner comes first."""
    mounts = read(root + "/proc/self/mountinfo") or ""
    # enroot gives ENROOT_PID only to its hooks, which may pass it on. It always mounts its lock file.
    if "ENROOT_PID" in os.environ or re.search(r"(?m)^(\S+ ){4}/\.lock ", mounts):
        return "enroot"
    if os.path.exists(root + "/.singularity.d") or {"APPTAINER_CONTAINER", "SINGULARITY_CONTAINER"} & set(os.environ):
        return "apptainer"
    # A login over ssh has none of the pod's variables.
    if "KUBERNETES_SERVICE_HOST" in os.environ or os.path.exists(root + "/run/secrets/kubernetes.io"):
        return "kubernetes"
    if os.path.exists(root + "/run/.containerenv"):
        return "podman"
    if os.path.exists(root + "/.dockerenv"):
        return "docker"
    # Under cgroup v2, only the root's mount or systemd's note names the runtime.
    root_mount = re.search(r"(?m)^(\S+ ){4}/ .* - overlay .*$", mounts)
    clues = [read(root + "/proc/1/cgroup"), read(root + "/run/systemd/container"), root_mount and root_mount.group()]
    found = re.search(r"docker|kubepods|lxc|containerd", " ".join(filter(None, clues)))
    return found.group().replace("kubepods", "kubernetes") if found else "none"


def secure_boot(root: str = "") -> bool | None:
    folder = root + "/sys/firmware/efi/efivars"
    states = [read(os.path.join(folder, name)) for name in listdir(folder) if name.startswith("SecureBoot-")]
    return states[0].endswith("\x01") if states and states[0] else None


def linux(root: str = "") -> dict[str, Any]:
    release = os_release(root)
    kernel = (read(root + "/proc/sys/kernel/osrelease") or "").strip()
    model = read(root + "/proc/device-tree/model") or ""
    return {
        "name": release.get("PRETTY_NAME"),
        "distribution": release.get("ID"),
        "distribution_version": release.get("VERSION_ID"),
        "distribution_like": release.get("ID_LIKE", "").split(),
        "driver_runfile": os.path.exists(root + "/usr/bin/nvidia-uninstall"),
        "kernel": kernel or None,
        "wsl": "microsoft" in kernel.lower(),
        "container": container(root),
        "jetson": os.path.exists(root + "/etc/nv_tegra_release") or "jetson" in model.lower(),
        "secure_boot": secure_boot(root),
        "rocm": os.path.isdir(root + "/opt/rocm"),
    }


def windows(version: tuple[int, int, int], python_platform: str) -> dict[str, Any]:
    """The architecture is the interpreter's, as the wheels' must be: Windows on Arm also runs an x64 Python."""
    name = "Windows {}.{}.{}".format(*version)
    return {"name": name, "arch": "aarch64" if "arm" in python_platform else "x86_64"}


def macos(sw_vers: str, kernel: str, arch: str) -> dict[str, Any]:
    """Describes a Mac.

    Under Rosetta only the kernel's own banner tells the truth, and an old Python calls every macOS 10.16.
    """
    version = re.search(r"ProductVersion:\s+([\d.]+)", sw_vers)
    return {
        "name": "macOS " + version.group(1) if version else "macOS",
        "arch": "aarch64" if arch == "arm64" else arch,
        "apple_silicon": "ARM64" in kernel,
    }


def identity() -> dict[str, Any]:
    """The names that redaction must know in order to remove them."""
    users = [os.environ.get(name, "") for name in ("LOGNAME", "SUDO_USER")]
    if sys.platform != "win32":
        import pwd

        with contextlib.suppress(KeyError):
            users.append(pwd.getpwuid(os.getuid()).pw_name)
    return {
        "hostname": socket.gethostname() or None,
        "user": os.environ.get("USERNAME" if sys.platform == "win32" else "USER") or None,
        "other_users": sorted(set(filter(None, users))),
        "home": os.path.expanduser("~"),
    }


def machine() -> dict[str, Any]:
    facts = identity()
    if sys.platform == "win32":  # without the platform module, whose WMI queries can hang
        facts.update(windows(sys.getwindowsversion()[:3], sysconfig.get_platform()))
        facts.update(os="windows", wsl=False, container="none")
    elif sys.platform == "darwin":
        facts.update(macos(output("/usr/bin/sw_vers") or "", platform.version(), platform.machine()))
        facts.update(os="macos", wsl=False, container="none")
    else:
        arch = platform.machine().lower()
        facts["arch"] = {"amd64": "x86_64", "arm64": "aarch64"}.get(arch, arch)
        facts.update(linux(), os="linux" if sys.platform == "linux" else "other", root=os.geteuid() == 0)
        with contextlib.suppress(ValueError, OSError):  # musl has no such name
            facts["glibc"] = (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2] or None
        with contextlib.suppress(OSError):
            shm = os.statvfs("/dev/shm")
            facts["shm_mib"] = shm.f_blocks * shm.f_frsize >> 20 if shm.f_blocks else None  # 0 means no limit
    return facts


def run(channel: Channel, options: dict[str, Any]) -> None:
    with channel.stage("machine"):
        environment = {name: os.environ[name] for name in options["variables"] if name in os.environ}
        channel.facts(machine=machine(), environment=environment, jit_cache=jit_cache.observe())
    bus = None
    with channel.stage("pci"):
        bus = pci.display_devices()
        channel.facts(machine={"pci": bus, "nvswitches": pci.nvswitches()})
    if sys.platform == "linux":
        with channel.stage("kernel-module"):
            channel.facts(driver=kernel_module.observe(), amd=amd.observe(bus))
    with channel.stage("toolkit"):
        channel.facts(toolkit=toolkit.observe(options.get("building", False)))
