"""Asks the NCCL that torch would load for its version and its interface. That needs neither torch nor a GPU."""

from __future__ import annotations

import ctypes
import os
from typing import Any

from .. import torch_files
from ..linkage import TorchLinkage
from ..system import read
from . import nccl_log

UNIQUE_ID_BYTES = 128


def settings_in_files(names: list[str], root: str = "") -> list[dict[str, str]]:
    """Returns what NCCL's own files set, of the variables that may be collected. The first for a name counts."""
    users_own = os.environ.get("NCCL_CONF_FILE") or os.path.expanduser("~/.nccl.conf")
    settings = []
    for path in (users_own, root + "/etc/nccl.conf"):
        for line in (read(path) or "").splitlines():
            name, equals, value = line.partition("=")
            if equals and name.startswith("NCCL_") and name in names:
                settings.append({"name": name, "value": value, "file": path})
    return settings


def library_path() -> str | None:
    """Returns None if torch has no NCCL, or has it linked in."""
    package = torch_files.importable()
    if package is None or not torch_files.is_built(package):
        return None
    for library in TorchLinkage(package, torch_files.describe(package)["cuda"]).cuda_libraries():
        if library["name"].startswith("libnccl.so"):
            return str(library["path"])
    return None


def _version(library: ctypes.CDLL) -> str:
    code = ctypes.c_int()
    library.ncclGetVersion(ctypes.byref(code))
    major, rest = divmod(code.value, 10000 if code.value >= 10000 else 1000)  # one digit for the minor before 2.9
    return f"{major}.{rest // 100}.{rest % 100}"


def _bootstrap_log(library: ctypes.CDLL) -> str:
    """Has NCCL choose its interface, and returns what it printed. It opens a port, which closes with this process."""
    reading, writing = os.pipe()
    os.dup2(writing, 1)
    library.ncclGetUniqueId(ctypes.create_string_buffer(UNIQUE_ID_BYTES))
    ctypes.CDLL(None).fflush(None)
    os.write(writing, b"\n")  # so that there is something to read
    return os.read(reading, 1 << 16).decode("utf-8", "replace")


def ask(path: str) -> dict[str, Any]:
    """Returns the library's version and the interface that it would listen on."""
    os.environ.update(nccl_log.VARIABLES)
    try:
        library = ctypes.CDLL(path)
    except OSError:  # the install probe says why
        return {}
    printed, log = _bootstrap_log(library), nccl_log.Log()
    for line in printed.splitlines():
        log.read(line)
    return {
        "version": _version(library),
        "interface": log.facts().get("interface"),
        "finds_no_interface": "no socket interface found" in printed,
    }
