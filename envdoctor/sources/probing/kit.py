"""Finds what the probes need from envdoctor's own install."""

import contextlib
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from envdoctor.base import resources
from envdoctor.knowledge import packages
from envdoctor.knowledge.packages import Entry
from envdoctor.sources.probing.survey import Kit

if TYPE_CHECKING:
    from envdoctor.knowledge.rulebook import Rulebook

FOR_THE_PROBES = (
    "role",
    "libraries",
    "picks",
    "override",
    "opens",
    "cuda_in",
    "finds_wheels",
    "torch_extra",
    "compiles",
    "trial",
)
DEFAULTS = Entry()


def _pynvml() -> str | None:
    """Finds NVIDIA's bindings, from beside envdoctor's other dependencies rather than from the working directory."""
    here = [""]
    with contextlib.suppress(OSError):  # it may have been deleted
        here.append(str(Path.cwd()))
    spec = PathFinder.find_spec("pynvml", [entry for entry in sys.path if entry not in here])
    spec = spec or find_spec("pynvml")
    return spec.origin if spec else None


def _for_the_probes(entry: Entry) -> dict[str, Any]:
    stated = {key: getattr(entry, key) for key in FOR_THE_PROBES if getattr(entry, key) != getattr(DEFAULTS, key)}
    plain: dict[str, Any] = msgspec.to_builtins(stated)
    return plain | {"module": entry.import_name}


def installed(book: "Rulebook | None" = None) -> Kit:
    """Returns the kit for the built-in packages, or for those of a `book` that a site has added to."""
    known = book.packages_to_report if book else packages.builtin()
    entries = {name: _for_the_probes(entry) for name, entry in known.items()}
    return Kit(resources.variables(), _pynvml(), entries)
