"""What any package's compiled code needs, and whether the loader will find it. Nothing is imported or executed.

`known` is the package's entry in knowledge/packages.toml, as plain data, or empty for a package that has none.
"""

from __future__ import annotations

import mmap
import os
import re
from typing import Any, Iterable

from . import fatbin
from .distributions import Distribution
from .elf import Elf, open_elf
from .linkage import CUDA_LIBRARY, distinct
from .loader import Loader

TORCH_LIBRARY = re.compile(r"lib(torch(_cpu|_cuda\w*|_hip|_xpu|_python)?|c10(_cuda|_hip|_xpu)?)\.so$")
TORCH_CPP_SYMBOL = re.compile(rb"_Z[A-Z]*(3c10|2at|5torch|6caffe2)")
TORCH_SYMBOL = re.compile(TORCH_CPP_SYMBOL.pattern + rb"|aoti_torch_|torch_")
# The libraries whose number is CUDA's own major. auditwheel puts a hash into the name of one that it copies.
CUDA_MAJOR = re.compile(r"lib(?:cudart|cublas|cublasLt|nvrtc)(?:-[0-9a-f]{8})?\.so\.(\d+)")
CUDNN_MAJOR = re.compile(r"libcudnn\w*(?:-[0-9a-f]{8})?\.so\.(\d+)")
# The driver's libraries are judged with the driver.
FROM_THE_DRIVER = re.compile(r"lib(cuda\.so|nvidia-|nvcuvid|nvoptix)")
PYTHON_MODULE = re.compile(r"(\.cpython-\d+[\w-]*|\.abi3|/_C)\.so$")
# Of a package that nothing is known about, only the largest libraries are opened.
MOST_OPENED = 6


def _first_number(pattern: re.Pattern[str], names: Iterable[str]) -> str | None:
    for name in names:
        match = pattern.match(name)
        if match:
            return match.group(1)
    return None


def _needs_gpu_code(library: Elf) -> bool:
    return ".nv_fatbin" in library.sections or any(
        TORCH_LIBRARY.match(name) or CUDA_LIBRARY.match(name) for name in library.needed
    )


def _family(path: str) -> str:
    """Returns what the libraries that a package ships for different versions of something have in common."""
    return re.sub(r"\d+|cpu|cuda|rocm", "", path)


def dotted(variant: str) -> str:
    """Returns "12.8" for "128"."""
    return variant[:-1] + "." + variant[-1]


def matching(pattern: str, paths: Iterable[str]) -> list[re.Match[str]]:
    found = (re.search(pattern, path.replace(os.sep, "/")) for path in paths)
    return [match for match in found if match]


def _for_this_cuda(matches: list[re.Match[str]], cuda: str | None) -> list[str]:
    """Returns the library for exactly this CUDA, or else the newest for its major."""
    by_version = {dotted(match.group(1)): match.string for match in matches}
    same_major = sorted(version for version in by_version if version.split(".")[0] == (cuda or "").split(".")[0])
    return [by_version[version] for version in ([cuda] if cuda in by_version else same_major[-1:]) if version]


