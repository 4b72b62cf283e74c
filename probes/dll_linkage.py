"""Follows Windows' loader on paper, to predict how torch and the packages compiled against it will load."""

from __future__ import annotations

import glob
import os
import re
import site
import sys
from typing import Any, NamedTuple

from .distributions import Distribution
from .pe import Pe, open_pe
from .system import listdir

API_SET = re.compile(r"(api|ext)-ms-")  # no files, but names for parts of Windows
VC_RUNTIME = re.compile(r"(msvcp|vcruntime|vcomp|concrt)140")
TORCH_DLL = re.compile(r"(torch(_cpu|_cuda\w*|_hip|_xpu|_python)?|c10(_cuda|_hip|_xpu)?)\.dll$")
PRELOADED = ("vcruntime140.dll", "msvcp140.dll", "vcruntime140_1.dll")
# From this toolset on, a mutex is set up at compile time, and an older msvcp140.dll crashes on it.
CONSTEXPR_MUTEX = (14, 40)
MOST_PROBLEMS = 6


class Folders(NamedTuple):
    """Where a DLL is looked for after the folder of the one that is loaded, in this order."""

    application: list[str]
    added: list[str]
    system: str
    path: list[str]


def folders_of_this_process(package: str, cuda: str | None) -> Folders:
    """Returns the folders as torch's __init__.py arranges them."""
    added = [os.path.join(package, "lib"), os.path.join(sys.exec_prefix, "bin")]
    for prefix in (sys.exec_prefix, sys.base_exec_prefix, site.getuserbase()):
        added.append(os.path.join(prefix, "Library", "bin"))
    programs = os.environ.get("PROGRAMFILES", "")
    nvtx = os.environ.get("NVTOOLSEXT_PATH") or os.path.join(programs, "NVIDIA Corporation", "NvToolsExt")
    added.append(os.path.join(nvtx, "bin", "x64"))
    if cuda:
        toolkit = os.path.join(programs, "NVIDIA GPU Computing Toolkit", "CUDA", "v" + cuda)
        added.append(os.path.join(os.environ.get("CUDA_PATH_V" + cuda.replace(".", "_"), toolkit), "bin"))
    # AMD's builds first load ROCm from its own packages.
    added += glob.glob(os.path.join(glob.escape(os.path.dirname(package)), "_rocm_sdk_*", "bin"))
    windows = os.environ.get("SYSTEMROOT", "C:\\Windows")
    # A venv's python.exe only starts the real one.
    return Folders([sys.base_prefix], added, os.path.join(windows, "System32"), [windows, *os.get_exec_path()])


