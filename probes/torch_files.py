"""Finds torch and reads its version, without executing anything."""

from __future__ import annotations

import os
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from typing import Any

from . import amd
from .system import listdir, read, working_directory


def _origin(spec: ModuleSpec | None) -> str | None:
    """Returns the package's folder or the module's file. A folder with no __init__.py hides nothing."""
    if spec is None or not spec.has_location or not spec.origin:
        return None
    return os.path.abspath(os.path.dirname(spec.origin) if spec.submodule_search_locations else spec.origin)


def is_built(path: str) -> bool:
    """Whether this is a compiled torch, rather than a namesake or a checkout that was never built."""
    return os.path.exists(os.path.join(path, "version.py")) and any(
        re.fullmatch(r"_C\b.*\.(so|pyd)", name) for name in listdir(path)
    )


def importable() -> str | None:
    """Returns what `import torch` would execute in this process, whose path lacks the working directory."""
    return _origin(find_spec("torch"))


def locate(imports_from_cwd: bool) -> tuple[str | None, str | None]:
    """Returns the installed torch, and whatever the user's program would import in its place."""
    cwd = working_directory() if imports_from_cwd else None
    local = _origin(PathFinder.find_spec("torch", [cwd])) if cwd else None
    on_path = [importable(), *(_origin(PathFinder.find_spec("torch", [entry])) for entry in sys.path)]
    real = (path for path in on_path if path and (is_built(path) or _has_metadata(path)))
    installed = next(real, local if local and is_built(local) else None)
    first = local or on_path[0]
    same = first and installed and os.path.realpath(first) == os.path.realpath(installed)
    return installed, None if same else first


def _has_metadata(path: str) -> bool:
    names = listdir(os.path.dirname(path))
    return os.path.isdir(path) and any(re.fullmatch(r"torch-.*\.dist-info", name) for name in names)


def version_file(package: str) -> dict[str, str]:
    """Returns the names in a package's version.py that are set to text."""
    text = read(os.path.join(package, "version.py")) or ""
    return dict(re.findall(r"""(?m)^(\w+)\s*(?::[^=\n]+)?=\s*['"]([^'"\n]+)['"]""", text))


def _backend(names: dict[str, str]) -> str | None:
    version = names.get("__version__", "")
    if "hip" in names:
        return "rocm"
    if "cuda" in names:
        return "cuda"
    if "xpu" in names or version.endswith("+xpu"):  # before 2.6, only the version says so
        return "xpu"
    return "cpu" if version else None


def describe(package: str) -> dict[str, Any]:
    names = version_file(package)
    return {
        "installed": True,
        "path": package,
        "version": names.get("__version__"),
        "cuda": names.get("cuda"),
        "hip": names.get("hip"),
        "backend": _backend(names),
        "complete": is_built(package),
        **(amd.build_targets(package) if "hip" in names else {}),
    }
