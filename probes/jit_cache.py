"""The folder in which the driver keeps what it compiled from PTX."""

from __future__ import annotations

import contextlib
import os
import sys
from itertools import islice
from typing import Any

MOST_FILES = 5000


def folder() -> str:
    if sys.platform == "win32":
        usual = os.path.join(os.environ.get("APPDATA", ""), "NVIDIA", "ComputeCache")
    else:
        usual = os.path.expanduser("~/.nv/ComputeCache")
    return os.environ.get("CUDA_CACHE_PATH") or usual


def observe() -> dict[str, Any]:
    if folder().startswith("~"):  # no home is known, as for a container's made-up user
        return {}
    nearest = os.path.abspath(folder())
    while not os.path.exists(nearest) and os.path.dirname(nearest) != nearest:
        nearest = os.path.dirname(nearest)
    return {"path": folder(), "writable": os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)}


def size() -> int | None:
    """Returns the cache's size, or None if it has too many files to count quickly."""
    files = (os.path.join(place, name) for place, _, names in os.walk(folder()) for name in names)
    total, paths = 0, list(islice(files, MOST_FILES))
    for path in paths:
        with contextlib.suppress(OSError):
            total += os.path.getsize(path)
    return total if len(paths) < MOST_FILES else None