class DllLinkage:
    """The DLLs that `import torch` would load. A name that is loaded once is never looked for again."""

    def __init__(self, package: str, folders: Folders, distributions: list[Distribution]) -> None:
        self._folders, self._distributions = folders, distributions
        self._listings: dict[str, dict[str, str]] = {}
        self._loaded: dict[str, Pe] = {}
        for name in PRELOADED:
            runtime = self._find(name, [*folders.application, *folders.added, folders.system])
            if runtime:
                self._loaded[name] = runtime
        # torch loads every DLL in its lib folder, whether it needs it or not.
        self._lib = os.path.join(package, "lib")
        paths = [path for name, path in self._files(self._lib).items() if name.endswith(".dll")]
        paths += [path for name, path in self._files(package).items() if re.fullmatch(r"_c\..*pyd", name)]
        self._problems = self._load(list(filter(None, map(open_pe, paths))), [self._lib], self._loaded)

    def _files(self, folder: str) -> dict[str, str]:
        if folder not in self._listings:
            self._listings[folder] = {name.lower(): os.path.join(folder, name) for name in listdir(folder)}
        return self._listings[folder]

    def _find(self, name: str, folders: list[str]) -> Pe | None:
        """Returns the first DLL of this name. The loader passes over one for 32-bit Windows."""
        for folder in folders:
            path = self._files(folder).get(name)
            dll = open_pe(path) if path else None
            if dll:
                return dll
        return None

    def _is_part_of_windows(self, dll: Pe) -> bool:
        """Windows and the graphics driver are taken to be whole."""
        return os.path.dirname(dll.path) == self._folders.system and not VC_RUNTIME.match(dll.name)

    def _load(self, roots: list[Pe], beside: list[str], loaded: dict[str, Pe]) -> list[dict[str, Any]]:
        """Adds DLLs and all that they need to `loaded`, and returns why they would fail."""
        folders = self._folders
        search = [*beside, *folders.application, *folders.added, folders.system, *folders.path]
        problems, queue = [], list(roots)
        for user in queue:
            if user.truncated:
                problems.append(self._problem("truncated", user, user.name))
                continue
            for name in user.needed():
                key = name.lower()
                provider = None if API_SET.match(key) else loaded.get(key) or self._find(key, search)
                if provider is None:
                    if not API_SET.match(key) and not any(key in self._files(folder) for folder in beside):
                        problems.append(self._problem("library", user, name))
                elif not self._is_part_of_windows(provider):
                    problems += self._misfits(user, provider)
                    if key not in loaded and provider not in queue:
                        queue.append(provider)
                    loaded[key] = provider
        return problems

    def _misfits(self, user: Pe, provider: Pe) -> list[dict[str, Any]]:
        wanted = [] if provider.truncated else user.imports(provider.name)
        absent = [symbol for symbol in wanted if symbol not in provider.exports()]
        if absent:
            return [self._problem("symbol", user, absent[0], provider)]
        predates = provider.name == "msvcp140.dll" and (14, 0) <= provider.linker < CONSTEXPR_MUTEX <= user.linker
        if predates and "_Mtx_lock" in wanted and "_Mtx_init_in_situ" not in wanted:
            return [self._problem("version", user, "{}.{}".format(*CONSTEXPR_MUTEX), provider)]
        return []

    def _owner(self, path: str) -> str | None:
        """Returns the distribution that recorded a file, or any file of that name if only a name is given."""
        wanted = os.path.normpath(path).lower()
        for distribution in self._distributions:
            for recorded in map(str.lower, distribution.binaries):
                if wanted in (recorded, os.path.basename(recorded)):
                    return distribution.name
        return None

    def _problem(self, kind: str, user: Pe, missing: str, provider: Pe | None = None) -> dict[str, Any]:
        in_lib = os.path.dirname(user.path) == self._lib
        recorded = self._owner(os.path.join(self._lib, "c10.dll")) is not None
        return {
            "kind": kind,
            "path": os.path.normpath(user.path),
            "missing": missing,
            "provider": os.path.normpath(provider.path) if provider else None,
            "package": self._owner(provider.path if provider else missing),
            "leftover": (in_lib and recorded and self._owner(user.path) is None) or None,
        }

    def problems(self) -> list[dict[str, Any]]:
        return _distinct(self._problems)

    def extension_problems(self, distribution: Distribution) -> list[dict[str, Any]] | None:
        """Returns why a package's main library would not load beside this torch.

        None if it is not linked against torch.
        """
        paths = list(distribution.binaries)
        libraries = filter(None, map(open_pe, paths[:12]))
        linked = [dll for dll in libraries if any(TORCH_DLL.match(name.lower()) for name in dll.needed())]
        if not linked:
            return None
        # Packages that ship one library for each CUDA or FFmpeg version need only one of them to work.
        variants = [dll for dll in linked if re.sub(r"\d+", "", dll.path) == re.sub(r"\d+", "", linked[0].path)]
        beside = list(dict.fromkeys(map(os.path.dirname, paths)))
        attempts = [list(filter(_is_about_torch, self._load([dll], beside, dict(self._loaded)))) for dll in variants]
        return _distinct(attempts[0]) if all(attempts) else []


def _is_about_torch(problem: dict[str, Any]) -> bool:
    """Whether a problem concerns torch's own DLLs.

    A package's Python code may add folders for its other DLLs, or go on without them.
    """
    name = os.path.basename(problem["provider"] or problem["missing"]).lower()
    return bool(TORCH_DLL.match(name)) or name.startswith("cudart64")


def _distinct(problems: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Keeps one problem for each DLL at fault."""
    kept: dict[str, dict[str, Any]] = {}
    for problem in problems:
        culprit = problem["path"] if problem["leftover"] else problem["provider"] or problem["missing"]
        kept.setdefault(culprit.lower(), problem)
    return list(kept.values())[:MOST_PROBLEMS]
