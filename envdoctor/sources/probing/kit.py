"""Finds what the probes need from envdoctor's own install."""

import contextlib
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from envdoctor.base import resources
from envdoctor.sources.probing.survey import Kit


def _pynvml() -> str | None:
    """NVIDIA's bindings, from beside envdoctor's other dependencies rather than from the working directory."""
    here = [""]
    with contextlib.suppress(OSError):  # it may have been deleted
        here.append(str(Path.cwd()))
    spec = PathFinder.find_spec("pynvml", [entry for entry in sys.path if entry not in here])
    spec = spec or find_spec("pynvml")
    return spec.origin if spec else None


def installed() -> Kit:
    return Kit(resources.variables(), _pynvml())
