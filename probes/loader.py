"""Follows glibc's dynamic loader on paper, to find the libraries and symbols that it will not find."""

from __future__ import annotations

import copy
import os
import re
import struct
import sys
from typing import Any, Callable, Iterable

from .elf import Elf, Wanted, open_elf
from .system import mapped_libraries

CACHE_MAGIC = b"glibc-ld.so.cache1.1"


def linker_cache(path: str = "/etc/ld.so.cache") -> dict[str, list[str]]:
    """What ldconfig knows: the files for each library name, best first."""
    try:
        with open(path, "rb") as file:
            data = file.read()
        data = data[data.index(CACHE_MAGIC) :]
        (count,) = struct.unpack_from("<I", data, 20)
        rows = list(struct.iter_unpack("<4xII12x", data[48 : 48 + 24 * count]))
    except (OSError, ValueError, struct.error):
        return {}
    cache: dict[str, list[str]] = {}
    for row in rows:
        name, target = (os.fsdecode(data[at : data.find(b"\0", at)]) for at in row)
        cache.setdefault(name, []).append(target)
    return cache


class Loader:
    """A process image that starts as this process: the interpreter, its libraries, and LD_PRELOAD."""

    def __init__(self) -> None:
        self.loaded: dict[str, Elf] = {}
        self.found_through: dict[str, str] = {}
        self._program = open_elf(os.path.realpath(sys.executable))
        self._cache = linker_cache()
        variable = os.environ.get("LD_LIBRARY_PATH")
        self._library_path = [entry or "." for entry in re.split("[:;]", variable)] if variable else []
        mapped = mapped_libraries()
        preloaded = {os.path.realpath(path) for path in re.split("[: ]", os.environ.get("LD_PRELOAD", "")) if path}
        for library in filter(None, map(open_elf, mapped)):
            self._add(library.soname, library, "LD_PRELOAD" if library.path in preloaded else "system")
        # The loader's built-in folders differ between distributions; libc is in one of them.
        libc = [os.path.dirname(path) for path in mapped if re.match(r"libc[.-]", os.path.basename(path))]
        self._default = [*libc, "/lib64", "/usr/lib64", "/lib", "/usr/lib"]

    def fork(self) -> Loader:
        other = copy.copy(self)
        other.loaded, other.found_through = dict(self.loaded), dict(self.found_through)
        return other

    def _add(self, name: str, library: Elf, through: str) -> None:
        for alias in (name, library.soname):
            self.loaded.setdefault(alias, library)
            self.found_through.setdefault(alias, through)

    def _search(self, name: str, user: Elf, inherited: list[str]) -> tuple[Elf, str] | None:
        places = [
            ("rpath", [] if user.runpath else inherited),
            ("LD_LIBRARY_PATH", self._library_path),
            ("rpath", user.runpath),
            ("system", [os.path.dirname(path) for path in self._cache.get(name, [])] + self._default),
        ]
        for through, folders in places:
            for folder in folders:
                library = open_elf(os.path.join(folder, name))
                if library and library.machine == user.machine:
                    return library, through
        return None

    def load(self, library: Elf, through: str = "rpath") -> None:
        """Opens a library by its path, and what it needs breadth first, as dlopen does."""
        self._add(library.soname, library, through)
        queue = [(library, library.rpath + (self._program.rpath if self._program else []))]
        for user, inherited in queue:
            for name in user.needed:
                found = None if name in self.loaded else self._search(name, user, inherited)
                if found:
                    self._add(name, *found)
                    queue.append((found[0], found[0].rpath + inherited))

    def open(self, name: str, user: Elf) -> None:
        """Opens a library by its name alone, as dlopen in `user` does."""
        found = None if name in self.loaded else self._search(name, user, user.rpath)
        if found:
            self._add(name, *found)
            self.load(*found)

    def closure(self, library: Elf) -> list[Elf]:
        """Returns a library and all that it needs."""
        found = [library]
        for user in found:
            found += [elf for elf in dict.fromkeys(map(self.loaded.get, user.needed)) if elf and elf not in found]
        return found

    def problems(self, libraries: Iterable[Elf], matters: Callable[[Elf, bytes], bool]) -> list[dict[str, Any]]:
        """Returns why these loaded libraries would fail. `matters` picks the symbols to look for."""
        libraries = list(libraries)
        problems = [_problem("truncated", library, library.soname) for library in libraries if library.truncated]
        for library in libraries:
            problems += [_problem("library", library, name) for name in library.needed if name not in self.loaded]
        # With a library absent, every symbol that it would have supplied is missing too.
        return problems or self._versions(libraries) or self._symbols(libraries, matters)

    def _versions(self, libraries: list[Elf]) -> list[dict[str, Any]]:
        problems = []
        for library in libraries:
            for name, version in library.versions_needed():
                provider = self.loaded.get(name)
                if provider and provider.versions_defined() and version not in provider.versions_defined():
                    problems.append(_problem("version", library, version, provider))
        return problems

    def _symbols(self, libraries: list[Elf], matters: Callable[[Elf, bytes], bool]) -> list[dict[str, Any]]:
        users = {name: library for library in libraries for name in library.undefined() if matters(library, name)}
        wanted = Wanted(users)
        # What they name as needed nearly always has it all, which spares reading the tables of the rest.
        needed = [self.loaded.get(name) for library in libraries for name in library.needed]
        for library in filter(None, dict.fromkeys([*needed, *self.loaded.values(), self._program])):
            if not users:
                break
            for name in library.defines(wanted):
                users.pop(name, None)
        return [_problem("symbol", user, os.fsdecode(name), self._owner(name, user)) for name, user in users.items()]

    def _owner(self, symbol: bytes, user: Elf) -> Elf | None:
        """The library that should have had a symbol, by its name: ncclCommResume belongs in libnccl."""
        text = os.fsdecode(symbol).lstrip("_").lower()
        stems = {name[3:].partition(".")[0].lower(): name for name in user.needed if name in self.loaded}
        if "cudart" in stems:
            stems["cuda"] = stems["cudart"]
        best = max((stem for stem in stems if len(stem) > 3 and text.startswith(stem)), key=len, default=None)
        return self.loaded[stems[best]] if best else None


def _problem(kind: str, user: Elf, name: str, provider: Elf | None = None) -> dict[str, Any]:
    return {
        "kind": kind,
        "path": os.path.normpath(user.path),
        "missing": name,
        "provider": os.path.normpath(provider.path) if provider else None,
    }
