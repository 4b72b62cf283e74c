"""The interpreter under examination, and other interpreters that have torch."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from importlib.util import find_spec
from typing import Any

from . import conda, project
from .system import listdir, output, read

HAS_TORCH = (
    "import sys; sys.path[:] = filter(None, sys.path); import os\n"
    "if any(os.path.exists(os.path.join(p, 'torch', 'version.py')) for p in sys.path): print('has torch')"
)


def pip_version() -> str | None:
    spec = find_spec("pip")
    version = re.search(r'__version__ = "([\w.]+)"', read(spec.origin) or "") if spec and spec.origin else None
    return version.group(1) if version else None


def is_portable(executable: str) -> bool:
    """Returns whether a ._pth file beside the interpreter fixes its path, as in Windows' embeddable Python."""
    return any(name.endswith("._pth") for name in listdir(os.path.dirname(executable)))


def has_headers() -> bool:
    """Returns whether extensions can be compiled for it. On Windows that takes its import library too."""
    needed = [os.path.join(sysconfig.get_path("include"), "Python.h")]
    if sys.platform == "win32":
        needed.append(os.path.join(sys.base_prefix, "libs"))
    return all(map(os.path.exists, needed))


def describe() -> dict[str, Any]:
    venv = read(os.path.join(sys.prefix, "pyvenv.cfg"))
    by_conda = os.path.isdir(os.path.join(sys.prefix, "conda-meta"))
    marker = os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")
    return {
        "executable": sys.executable,
        "version": ".".join(map(str, sys.version_info[:3])),
        "implementation": sys.implementation.name,
        "bits": 64 if sys.maxsize > 2**32 else 32,
        "free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
        "prefix": sys.prefix,
        "kind": "venv" if venv is not None else "conda" if by_conda else "system",
        "made_by_uv": bool(re.search(r"(?m)^uv\s*=", venv or "")),
        "has_pip": find_spec("pip") is not None,
        "pip": pip_version(),
        "portable": is_portable(sys.executable),
        "has_headers": has_headers(),
        "externally_managed": venv is None and os.path.exists(marker),
        "conda": conda.describe(),
        "project": project.find(),
    }


def others_with_torch() -> list[str]:
    from concurrent.futures import ThreadPoolExecutor

    candidates: dict[tuple[str, str], str] = {}
    for folder in filter(os.path.isabs, os.get_exec_path()):
        for name in listdir(folder):
            path = os.path.join(folder, name)
            # WindowsApps holds stand-ins that open the Store.
            if re.fullmatch(r"python(3(\.\d+)?)?(\.exe)?", name) and "WindowsApps" not in folder:
                candidates.setdefault((os.path.realpath(folder), os.path.realpath(path)), path)
    paths = list(candidates.values())[:24]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda path: output(path, "-c", HAS_TORCH, timeout=3), paths))
    return [path for path, answer in zip(paths, answers) if "has torch" in (answer or "").splitlines()]
