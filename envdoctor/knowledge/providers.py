"""What to install for a module, a command or a system library that is missing, where its name does not say."""

import re
from collections.abc import Mapping
from functools import cache

import msgspec

from envdoctor.base.versions import normalised
from envdoctor.knowledge import tables
from envdoctor.knowledge.package_builds import pins_torch
from envdoctor.knowledge.packages import Entry, System


class Provider(msgspec.Struct, frozen=True):
    """The `requirement` that brings a module. One that is `compiled` is built against the installed torch.

    With `namesake`, PyPI has another package under the module's name, which people install by mistake.
    """

    module: str
    requirement: str
    compiled: tables.YesNo
    namesake: tables.YesNo

    @property
    def is_on_pypi(self) -> bool:
        return " @ " not in self.requirement

    @property
    def name(self) -> str:
        return re.split(r"[^\w.-]", self.requirement)[0]


class Script(msgspec.Struct, frozen=True):
    """The `requirement` that installs a command."""

    command: str
    requirement: str


@cache
def _providers() -> dict[str, Provider]:
    return {row.module: row for row in tables.read("modules.tsv", Provider)}


def of_module(module: str) -> Provider | None:
    """Returns what brings a well-known module, or the package that the module is part of."""
    while module and module not in _providers():
        module = module.rpartition(".")[0]
    return _providers()[module] if module else None


@cache
def _by_name() -> dict[str, Provider]:
    found: dict[str, Provider] = {}
    for provider in _providers().values():
        found.setdefault(provider.name, provider)
        found.setdefault(normalised(provider.module), provider)
    return found


def of_package(name: str) -> Provider | None:
    """Returns the same by a distribution's name, which may be only a guess from its module's."""
    return _by_name().get(name)


def installs_plainly(name: str, known: Mapping[str, Entry]) -> bool:
    """Says whether any release of a package can be taken from PyPI, whichever torch is installed."""
    if name in known:
        entry = known[name]
        is_compiled_here = entry.source_build and not entry.table_from
        return not (entry.own_installer or entry.published or entry.with_cuda or is_compiled_here or pins_torch(name))
    provider = of_package(name)
    return provider is not None and provider.is_on_pypi and provider.compiled == "no"


def spelled_like(name: str) -> Provider | None:
    """Returns the well-known package whose name differs from this one by a slip of the keys."""
    # Only a misspelt name needs this module.
    from difflib import get_close_matches

    close = get_close_matches(name, _by_name(), n=1, cutoff=0.92)
    return _by_name()[close[0]] if close else None


def of_command(command: str) -> str | None:
    """Returns the requirement that brings a well-known command."""
    return next((row.requirement for row in tables.read("scripts.tsv", Script) if row.command == command), None)


def of_library(library: str) -> System | None:
    """Returns the system's package that holds a library."""
    for system in tables.read("system_libraries.tsv", System):
        if re.match(system.libraries, library):
            return system
    return None