class Environment:
    """All that is installed, in a process that has imported torch if there is one."""

    def __init__(self, everything: list[Distribution], loader: Loader | None, torch_cuda: str | None) -> None:
        """Without a `loader`, as on Windows, only the names of files are read."""
        self._loader, self._torch_cuda = loader, torch_cuda
        self._compiled = [distribution for distribution in everything if distribution.compiled]
        self._owners: dict[str, list[Distribution]] = {}
        self._by_name: dict[str, list[str]] = {}
        for distribution in self._compiled:
            for path in distribution.binaries:
                self._owners.setdefault(path, []).append(distribution)
                self._by_name.setdefault(os.path.basename(path), []).append(path)

    def sharing(self, distribution: Distribution) -> dict[str, Any]:
        """Returns the other distributions that own its libraries, and whether theirs are on disk."""
        others: set[str] = set()
        overwritten = False
        for path, recorded in distribution.binaries.items():
            rivals = [other for other in self._owners.get(path, []) if other.name != distribution.name]
            if rivals:
                others.update(rival.name for rival in rivals)
                overwritten = overwritten or not os.path.exists(path) or os.path.getsize(path) != recorded
        return {"shares_files_with": sorted(others), "overwritten": overwritten}

    def describe(self, distribution: Distribution, known: dict[str, Any]) -> dict[str, Any] | None:
        """Returns a package's `native` and `link_problems`, or None if it has nothing to do with torch or CUDA."""
        if known.get("libraries"):
            return self._of_a_known_package(distribution, known)
        if not self._loader or not distribution.compiled:
            return None
        paths = list(distribution.binaries)
        opened = [library for library in map(open_elf, paths[:MOST_OPENED]) if library and _needs_gpu_code(library)]
        # What it has copied into itself from elsewhere, such as CUDA's runtime, is not its own code.
        own = [library for library in opened if not CUDA_LIBRARY.match(os.path.basename(library.path))]
        if not own:
            return None
        main = next((library for library in own if any(map(TORCH_LIBRARY.match, library.needed))), own[0])
        if sum(_family(path) == _family(main.path) for path in paths) > 1:
            return {"native": {"library": main.path}}  # only the package knows which of them it takes
        facts = self._attempt(main, distribution, known)
        facts["native"]["loaded_on_import"] = bool(PYTHON_MODULE.search(main.path))
        return facts

    def _of_a_known_package(self, distribution: Distribution, known: dict[str, Any]) -> dict[str, Any]:
        matches, picks = matching(known["libraries"], distribution.binaries), known.get("picks", "all")
        paths, variants = [match.string for match in matches], []
        if picks == "torch-cuda":
            variants = sorted({dotted(match.group(1)) for match in matches}, key=float)
            forced = os.environ.get(known.get("override", ""), "")
            paths = _for_this_cuda(matches, dotted(forced) if forced.isdigit() else self._torch_cuda)
        libraries = [library for library in map(open_elf, paths) if library]
        if libraries and self._loader:
            facts = self._best(libraries, distribution, known, picks)
        else:
            facts = {"native": {"library": paths[0] if paths else None, "cuda": stated_cuda(distribution, known)}}
        facts["native"].update(variants=variants, loaded_on_import=True)
        return facts

    def _best(
        self, libraries: list[Elf], distribution: Distribution, known: dict[str, Any], picks: str
    ) -> dict[str, Any]:
        """Describes the library that decides: with "any" the one nearest to loading, and otherwise the worst."""
        tried = []
        for library in sorted(libraries, key=lambda library: library.path, reverse=picks == "any"):
            facts = self._attempt(library, distribution, known)
            if picks == "any" and not facts["link_problems"]:
                return facts
            tried.append(facts)
        choose = min if picks == "any" else max
        return choose(tried, key=lambda facts: len(facts["link_problems"]))

    def _attempt(self, library: Elf, distribution: Distribution, known: dict[str, Any]) -> dict[str, Any]:
        assert self._loader
        loader = self._loader.fork()
        loader.load(library)
        own = [
            loaded for loaded in loader.closure(library) if loaded.path in distribution.binaries or loaded is library
        ]
        needed = [name for loaded in own for name in loaded.needed]
        cuda = stated_cuda(distribution, known) or _first_number(CUDA_MAJOR, needed)
        opens = [entry["library"].replace("{cuda}", cuda) for entry in known.get("opens", [])] if cuda else []
        for name in opens:
            loader.open(name, library)
        unreachable = self._from_other_folders(loader, library, opens, distribution, known.get("finds_wheels", True))

        problems = loader.problems(own, lambda _, symbol: bool(TORCH_SYMBOL.match(symbol)))
        problems += [_absent(library, name) for name in opens if name not in loader.loaded]
        problems = [problem for problem in problems if _counts(problem, bool(known.get("libraries")))]
        sass, ptx = fatbin.from_fatbins(library, least_share=0)
        native = {
            "library": os.path.normpath(library.path),
            "cuda": cuda,
            "cudnn": _first_number(CUDNN_MAJOR, needed),
            "torch_abi": _torch_abi(own),
            "sass": sass,
            "ptx": ptx,
            "wheels": self._wheels(loader, [*needed, *opens]),
        }
        return {"native": native, "link_problems": distinct(problems) + unreachable}

    def _from_other_folders(
        self, loader: Loader, library: Elf, opens: list[str], distribution: Distribution, finds_wheels: bool
    ) -> list[dict[str, Any]]:
        """Loads what the package's Python code may find for itself, and returns what it is known not to find."""
        unreachable = []
        wanted = [name for loaded in loader.closure(library) for name in loaded.needed] + opens
        for name in dict.fromkeys(wanted):
            found = [other for other in map(open_elf, self._by_name.get(name, [])) if other]
            if name not in loader.loaded and found:
                loader.load(found[0])
                if not finds_wheels and found[0].path not in distribution.binaries:
                    unreachable.append(dict(_absent(library, name), kind="unreachable", provider=found[0].path))
        return unreachable

    def _wheels(self, loader: Loader, names: list[str]) -> list[str]:
        """Returns the nvidia-* wheels that hold these libraries, and those that they need in turn."""
        owners: set[str] = set()
        for name in names:
            if name in loader.loaded and CUDA_LIBRARY.match(name):
                for loaded in loader.closure(loader.loaded[name]):
                    owners.update(owner.name for owner in self._owners.get(os.path.normpath(loaded.path), []))
        return sorted(name for name in owners if name.startswith("nvidia-"))


def _absent(library: Elf, name: str) -> dict[str, Any]:
    return {"kind": "library", "path": os.path.normpath(library.path), "missing": name}


def _counts(problem: dict[str, Any], known: bool) -> bool:
    """Whether a problem is worth reporting. An unknown package may well load a system library in its own way."""
    if problem["kind"] != "library":
        return True
    name = problem["missing"]
    return not FROM_THE_DRIVER.match(name) and bool(known or TORCH_LIBRARY.match(name) or CUDA_LIBRARY.match(name))


def _torch_abi(libraries: list[Elf]) -> str | None:
    linked = [library for library in libraries if any(map(TORCH_LIBRARY.match, library.needed))]
    if not linked:
        return None
    return (
        "c++" if any(TORCH_CPP_SYMBOL.match(name) for library in linked for name in library.undefined()) else "stable"
    )


def _cuda_in_file(distribution: Distribution, cuda_in: dict[str, str]) -> str | None:
    path = distribution.file(cuda_in["file"])
    if not path or not os.path.isfile(path) or not os.path.getsize(path):
        return None
    library, pattern = open_elf(path), re.compile(cuda_in["pattern"].encode())
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start, size = library.sections.get(".rodata", (0, 0)) if library else (0, len(data))
        match = pattern.search(data, start, start + size)
        return match.group(1).decode() if match else None


def stated_cuda(distribution: Distribution, known: dict[str, Any]) -> str | None:
    """Returns the CUDA major in a package's name, in the file that its entry names, or in the wheels of its extras."""
    in_name = re.search(r"-cu(?:da)?(1\d)x?(-|$)", distribution.name)
    if in_name:
        return in_name.group(1)
    if not known.get("cuda_in"):
        return None
    majors = distribution.majors_of_nvidia_wheels()
    return _cuda_in_file(distribution, known["cuda_in"]) or (majors.pop() if len(majors) == 1 else None)
