"""The operations that put one build of torch in place of another."""

import re

from msgspec.structs import replace

from envdoctor.base.text import listing
from envdoctor.base.versions import local, major, numbers, public
from envdoctor.fixes.commands import NEW_ENVIRONMENT, Commands
from envdoctor.fixes.torch import builds, ranges
from envdoctor.knowledge import tables
from envdoctor.knowledge.tables import Build
from envdoctor.machine import Patient
from envdoctor.machine.patient import COMPANIONS

INDEX = "https://download.pytorch.org/whl/"
WHEEL = re.compile(r"nvidia-[a-z0-9-]+")


def sourced(patient: Patient, build: Build) -> Build:
    """PyPI's default differs by system. Where a paste does not show the system, the index is right on all."""
    unsure = (
        patient.pasted and patient.facts.machine.os is None and build.published != "pypi" and build.local_tag != "no"
    )
    return replace(build, pypi_default="no") if unsure else build


def _tagged(build: Build, name: str) -> bool:
    """Whether a package's version at this build's source ends in +variant."""
    if build.pypi_default == "yes" or build.local_tag == "no":
        return False
    return name == "torch" or build.platform != "linux-aarch64"  # the Arm companions often have no tag


def requirement(build: Build, name: str) -> str:
    version = build.torch if name == "torch" else build.release.companion(name)
    return f"{name}=={version}" + (f"+{build.variant}" if _tagged(build, name) else "")


def index_options(build: Build) -> list[str]:
    if build.pypi_default == "yes":
        return []  # from the user's own index, which may be a mirror
    # Before 2.0 the indexes did not carry torch's dependencies.
    extra = numbers(build.torch) < (2,) and _tagged(build, "torch")
    return ["--extra-index-url" if extra else "--index-url", INDEX + build.index_path]


def _wheels_of_other_majors(patient: Patient, build: Build) -> list[str]:
    """The cu12 and cu13 wheels of a library own the same files, so both go, and the right one comes back whole."""
    if build.backend != "cuda":
        return []
    suffix = f"-cu{major(build.cuda)}"
    installed = [
        each.name for each in patient.facts.packages if each.site == patient.site and WHEEL.fullmatch(each.name)
    ]
    required = patient.facts.torch.requires
    leaving = [name for name in installed if name in required and major(patient.facts.torch.cuda) != major(build.cuda)]
    for name in installed:
        stem, _, tag = name.rpartition("-cu")
        clashes = name in leaving or stem in ("nvidia-nccl", "nvidia-cudnn")
        if tag.isdigit() and clashes and not name.endswith(suffix):
            leaving += [name, *([stem + suffix] if stem + suffix in installed else [])]
    return sorted(set(leaving))


def _unseen(commands: Commands, build: Build) -> None:
    """What a paste does not show, and the reader must make sure of."""
    patient, row = commands.patient, tables.cuda(build.cuda)
    if patient.ceiling is None and row:
        commands.note(f"It needs driver {row.min_driver(patient.windows_driver)} or later.")
    if not builds.capabilities(patient):
        commands.note("The paste does not show the GPU; `envdoctor check` on that machine would make sure.")
    if not builds.companions(patient):
        commands.note("If torchvision or torchaudio is installed, add it to the command.")
    if patient.platform != "windows" and major(patient.facts.torch.cuda) not in (None, major(build.cuda)):
        commands.note(
            f"First uninstall any nvidia-*-cu{major(patient.facts.torch.cuda)} wheels, which own the same files."
        )


def _damaged_wheels(patient: Patient) -> list[str]:
    """An installer takes these for whole, and would keep them for the new build."""
    overwritten = [name for each in patient.facts.torch.libraries for name in each.replaced]
    damaged = [each.name for each in patient.facts.packages if each.damage and each.site == patient.site]
    return [name for name in damaged + overwritten if name in patient.facts.torch.requires and WHEEL.fullmatch(name)]


def extensions(patient: Patient) -> list[str]:
    """The packages that are compiled against the present build."""
    linked = (each.name for each in patient.facts.packages if each.link_problems is not None)
    return [name for name in dict.fromkeys(linked) if name not in COMPANIONS]


