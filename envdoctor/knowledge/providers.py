"""What to install for a module or a system library that is missing, where its name does not say."""

import re
from functools import cache

import msgspec

from envdoctor.knowledge import tables
from envdoctor.knowledge.packages import System


class _Module(msgspec.Struct, frozen=True):
    module: str
    requirement: str


@cache
def _requirements() -> dict[str, str]:
    return {row.module: row.requirement for row in tables.read("modules.tsv", _Module)}


def of_module(module: str) -> str | None:
    """Returns the requirement that brings a well-known module, or the package that the module is part of."""
    return _requirements().get(module) or _requirements().get(module.partition(".")[0])


def of_library(library: str) -> System | None:
    """Returns the system's package that holds a library."""
    for system in tables.read("system_libraries.tsv", System):
        if re.match(system.libraries, library):
            return system
    return None
