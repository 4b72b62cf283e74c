"""The install probe: what torch's files say, also when `import torch` would fail."""

from __future__ import annotations

import os
import re
import sys
from itertools import islice
from typing import Any

from . import distributions, fatbin, interpreter, torch_files
from .channel import Channel
from .distributions import Distribution
from .elf import open_elf
from .linkage import TorchLinkage

COMPANIONS = ("torchvision", "torchaudio")
# Other packages are reported only if they are compiled against torch: a ticket is no place for the whole list.
RELEVANT = re.compile(r"torch(vision|audio|text)?|numpy|(pytorch-)?triton.*|nvidia-.*|cuda-toolkit|mkl|xformers|vllm")
MOST_DAMAGE = 5


def package_facts(distribution: Distribution, quick: bool) -> dict[str, Any]:
    facts = distribution.describe()
    name = distribution.name
    if name in COMPANIONS:
        facts["build"] = torch_files.version_file(distribution.path(name)).get("__version__")
    if name == "torch" or name in COMPANIONS or name.startswith("nvidia-"):
        # An absent module counts only if the import fails, which a quick check cannot know.
        damage = list(islice(distribution.damage(modules=not quick), MOST_DAMAGE))
        for file in damage:
            library = open_elf(file["path"])
            file["truncated"] = library.truncated or not library.sections if library else file["size"] == 0 or None
        facts["damage"] = damage
    return facts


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


def wanted_by(everything: list[Distribution]) -> list[dict[str, Any]]:
    """Returns the releases of torch that the installed packages accept."""
    first_on_path = {found.name: found for found in reversed(everything) if found.name not in COMPANIONS}
    return [wanted for name in sorted(first_on_path) for wanted in first_on_path[name].torch_ranges()]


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


def run(channel: Channel, options: dict[str, Any]) -> None:
    sys.dont_write_bytecode = True
    with channel.stage("interpreter"):
        channel.facts(python=interpreter.describe())

    with channel.stage("torch-files") as stage:
        package, shadow = torch_files.locate(options["imports_from_cwd"])
        torch: dict[str, Any] = torch_files.describe(package) if package else {"installed": False}
        channel.facts(torch=dict(torch, shadowed_by=shadow))
        everything = distributions.installed()
        relevant = [distribution for distribution in everything if RELEVANT.fullmatch(distribution.name)]
        packages = {distribution: package_facts(distribution, options["quick"]) for distribution in relevant}
        channel.facts(packages=list(packages.values()))
        channel.facts(torch={"wanted_by": wanted_by(everything)})
    if not stage.ok:
        return
    if package is None:
        with channel.stage("other-interpreters"):
            channel.facts(python={"others_with_torch": interpreter.others_with_torch()})
        return
    if sys.platform != "linux":
        return

    if torch["backend"] == "cuda":
        with channel.stage("cuda-files"):
            describe_cuda_build(channel, package, relevant)

    with channel.stage("linkage"):
        linkage = TorchLinkage(package, torch["cuda"])
        libraries = [dict(library, **owners(library["path"], relevant)) for library in linkage.cuda_libraries()]
        problems = linkage.problems()
        channel.facts(torch={"libraries": libraries, "link_problems": problems})
        if problems:  # whatever is compiled against torch would fail for the same reason
            return
        seen = {"torch"}
        for distribution in everything:
            hidden = distribution.name in seen
            seen.add(distribution.name)
            found = linkage.extension_problems(distribution) if not hidden and distribution.compiled else None
            if found is not None:
                packages[distribution] = dict(
                    packages.get(distribution) or distribution.describe(), link_problems=found
                )
        channel.facts(packages=list(packages.values()))
