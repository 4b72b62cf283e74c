"""Tells the user's code from libraries, and finds the user's line on a stack."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import Any, Iterator, Optional, Tuple

from . import hooks
from .hooks import HERE

Place = Tuple[str, int]
MaybePlace = Optional[Place]

# Whose a file is. PYTHON is the standard library, generated code and the watcher itself.
USER, LIBRARY, TORCH, PYTHON = range(4)
MOST_FILES = 20_000
STANDARD = os.path.dirname(os.__file__) + os.sep
SCRIPTS = os.path.dirname(sys.executable or STANDARD) + os.sep
# The file name and sys.argv[0] of a program that is given by -c or on stdin.
PROGRAMS_WITHOUT_A_FILE = (("<string>", "-c"), ("<stdin>", "-"), ("<stdin>", ""))
CO_OPTIMIZED = 1

_kinds: dict[str, int] = {}


def kind_of_file(path: str, module: str) -> int:
    if path.startswith("<"):
        # Generated code borrows the globals of its module, so the module's name is not enough.
        first_argument = sys.argv[0] if sys.argv else ""
        if module == "__main__" and (path, first_argument) in PROGRAMS_WITHOUT_A_FILE:
            return USER
        return PYTHON
    if path.startswith(HERE):
        return PYTHON
    if module.partition(".")[0] == "torch" or "torchinductor_" in path:
        return TORCH
    if "site-packages" in path or "dist-packages" in path:
        return LIBRARY
    if path.startswith(STANDARD) or (path.startswith(SCRIPTS) and not path.endswith(".py")):
        return PYTHON
    return USER


def kind(frame: FrameType) -> int:
    path = frame.f_code.co_filename
    found = _kinds.get(path)
    if found is None:
        found = kind_of_file(path, module_name(frame))
        if len(_kinds) < MOST_FILES and path != "<string>":
            _kinds[path] = found
    return found


def module_name(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def function_name(frame: FrameType) -> str:
    return f"{module_name(frame)}.{frame.f_code.co_name}"


def place(frame: FrameType) -> Place:
    return frame.f_code.co_filename, frame.f_lineno or 0


def caller() -> FrameType | None:
    """Returns the frame that called into the watcher."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(HERE):
        frame = frame.f_back
    return frame


def stack() -> Iterator[FrameType]:
    """Yields this thread's frames, from the one that called into the watcher outwards."""
    frame = caller()
    while frame is not None:
        yield frame
        frame = frame.f_back


def here() -> MaybePlace:
    """Returns the user's innermost line. For a program that is itself installed, it is the innermost outside torch."""
    installed = None
    for frame in stack():
        whose = kind(frame)
        if whose == USER:
            return place(frame)
        if whose == LIBRARY and installed is None:
            installed = place(frame)
    return installed


def user_lines() -> list[Place]:
    """Returns all the user's lines on this thread's stack, the innermost first, or else the line of `here`."""
    lines = [place(frame) for frame in stack() if kind(frame) == USER]
    innermost = here()
    if innermost and not lines:
        return [innermost]
    return lines


def user_modules() -> list[dict[str, Any]]:
    """Returns the globals of each of the user's modules."""
    found = []
    for name, namespace in hooks.namespaces():
        path = namespace.get("__file__")
        if name == "__main__" or (isinstance(path, str) and kind_of_file(path, name) == USER):
            found.append(namespace)
    return found


def variables(frame: FrameType) -> dict[str, Any]:
    """Returns a frame's local variables, and leaves the frame as it was."""
    code = frame.f_code
    if sys.version_info[:2] >= (3, 13) or not code.co_flags & CO_OPTIMIZED:
        return dict(frame.f_locals)
    # Up to Python 3.12, f_locals refills the very dictionary that locals() has handed to the program or a debugger.
    if sys.gettrace() or {"locals", "vars", "exec", "eval"} & set(code.co_names):
        return {}
    snapshot = frame.f_locals
    found = dict(snapshot)
    # That dictionary stays with the frame, where it would keep the program's tensors alive.
    for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
        snapshot.pop(name, None)
    return found
