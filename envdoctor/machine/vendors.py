"""Recognises a build of torch that did not come from PyPI, PyTorch's index or conda."""

import re
from typing import Literal

from envdoctor.base.versions import local, numbers, public
from envdoctor.knowledge import tables
from envdoctor.model.facts import Facts

Vendor = Literal["jetson", "ngc", "amd", "cluster", "system", "source"]
NAMES: dict[Vendor, str] = {
    "jetson": "a build for Jetson",
    "ngc": "NVIDIA's build from an NGC image",
    "amd": "AMD's own build",
    "cluster": "this cluster's build",
    "system": "the operating system's build",
    "source": "a custom build",
}

PUBLISHED_TAG = re.compile(r"(cu\d+|rocm\d+\.\d+|xpu|cpu)(\.cxx11\.abi|\.with\.pypi\.cudnn)?")
# A checkout calls itself 2.9.0a0. PyTorch's nightlies are 2.9.0.dev20250801.
CHECKOUT = re.compile(r"[\d.]+(a|b|rc)\d")
NGC_TAG = re.compile(r"\bnv(\d\d)\.(\d\d?)")
CLUSTER_FOLDER = re.compile(r"^/cvmfs/|/(easybuild|spack)/|/PyTorch(-bundle)?/\d[\w.]*-(foss|gfbf|intel|gompi)")
SYSTEM_FOLDER = re.compile(r"^/usr/lib/python3/dist-packages/|^/(nix|gnu)/store/")
SYSTEM_INSTALLERS = ("debian", "dpkg", "rpm")


def ngc_release(facts: Facts) -> str | None:
    """Returns the NGC image's release, such as "25.05". The variable counts for less: people also set it by hand."""
    if tag := NGC_TAG.search(local(facts.torch.version)):
        return f"{tag[1]}.{int(tag[2]):02}"
    stated = facts.environment.get("NVIDIA_PYTORCH_VERSION", "")
    return stated if re.fullmatch(r"\d\d\.\d\d", stated) else None


def _has_foreign_version(version: str) -> bool:
    tag = local(version)
    if not tag:
        return bool(CHECKOUT.match(version))
    if any(build.variant == tag for build in tables.builds_of(public(version))):
        return False
    return not PUBLISHED_TAG.fullmatch(tag) or bool(CHECKOUT.match(version))


def _has_foreign_code(facts: Facts) -> bool:
    """Returns whether a build with a plain version has code for other GPUs than any wheel of that release."""
    torch = facts.torch
    published = [tables.words(build.sass) for build in tables.builds_of(torch.version or "")]
    if not torch.sass or not published or numbers(torch.version) < (1, 9):  # the lists of older wheels are unsure
        return False
    return not any(set(torch.sass) == set(targets) for targets in published)


def _is_for_jetson(facts: Facts) -> bool:
    """Whether this build is a Jetson's.

    PyTorch's own CUDA wheels for Arm have +cuNNN in their version, or else code for server GPUs.
    """
    torch = facts.torch
    if not facts.machine.jetson or torch.backend == "cpu" or PUBLISHED_TAG.fullmatch(local(torch.version)):
        return False
    if torch.sass:
        return _has_foreign_version(torch.version or "") or "90" not in torch.sass or "87" in torch.sass
    if facts.source == "paste" and not torch.version:  # taking it for PyPI's could cost the user a working one
        return True
    return torch.backend == "cuda" or _has_foreign_version(torch.version or "")


def vendor_of(facts: Facts, installer: str | None) -> Vendor | None:
    """Returns who made the installed torch, or None if it is one that is published for everyone."""
    torch = facts.torch
    version, path = torch.version or "", torch.path or ""
    if _is_for_jetson(facts):
        return "jetson"
    if installer == "conda" or (PUBLISHED_TAG.fullmatch(local(version)) and not CHECKOUT.match(version)):
        return None
    if local(version) == "computecanada" or installer == "spack" or CLUSTER_FOLDER.search(path):
        return "cluster"
    if local(version) == "debian" or installer in SYSTEM_INSTALLERS or SYSTEM_FOLDER.search(path):
        return "system"
    if _has_foreign_version(version):
        if ngc_release(facts):
            return "ngc"
        return "amd" if "rocm" in local(version) else "source"
    return "source" if not local(version) and _has_foreign_code(facts) else None