def _install_wheels(commands: Commands, build: Build, afresh: bool) -> None:
    """`==2.14.1` alone is satisfied by every variant of 2.14.1, and would replace nothing."""
    patient = commands.patient
    # A wheel in place of conda's torch loads the system's libstdc++, which conda's other packages cannot use.
    separate = bool(patient.facts.python.externally_managed) or patient.installer == "conda"
    if separate:
        conda = patient.installer == "conda"
        commands.new_environment("conda installed this PyTorch" if conda else "This Python is the system's")
    names = ["torch", *(name for name in builds.companions(patient) if builds.carried(patient, build, name))]
    for name in builds.companions(patient):
        if name not in names:
            commands.note(f"There is no {name} to go with this build.")

    wanted, remove, source = [], [], sourced(patient, build)
    unlisted = patient.pasted and patient.facts.torch.installed is not False and not separate
    for name in names:
        text, have = requirement(source, name), None if separate else patient.package(name)
        if not have and name == "torch" and unlisted:
            remove += [] if "+" in text else [name]  # it may be this very version
        elif have and name != "torch" and have.build == f"{build.release.companion(name)}+{build.variant}":
            remove += [name] if have.damage else []  # otherwise it is the right one already
        elif have and (afresh or text == f"{name}=={have.version}"):
            remove.append(name)
        elif have and text == f"{name}=={public(have.version)}" and local(have.version):
            text += f",!={have.version}"
        wanted.append(text)
    if not separate:
        remove += sorted({*_wheels_of_other_majors(patient, build), *_damaged_wheels(patient)})
    if not build.release.takes_numpy2(patient.windows) and patient.package("numpy"):
        wanted.append("numpy<2")

    if patient.pasted and build.backend == "cuda":
        _unseen(commands, build)
    if remove:
        commands.pip("uninstall", *remove)
    for _ in [] if separate else patient.torch_packages[1:]:  # pip removes one record at a time
        commands.pip("uninstall", "torch")
    commands.pip("install", *wanted, *index_options(source))


def _install_from_conda_forge(commands: Commands, build: Build) -> None:
    patient, conda = commands.patient, commands.patient.facts.python.conda
    wanted = [f"pytorch={build.torch}={build.variant.replace('cu', 'cuda')}*", *builds.companions(patient)]
    channel = ["--override-channels", "-c", "conda-forge"]
    foreign = patient.installer == "conda" and not (conda and conda.forge)
    if not commands.tools.project and (foreign or patient.facts.python.kind in ("venv", "system")):
        python = [f"python={patient.python_tag}"] if patient.python_tag else []
        commands.run(commands.tools.conda_tool, "create", "-n", NEW_ENVIRONMENT, *channel, *python, *wanted)
        commands.run(commands.tools.conda_tool, "activate", NEW_ENVIRONMENT)
        reason = (
            "The pytorch channel ended with 2.5.1, and channels do not mix" if foreign else "This one is not conda's"
        )
        commands.note(f"{reason}, so the build goes into a new environment. Use that from now on.")
    else:
        present = filter(None, map(patient.package, ("torch", *COMPANIONS)))
        if wheels := [each.name for each in present if each.installer != "conda"]:
            commands.pip("uninstall", *wheels)
        if conda and conda.selectors:
            commands.conda("uninstall", *conda.selectors)
        commands.conda("install", *channel, *wanted)
    if build.backend == "cuda" and patient.ceiling is None:
        commands.note(f"Where conda sees no driver, set CONDA_OVERRIDE_CUDA={build.cuda} first.")


def install_build(commands: Commands, build: Build, afresh: bool = False) -> None:
    patient = commands.patient
    if build.conda:
        _install_from_conda_forge(commands, build)
    else:
        _install_wheels(commands, build, afresh)
    if build == patient.build:
        return
    if broken := ranges.broken_by(build, ranges.met_now(patient)):
        commands.note(f"{ranges.in_words(broken)}. No build in that range works here, so upgrade or remove it too.")
    if rebuild := extensions(patient):
        commands.note(f"{listing(rebuild)} will then need reinstalling, being compiled against the present build.")
