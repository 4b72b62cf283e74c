"""Chooses the interpreter to examine."""

from __future__ import annotations

import glob
import os
import shutil
import subprocess
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.errors import InputError

INSIDE_ENVIRONMENT = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
# Where portable applications for Windows keep their own Python: ComfyUI, Forge and FramePack, and others.
PORTABLE = ("python_embeded", "python_embedded", "system/python", "installer_files/env")
FINDS_TORCH = (
    "import sys; sys.path[:] = filter(None, sys.path); import os\n"
    "sys.exit(not any(os.path.exists(os.path.join(entry, 'torch', 'version.py')) for entry in sys.path))"
)


class Interpreter(NamedTuple):
    path: str
    chosen_by: str


def _inside(environment: str | None) -> str | None:
    # Never resolved: a venv's python is a link to an interpreter that knows nothing of the venv.
    paths = [os.path.join(environment, name) for name in INSIDE_ENVIRONMENT] if environment else []
    return next((os.path.abspath(path) for path in paths if os.path.isfile(path)), None)


def portable_python(application: str) -> str | None:
    """Returns the Python that a portable application brings: in a known place, or in a folder with a ._pth file."""
    folders = [os.path.join(application, name) for name in PORTABLE]
    folders += map(os.path.dirname, sorted(glob.glob(os.path.join(glob.escape(application), "*", "python*._pth"))))
    paths = [os.path.join(folder, "python.exe") for folder in folders]
    return next((os.path.abspath(path) for path in paths if os.path.isfile(path)), None)


def _named(name: str) -> str:
    path = os.path.expanduser(name)
    on_path = None if os.path.dirname(path) or os.path.isfile(path) else shutil.which(path)
    if os.path.isdir(path):
        found = _inside(path) or portable_python(path) or on_path
        if found:
            return found
        raise InputError(f"--python {name}: this folder holds no Python interpreter")
    if on_path or os.path.exists(path):
        return os.path.abspath(on_path or path)
    if os.path.islink(path):
        raise InputError(f"--python {name}: a broken link to {os.readlink(path)}")
    raise InputError(f"--python {name}: no such file, folder or command")


def own_has_torch() -> bool:
    spec = PathFinder.find_spec("torch")
    return bool(spec and spec.origin and Path(spec.origin).with_name("version.py").exists())


def _may_have_torch(python: str) -> bool:
    nothing = subprocess.DEVNULL
    try:
        command = [python, "-B", "-c", FINDS_TORCH]
        return subprocess.call(command, stdin=nothing, stdout=nothing, stderr=nothing, timeout=1) == 0
    except subprocess.TimeoutExpired:
        return True
    except OSError:
        return False


def _meant(name: str | None) -> Interpreter | None:
    """The one that was named, or else that of the environment that the user is in."""
    if name is not None:
        return Interpreter(_named(name), "--python")
    environments = (
        (os.environ.get("VIRTUAL_ENV"), "the active venv"),
        (os.environ.get("CONDA_PREFIX"), "the active conda environment"),
        (".venv", "./.venv"),
    )
    for folder, label in environments:
        path = _inside(folder)
        if path:
            return Interpreter(path, label)
    if os.name == "nt":  # ComfyUI's own code is in a folder beside its Python
        path = portable_python(".") or _inside(os.path.join("..", PORTABLE[0]))
        if path:
            return Interpreter(path, "this application's own")
    return None


def _on_path() -> list[str]:
    paths = filter(None, map(shutil.which, ("python", "python3")))
    return [os.path.abspath(path) for path in paths if "WindowsApps" not in path]  # those open the Store


def choose(name: str | None) -> Interpreter:
    meant = _meant(name)
    if meant:
        return meant
    paths = [] if own_has_torch() else _on_path()
    return Interpreter(paths[0], "first on PATH") if paths else Interpreter(sys.executable, "envdoctor's own")


def choose_for_caller(name: str | None, label: str) -> Interpreter:
    """Chooses the interpreter for the Python API or a bundle.

    Whoever runs our code with an interpreter that has torch means that one.
    """
    return Interpreter(sys.executable, label) if name is None and own_has_torch() else choose(name)


def choose_remote(name: str | None) -> Interpreter:
    """Chooses the interpreter on a far machine, whose `python` may well be a Python 2 that no one uses."""
    meant = _meant(name)
    if meant:
        return meant
    paths = _on_path()
    if len(paths) > 1 and _may_have_torch(paths[0]):
        return Interpreter(paths[0], "first on PATH")
    return Interpreter(sys.executable if len(paths) < 2 else paths[1], "found on PATH")
