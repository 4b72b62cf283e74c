"""The install probe: what torch's files say, also when `import torch` would fail."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import distributions, fatbin, interpreter, torch_files
from .channel import Channel
from .distributions import Distribution
from .dll_linkage import DllLinkage, folders_of_this_process
from .linkage import TorchLinkage
from .loader import Loader
from .native import Environment
from .packages import Packages


def owners(path: str, candidates: list[Distribution]) -> dict[str, Any]:
    """The distribution whose copy of a file is on disk, and the others that claim the same file."""
    size = os.path.getsize(path)
    claims = [
        (distribution, distribution.binaries[path]) for distribution in candidates if path in distribution.binaries
    ]
    claims.sort(key=lambda claim: claim[1] != size)
    if not claims:
        return {"file": os.path.realpath(path)}
    owner = claims[0][0]
    replaced = [claimant.name for claimant, recorded in claims[1:] if recorded != size]
    return {"package": owner.name, "version": owner.version, "replaced": replaced}


def describe_cuda_build(channel: Channel, package: str, relevant: list[Distribution]) -> None:
    metadata = [
        distribution
        for distribution in relevant
        if distribution.name == "torch" and distribution.site == os.path.dirname(package)
    ]
    if metadata:
        channel.facts(torch={"requires": distributions.nvidia_requirements(metadata[-1], relevant)})
    targets = fatbin.architectures(os.path.join(package, "lib"))
    if targets:
        channel.facts(torch={"sass": targets[0], "ptx": targets[1]})


def link_torch(channel: Channel, package: str, cuda: str | None, listed: list[Distribution]) -> Loader | None:
    """Returns a process that has imported torch, or None if the import would fail."""
    with channel.stage("linkage"):
        linkage = TorchLinkage(package, cuda)
        libraries = [dict(library, **owners(library["path"], listed)) for library in linkage.cuda_libraries()]
        problems = linkage.problems()
        channel.facts(torch={"libraries": libraries, "link_problems": problems})
        return None if problems else linkage.loader
    return None


def link_on_windows(channel: Channel, linkage: DllLinkage, packages: Packages) -> None:
    problems = linkage.problems()
    channel.facts(torch={"link_problems": problems})
    if not problems:
        packages.add_dll_problems(linkage)


def run(channel: Channel, options: dict[str, Any]) -> None:
    sys.dont_write_bytecode = True
    with channel.stage("interpreter"):
        channel.facts(python=interpreter.describe())

    with channel.stage("torch-files") as stage:
        package, shadow = torch_files.locate(options["imports_from_cwd"])
        torch: dict[str, Any] = torch_files.describe(package) if package else {"installed": False}
        channel.facts(torch=dict(torch, shadowed_by=shadow))
        everything = distributions.installed()
        packages = Packages(everything, options)
        channel.facts(**packages.facts())
    if not stage.ok:
        return

    if package is None:
        with channel.stage("other-interpreters"):
            channel.facts(python={"others_with_torch": interpreter.others_with_torch()})
    loader = None
    if sys.platform == "linux" and package:
        if torch["backend"] == "cuda":
            with channel.stage("cuda-files"):
                describe_cuda_build(channel, package, packages.listed)
        loader = link_torch(channel, package, torch["cuda"], packages.listed)
    elif sys.platform == "linux":
        loader = Loader()

    with channel.stage("packages"):
        # Where torch cannot load, all that is compiled against it would fail for the same reason, and is not linked.
        packages.add_native_code(Environment(everything, loader, torch.get("cuda")))
        channel.facts(**packages.facts())
    if sys.platform == "win32" and package:
        with channel.stage("linkage"):
            folders = folders_of_this_process(package, torch["cuda"])
            link_on_windows(channel, DllLinkage(package, folders, everything), packages)
