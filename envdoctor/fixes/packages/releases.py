"""Chooses the release or published build of a package that fits a torch, its CUDA, the Python and the system."""

import re
from typing import NamedTuple

from envdoctor.base.versions import major, numbers, public, satisfies
from envdoctor.fixes.torch import ranges
from envdoctor.knowledge import package_builds
from envdoctor.knowledge.package_builds import Release
from envdoctor.knowledge.packages import Entry, Published
from envdoctor.knowledge.tables import Build
from envdoctor.machine import Patient, stack

FIRST_WITH_CUDNN_9 = (2, 4)
FIRST_WITH_THE_NEW_ABI = (2, 7)


class Target(NamedTuple):
    """The torch that a package must fit. Without torch, `cuda` is the newest that the driver runs."""

    torch: str | None
    cuda: str | None
    variant: str | None

    @classmethod
    def present(cls, patient: Patient) -> "Target":
        torch = patient.facts.torch
        if patient.likely_build and not patient.build:
            return cls.of(patient.likely_build)
        cuda = torch.cuda if torch.installed or torch.cuda else patient.ceiling
        return cls(torch.version and public(torch.version), cuda, patient.variant)

    @classmethod
    def of(cls, build: Build) -> "Target":
        return cls(build.torch, build.cuda if build.backend == "cuda" else None, build.variant)

    @property
    def cudnn(self) -> str | None:
        if not self.torch or not self.cuda:
            return None
        return "9" if numbers(self.torch) >= FIRST_WITH_CUDNN_9 else "8"


def torch_range(release: Release, entry: Entry) -> str:
    return release.torch or entry.paired_torch(release.version) or ""


def cudnn_of(release: Release, entry: Entry) -> str | None:
    """Returns the cuDNN major that a release links or opens."""
    for opened in entry.opens:
        if opened.library.startswith("libcudnn") and satisfies(release.version, opened.versions):
            return opened.library.rpartition(".")[2]
    return release.cudnn or None


def _is_installable(release: Release, patient: Patient) -> bool:
    python, glibc = patient.python_tag, patient.facts.machine.glibc
    if python and release.pythons and python not in release.pythons.split():
        return False
    if python and satisfies(python.rstrip("t"), release.requires_python) is False:
        return False
    if patient.windows:
        return release.windows == "yes"
    return patient.platform == "linux-x86_64" and not (glibc and numbers(glibc) < numbers(release.glibc))


def installable(entry: Entry, patient: Patient) -> list[Release]:
    """Returns the releases that this Python and system can install and the other packages accept, newest first."""
    found = []
    for release in package_builds.releases():
        if release.name in entry.names and _is_installable(release, patient):
            present = patient.package(release.name)
            needs = [need for need in present.wanted_by if ranges.applies(need, patient)] if present else []
            if all(satisfies(release.version, need.range) is not False for need in needs):
                found.append(release)
    return sorted(found, key=lambda release: (numbers(release.version), release.version), reverse=True)


def without_cudnn(entry: Entry, cuda: int, patient: Patient) -> Release | None:
    """Returns the newest release for this CUDA major that needs no cuDNN."""
    for release in installable(entry, patient):
        if major(release.cuda) == cuda and not cudnn_of(release, entry):
            return release
    return None


def _fits_cuda(release: Release, entry: Entry, target: Target) -> bool:
    if not release.cuda:
        return True
    if not target.cuda:
        return False
    if entry.picks == "torch-cuda":
        return stack.has_variant(entry, release.version, release.cuda.split(), target.cuda)
    same_cudnn = target.cudnn is None or cudnn_of(release, entry) in (None, target.cudnn)
    return major(release.cuda) == major(target.cuda) and same_cudnn


def for_torch(entry: Entry, target: Target, patient: Patient) -> list[Release]:
    """Returns the releases that accept this torch, whatever their CUDA."""
    found = []
    for release in installable(entry, patient):
        wanted = torch_range(release, entry)
        if not wanted or (target.torch and satisfies(target.torch, wanted)):
            found.append(release)
    return found


def fitting(entry: Entry, target: Target, patient: Patient) -> Release | None:
    """Returns the newest release on PyPI that fits."""
    return next((release for release in for_torch(entry, target, patient) if _fits_cuda(release, entry, target)), None)


def _exists_for(build: Published, target: Target, patient: Patient) -> bool:
    glibc, python = patient.facts.machine.glibc, patient.python_tag
    if not re.fullmatch(build.variants, target.variant or ""):
        return False
    if build.torch and not (target.torch and satisfies(target.torch, build.torch)):
        return False
    if build.python and not (python and satisfies(python, build.python)):
        return False
    if any("linux_x86_64" in word for word in build.arguments) and patient.platform != "linux-x86_64":
        return False
    return not (glibc and numbers(glibc) < numbers(build.glibc))


def published(entry: Entry, target: Target, version: str | None, patient: Patient) -> list[str] | None:
    """Returns pip's arguments for a build outside PyPI that fits. `version` is the release to take, if any."""
    if target.variant is None and target.cuda:  # without torch, the newest of the major that the driver runs
        minors = range(numbers(target.cuda + ".0")[1], -1, -1)
        targets = [target._replace(variant=f"cu{major(target.cuda)}{minor}") for minor in minors]
    else:
        targets = [target]
    for build in entry.published:
        for candidate in targets:
            if _exists_for(build, candidate, patient):
                return _filled(build, entry, candidate, version, patient)
    return None


def _filled(build: Published, entry: Entry, target: Target, version: str | None, patient: Patient) -> list[str]:
    series = numbers(target.torch)[:2]
    new_abi = series >= FIRST_WITH_THE_NEW_ABI or (series == (2, 6) and target.variant == "cu126")
    values = {
        "=={version}": f"=={version}" if version else "",
        "{name}": entry.name,
        "{variant}": target.variant or "",
        "{series}": ".".join(map(str, series)),
        "{abi}": "TRUE" if new_abi else "FALSE",
        "{python}": "cp" + (patient.python_tag or "").replace(".", ""),
    }
    arguments = build.arguments
    for placeholder, value in values.items():
        arguments = [word.replace(placeholder, value) for word in arguments]
    return arguments
