"""Picks the installed packages that a report is about. A ticket is no place for the whole list."""

from __future__ import annotations

import os
from importlib.util import find_spec
from itertools import islice
from typing import Any

from . import torch_files
from .distributions import Distribution, normalised
from .dll_linkage import DllLinkage
from .elf import open_elf
from .native import Environment

MOST_DAMAGE = 5


def first_on_path(everything: list[Distribution]) -> dict[str, Distribution]:
    return {distribution.name: distribution for distribution in reversed(everything)}


def meant_by(asked: str, everything: list[Distribution], known: dict[str, Any]) -> list[Distribution]:
    """Returns the distributions that a name may stand for: its own, those of its entry, or those of a module."""
    installed = first_on_path(everything)
    module = known.get(asked, {}).get("module") or asked.replace("-", "_")
    names = [asked, *(name for name, entry in known.items() if entry.get("module") == module)]
    found = [installed[name] for name in dict.fromkeys(names) if name in installed]
    return found or [distribution for distribution in installed.values() if module in distribution.modules()][:1]


def _damage(distribution: Distribution, quick: bool) -> list[dict[str, Any]]:
    # An absent module counts only if the import fails, which a quick check cannot know.
    damage = list(islice(distribution.damage(modules=not quick), MOST_DAMAGE))
    for file in damage:
        library = open_elf(file["path"])
        if library:
            file["truncated"] = library.truncated or not library.sections
        elif file["size"] == 0:
            file["truncated"] = True
    return damage


class Packages:
    """The facts about torch, NVIDIA's wheels, the known packages, those asked about, and any with GPU code."""

    def __init__(self, everything: list[Distribution], options: dict[str, Any]) -> None:
        self._everything, self._known = everything, options["known"]
        self._facts: dict[Distribution, dict[str, Any]] = {}
        self._without_metadata: list[dict[str, Any]] = []
        for distribution in everything:
            name = distribution.name
            companion = self._known.get(name, {}).get("role") == "companion"
            if companion:
                self._add(distribution, build=torch_files.version_file(distribution.path(name)).get("__version__"))
            if companion or name == "torch" or name.startswith("nvidia-"):
                self._add(distribution, damage=_damage(distribution, options["quick"]))
            elif name in self._known:
                self._add(distribution)
        for asked in options["packages"]:
            self._add_subject(asked)

    def _add(self, distribution: Distribution, **facts: Any) -> None:
        if distribution not in self._facts:
            self._facts[distribution] = distribution.describe()
        self._facts[distribution].update(facts)

    def _add_subject(self, asked: str) -> None:
        meant = meant_by(asked, self._everything, self._known)
        for distribution in meant:
            self._add(distribution, asked_as=asked)
        spec = None if meant else find_spec(asked.replace("-", "_"))
        if spec and spec.origin:  # such as a checkout on PYTHONPATH
            site = os.path.dirname(spec.origin)
            self._without_metadata.append({"name": normalised(asked), "version": "", "site": site, "asked_as": asked})

    @property
    def listed(self) -> list[Distribution]:
        return list(self._facts)

    def add_native_code(self, environment: Environment) -> None:
        for distribution in first_on_path(self._everything).values():
            if distribution.name == "torch" or distribution.name.startswith(("nvidia-", "cuda-")):
                continue
            described = environment.describe(distribution, self._known.get(distribution.name, {}))
            if described or distribution in self._facts:
                self._add(distribution, **(described or {}), **environment.sharing(distribution))

    def add_dll_problems(self, linkage: DllLinkage) -> None:
        for distribution in first_on_path(self._everything).values():
            if distribution.name != "torch" and distribution.compiled:
                problems = linkage.extension_problems(distribution)
                if problems is not None:
                    self._add(distribution, link_problems=problems)
                    self._facts[distribution].get("native", {})["torch_abi"] = "c++"

    def requirements(self) -> dict[str, list[dict[str, Any]]]:
        """Returns what the installed packages require of torch and of each GPU package."""
        names = {name for name, entry in self._known.items() if entry.get("role", "gpu") == "gpu"}
        names.update(distribution.name for distribution, facts in self._facts.items() if "native" in facts)
        wanted: dict[str, list[dict[str, Any]]] = {"torch": []}
        for name, distribution in sorted(first_on_path(self._everything).items()):
            entry = self._known.get(name, {})
            for required, requirement in distribution.ranges(names | {"torch"}, entry.get("torch_extra")):
                if required != "torch" or entry.get("role") != "companion":  # those are replaced along with it
                    wanted.setdefault(required, []).append(requirement)
        return wanted

    def facts(self) -> dict[str, Any]:
        """Returns the parts of the tree of facts."""
        wanted = self.requirements()
        packages = []
        for distribution in self._everything:
            if distribution in self._facts:
                others = [] if distribution.name == "torch" else wanted.get(distribution.name, [])
                packages.append(dict(self._facts[distribution], wanted_by=[need for need in others if need["range"]]))
        tritons = [need for need in wanted.get("triton", []) if need["package"] == "torch"]
        torch = {"wanted_by": wanted["torch"], "triton": tritons}
        return {"packages": packages + self._without_metadata, "torch": torch}
