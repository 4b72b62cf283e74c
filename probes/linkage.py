"""Predicts how torch will link on Linux."""

from __future__ import annotations

import glob
import os
import re
import sys
from typing import Any

from .elf import Elf, open_elf
from .loader import Loader
from .system import listdir, read

CUDA_LIBRARY = re.compile(r"lib(cu(?!da\.so|rl|ps)|nccl|nv(?!idia))")
PRELOAD = re.compile(r"""['"](\w+)['"]\s*[:,]\s*f?['"](lib[\w-]+\.so)\.[^'"]*['"]""")
MOST_PROBLEMS = 6


class TorchLinkage:
    """A process that has imported torch, on paper."""

    def __init__(self, package: str, cuda: str | None) -> None:
        self.package = package
        self.loader = Loader()
        self._wheel_folder = "cu" + (cuda or "").partition(".")[0]
        self._source = read(os.path.join(package, "__init__.py")) or ""
        self._roots: list[Elf] = []

        global_deps = open_elf(os.path.join(package, "lib", "libtorch_global_deps.so"))
        if global_deps:
            self._roots.append(global_deps)
            # torch tries this library first. If that fails it preloads the nvidia-* wheels and tries again.
            trial = self.loader.fork()
            trial.load(global_deps)
            if trial.problems(trial.closure(global_deps), self._matters):
                self._preload()
            self.loader.load(global_deps)
            if "/proc/self/maps" in self._source:  # the releases that also preload after a success
                self._preload()
        extension = f"_C.cpython-{sys.version_info[0]}{sys.version_info[1]}*.so"
        for library in filter(None, map(open_elf, glob.glob(os.path.join(glob.escape(package), extension)))):
            self._roots.append(library)
            self.loader.load(library)

    def _preload(self) -> None:
        """Takes the first match on sys.path for each library that this release's __init__.py lists."""
        for folder, name in PRELOAD.findall(self._source):
            places = [os.path.join("nvidia", folder), os.path.join("nvidia", self._wheel_folder), folder]
            folders = (os.path.join(entry, place, "lib") for entry in sys.path for place in places)
            files = ((folder, file) for folder in folders for file in listdir(folder))
            path = next((os.path.join(path, file) for path, file in files if file.startswith(name + ".")), None)
            library = open_elf(path) if path else None
            if library and library.soname not in self.loader.loaded:
                self.loader.load(library, "sys.path")

    def _matters(self, library: Elf, symbol: bytes) -> bool:
        # torch's C++ symbols are most of the work and come from torch itself, or from libstdc++ under a version.
        internal = symbol.startswith(b"_Z") and library.path.startswith(self.package)
        return not internal and not symbol.startswith((b"Py", b"_Py"))

    def problems(self) -> list[dict[str, Any]]:
        libraries = dict.fromkeys(elf for root in self._roots for elf in self.loader.closure(root))
        return distinct(self.loader.problems(libraries, self._matters))

    def cuda_libraries(self) -> list[dict[str, Any]]:
        return [
            {"name": name, "path": os.path.normpath(library.path), "through": self.loader.found_through[name]}
            for name, library in self.loader.loaded.items()
            if CUDA_LIBRARY.match(name) and name == library.soname
        ]


def distinct(problems: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Keeps one problem for each absent library, and one for each pair of libraries that do not fit."""
    kept: dict[Any, dict[str, Any]] = {}
    for problem in problems:
        kept.setdefault(
            problem["missing"] if problem["kind"] == "library" else problem["provider"] or problem["path"], problem
        )
    return list(kept.values())[:MOST_PROBLEMS]
