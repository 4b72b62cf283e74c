"""Installed distributions, read straight from their metadata folders. importlib.metadata needs Python 3.8."""

from __future__ import annotations

import json
import os
import re
import sys
from collections import Counter
from functools import lru_cache
from typing import Any, Container, Iterator, Pattern

from .system import listdir, read

BINARY = re.compile(r'\.(so(?:\.\d+)*|dll|pyd|dylib)"?,[^,\n]*,(\d*)')
MODULE = re.compile(r'\.(py)"?,[^,\n]*,(\d*)')
REQUIREMENT = re.compile(r"(?m)^Requires-Dist: ([\w.-]+) *(?:\[(.*?)\])?([^;\n]*)(?:;.*?extra\s*==\s*.([\w.-]+))?")
RANGE = re.compile(r"(?m)^Requires-Dist: ([\w.-]+) *(?:\[.*?\])? *\(?([<>=!~][^;)\n]*)?\)? *(?:; *(.*))?$")


class Distribution:
    def __init__(self, site: str, folder: str) -> None:
        self.site = site
        self.folder = os.path.join(site, folder)
        name, _, rest = folder.rpartition(".")[0].partition("-")
        self.name = normalised(name)
        self.version = rest.partition("-")[0]
        self._binaries: dict[str, int | None] | None = None
        self._head: str | None = None
        self._ranges: list[tuple[str, str, str]] | None = None
        self._compiled: bool | None = None

    def _read(self, name: str) -> str:
        return read(os.path.join(self.folder, name)) or ""

    @property
    def compiled(self) -> bool:
        if self._compiled is None:
            self._compiled = not re.search(r"(?m)^Tag: .*-any$", self._read("WHEEL"))
        return self._compiled

    def _recorded(self, kind: Pattern[str]) -> dict[str, int | None]:
        """Sizes by path. RECORD is searched rather than parsed: torch's has over ten thousand lines."""
        text, sizes = "\n" + self._read("RECORD"), {}
        for match in kind.finditer(text):
            name = text[text.rfind("\n", 0, match.start()) + 1 : match.end(1)].lstrip('"')
            sizes[self.path(name)] = int(match.group(2)) if match.group(2) else None
        return sizes

    @property
    def binaries(self) -> dict[str, int | None]:
        """The libraries that the installer recorded, with their sizes, largest first."""
        if self._binaries is None:
            self._binaries = dict(sorted(self._recorded(BINARY).items(), key=lambda item: -(item[1] or 0)))
        return self._binaries

    def path(self, relative: str) -> str:
        return os.path.normpath(os.path.join(self.site, relative))

    def damage(self, modules: bool) -> Iterator[dict[str, Any]]:
        """Libraries of another size than recorded, then modules that are gone or empty. Edits are no damage."""
        for path, recorded in {**self.binaries, **(self._recorded(MODULE) if modules else {})}.items():
            try:
                size = os.stat(path).st_size
            except OSError:
                size = None
            if size is None or (recorded and size != recorded and (size == 0 or path in self.binaries)):
                yield {"path": path, "recorded": recorded, "size": size}

    def _headers(self) -> str:
        if self._head is None:
            self._head = (self._read("METADATA") or self._read("PKG-INFO")).partition("\n\n")[0]
        return self._head

    def requirements(self, extras: Container[str] = ()) -> dict[str, tuple[str, list[str]]]:
        """The version range and the extras of each requirement, whatever its platform."""
        return {
            normalised(name): (re.sub(r"[\s()]", "", versions), wanted.replace(" ", "").split(","))
            for name, wanted, versions, extra in REQUIREMENT.findall(self._headers())
            if not extra or extra in extras
        }

    def ranges(self, names: Container[str], extra: str | None = None) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yields what it requires of these packages, each under its marker. Of its extras, only `extra` binds."""
        if self._ranges is None:
            self._ranges = RANGE.findall(self._headers())
        for name, wanted, marker in self._ranges:
            if normalised(name) not in names:
                continue
            if extra and re.fullmatch(rf"extra == .{re.escape(extra)}.", marker):
                marker = ""
            if not re.search(r"\bextra\b", marker):
                facts = {"package": self.name, "version": self.version, "range": wanted.replace(" ", "")}
                yield normalised(name), dict(facts, marker=marker or None)

    def majors_of_nvidia_wheels(self) -> set[str]:
        """Returns the CUDA majors of the nvidia-* wheels that it requires, under any extra."""
        return set(re.findall(r"(?m)^Requires-Dist: nvidia-[\w-]+-cu(1\d)\b", self._headers()))

    def file(self, pattern: str) -> str | None:
        """Returns the first of its files whose path in the wheel matches."""
        for line in self._read("RECORD").splitlines():
            if re.match(pattern, line.partition(",")[0]):
                return self.path(line.partition(",")[0])
        return None

    def modules(self) -> list[str]:
        """Returns the top-level packages and modules that it installed, the one with the most files first."""
        names = Counter(
            re.findall(r"(?m)^([A-Za-z]\w*)(?:/[^,\n]*\.py|\.py|\.[\w.-]*(?:so|pyd)),", self._read("RECORD"))
        )
        return [name for name, _ in names.most_common()] or self._read("top_level.txt").split()

    def origin(self) -> str | None:
        """The file, folder or repository that it was installed from, unless that was an index."""
        try:
            record = json.loads(self._read("direct_url.json"))
            vcs = record.get("vcs_info")
            return f"{vcs['vcs']}+{record['url']}@{vcs['commit_id']}" if vcs else str(record["url"])
        except (ValueError, KeyError, AttributeError):
            return None

    def describe(self) -> dict[str, Any]:
        version = re.search(r"(?m)^Version: (.+)$", self._headers())
        return {
            "name": self.name,
            "version": version.group(1).strip() if version else self.version,
            "site": self.site,
            "installer": self.installer(),
            "origin": self.origin(),
            "requires_torch": self.requirements().get("torch", (None,))[0] or None,
        }

    def installer(self) -> str | None:
        # conda packages keep the INSTALLER file of the machine that built them.
        names = (self.name, "pytorch") if self.name == "torch" else (self.name,)
        prefixes = tuple(f"{name}-{self.version.partition('+')[0]}-" for name in names)
        records = [name for name in listdir(os.path.join(sys.prefix, "conda-meta")) if name.startswith(prefixes)]
        owned = any(
            os.path.basename(self.folder) in (read(os.path.join(sys.prefix, "conda-meta", record)) or "")
            for record in records
        )
        return "conda" if owned else self._read("INSTALLER").strip().lower().partition(" ")[0] or None


@lru_cache(maxsize=None)
def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def nvidia_requirements(root: Distribution, everything: list[Distribution]) -> dict[str, str]:
    """The nvidia-* wheels that a distribution needs, directly or through others, with their version ranges."""
    by_name = {distribution.name: distribution for distribution in reversed(everything)}
    found: dict[str, str] = {}
    queue: list[tuple[Distribution, list[str]]] = [(root, [])]
    for distribution, extras in queue:
        for name, (versions, wanted) in distribution.requirements(extras).items():
            if name not in found and name.startswith(("nvidia-", "cuda-toolkit")):
                found[name] = versions
                queue += [(by_name[name], wanted)] if name in by_name else []
    return {name: versions for name, versions in found.items() if name.startswith("nvidia-")}


def installed() -> list[Distribution]:
    """Returns all distributions, in the order of sys.path.

    A name that starts with ~ is what an interrupted pip left behind.
    """
    return [
        Distribution(site, name)
        for site in dict.fromkeys(os.path.abspath(entry) for entry in sys.path)
        for name in listdir(site)
        if name.endswith((".dist-info", ".egg-info")) and not name.startswith("~")
    ]
