"""The operations that put one build of torch in place of another."""

import re

from msgspec.structs import replace

from envdoctor.base.text import listing
from envdoctor.base.versions import local, major, numbers, public
from envdoctor.fixes.commands import NEW_ENVIRONMENT, Commands
from envdoctor.fixes.packages import bystanders
from envdoctor.fixes.torch import builds, ranges
from envdoctor.knowledge import tables
from envdoctor.knowledge.tables import Build
from envdoctor.machine import Patient
from envdoctor.machine.architectures import covers
from envdoctor.machine.patient import COMPANIONS

INDEX = "https://download.pytorch.org/whl/"
TRITON = re.compile(r"(pytorch-)?triton(-rocm|-xpu|-windows)?")
SERIES = {"GTX 900": 52, "GTX 10": 61, "RTX 20": 75, "RTX 30": 86, "RTX 40": 89, "RTX 50": 120}
WHEEL = re.compile(r"nvidia-[a-z0-9-]+")


def sourced(patient: Patient, build: Build) -> Build:
    """Returns the build with where to get it. PyPI's default differs by system, which a paste may not show."""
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
    if build.published == "amd":
        return ["--index-url", build.index_path]
    # Before 2.0 the indexes did not carry torch's dependencies.
    extra = numbers(build.torch) < (2,) and _tagged(build, "torch")
    return ["--extra-index-url" if extra else "--index-url", INDEX + build.index_path]


def _wheels_of_other_majors(patient: Patient, build: Build) -> set[str]:
    """Returns the nvidia-* wheels to remove.

    The cu12 and cu13 wheels of a library own the same files, so both go, and the right one comes back whole.
    """
    if build.backend != "cuda":
        return set()
    suffix = f"-cu{major(build.cuda)}"
    beside_torch = [package.name for package in patient.facts.packages if package.site == patient.site]
    installed = set(filter(WHEEL.fullmatch, beside_torch))
    leaving = set()
    if major(patient.facts.torch.cuda) != major(build.cuda):
        leaving = installed & set(patient.facts.torch.requires) - bystanders.wheels_in_use(patient)
    for name in sorted(installed):
        stem, _, tag = name.rpartition("-cu")
        clashes = name in leaving or stem in ("nvidia-nccl", "nvidia-cudnn")
        if tag.isdigit() and clashes and not name.endswith(suffix):
            leaving |= {name, stem + suffix} & installed
    return leaving


def _other_tritons(patient: Patient, build: Build) -> list[str]:
    """Returns the Tritons of another maker's build. They all own the same folder."""
    if build.backend == "cpu" or patient.facts.torch.backend in (None, "cpu", build.backend):
        return []
    return [package.name for package in patient.facts.packages if TRITON.fullmatch(package.name)]


def _with_device_code(patient: Patient, wanted: list[str]) -> list[str]:
    """Adds the extras without which AMD's wheels have code for no GPU."""
    targets = dict.fromkeys(card.target for card in patient.amd.wanted if card.target)
    extras = ",".join(f"device-{target}" for target in targets or ["all"])
    return [re.sub(r"^(torch|torchvision)(?===)", rf"\1[{extras}]", text) for text in wanted]


def _gpus_served(build: Build) -> str:
    served = [series for series, gpu in SERIES.items() if covers(build, [gpu])]
    return f", from the {served[0]} series to the {served[-1]}" if len(served) > 1 else ""


def leaves_the_release_open(patient: Patient, build: Build) -> bool:
    """Whether to name only the index, since a paste does not say which release its program needs."""
    if not patient.pasted or patient.facts.torch.version or patient.facts.options.torch or build.conda:
        return False
    on_the_index = [
        other for other in tables.builds() if (other.variant, other.platform) == (build.variant, build.platform)
    ]
    newest = max(on_the_index, key=lambda other: numbers(other.torch), default=None)
    if newest is None or numbers(newest.torch) < (2,) or not build.index_path:
        return False
    return build.backend != "cuda" or covers(newest, patient.capabilities)


def _install_from_the_index(commands: Commands, build: Build, names: list[str]) -> None:
    if commands.patient.facts.torch.installed is not False and not commands.in_new_environment:
        commands.pip("uninstall", *names)
    commands.pip("install", *names, "--index-url", INDEX + build.index_path)
    commands.note("If your program pins a release of torch, add that version.")


def _may_be_anothers_kernel(patient: Patient) -> bool:
    """Says whether a paste shows a kernel with no code for the GPU, and nothing that shows torch to lack that."""
    paste, targets = patient.facts.paste, patient.targets
    if not paste or not paste.no_kernels or paste.torch_lacks_gpu:
        return False
    return not targets or all(targets.fit(number) == "sass" for number in patient.capabilities)


def _unseen(commands: Commands, build: Build) -> None:
    """Notes what a paste does not show, and the reader must make sure of."""
    patient, row = commands.patient, tables.cuda(build.cuda)
    if patient.facts.torch.backend is None and patient.facts.live.available is False and not patient.windows:
        commands.condition("Do this only if torch.cuda.is_available() is False there, although nvidia-smi works.")
    if _may_be_anothers_kernel(patient):
        commands.condition(
            "Do this only if `torch.ones(1).cuda() + 1` fails there too. "
            "If that works, keep PyTorch: rebuild or upgrade the package that raised the error."
        )
    if patient.ceiling is None and row:
        commands.note(f"It needs driver {row.min_driver(patient.windows_driver)} or later.")
    if not patient.capabilities:
        commands.note(f"The paste does not show the GPU. This assumes an NVIDIA one{_gpus_served(build)}.")
    if patient.platform != "windows" and major(patient.facts.torch.cuda) not in (None, major(build.cuda)):
        commands.note(
            f"First uninstall any nvidia-*-cu{major(patient.facts.torch.cuda)} wheels, which own the same files."
        )


def _damaged_wheels(patient: Patient) -> set[str]:
    """Returns the nvidia-* wheels that an installer would take for whole, and keep for the new build."""
    torch = patient.facts.torch
    overwritten = {name for library in torch.libraries for name in library.replaced}
    damaged = {package.name for package in patient.facts.packages if package.damage and package.site == patient.site}
    return {name for name in damaged | overwritten if name in torch.requires and WHEEL.fullmatch(name)}


def _must_remove_first(patient: Patient, source: Build, name: str, afresh: bool) -> bool:
    """Whether an installer would take the package that is there for the one that is asked for."""
    wanted, present = requirement(source, name), patient.package(name)
    if present is None:  # a paste's torch may be this very version
        return patient.pasted and patient.facts.torch.installed is not False and "+" not in wanted
    if name != "torch" and present.build == f"{source.release.companion(name)}+{source.variant}":
        return bool(present.damage)  # otherwise it is the right one already
    return afresh or wanted == f"{name}=={present.version}"


def _excluding_the_present(patient: Patient, source: Build, name: str) -> str:
    """Returns a requirement that replaces what is there. `==2.14.1` alone is met by every variant of 2.14.1."""
    wanted, present = requirement(source, name), patient.package(name)
    if not present or not local(present.version) or wanted != f"{name}=={public(present.version)}":
        return wanted
    if name != "torch" and present.build == f"{source.release.companion(name)}+{source.variant}":
        return wanted
    return f"{wanted},!={present.version}"


def _make_room(commands: Commands, source: Build, names: list[str], afresh: bool) -> list[str]:
    """Adds the removals that must come first, and returns the requirements to install."""
    patient = commands.patient
    remove, wanted = [], []
    for name in names:
        if _must_remove_first(patient, source, name, afresh):
            remove.append(name)
            wanted.append(requirement(source, name))
        else:
            wanted.append(_excluding_the_present(patient, source, name))
    remove += sorted(_wheels_of_other_majors(patient, source) | _damaged_wheels(patient))
    remove += _other_tritons(patient, source)
    if remove:
        commands.pip("uninstall", *remove)
    for _ in patient.torch_packages[1:]:  # pip removes one record at a time
        commands.pip("uninstall", "torch")
    return wanted


def _choose_the_environment(commands: Commands) -> None:
    patient = commands.patient
    if patient.vendor:
        commands.spare_the_vendors_build()
    # A wheel in place of conda's torch loads the system's libstdc++, which conda's other packages cannot use.
    elif patient.installer == "conda":
        commands.new_environment("conda installed this PyTorch")
    elif patient.facts.python.externally_managed:
        commands.new_environment("This Python is the system's")


def _install_wheels(commands: Commands, build: Build, afresh: bool) -> None:
    patient, source = commands.patient, sourced(commands.patient, build)
    _choose_the_environment(commands)
    names = ["torch"]
    for name in builds.companions(patient):
        if builds.carried(patient, build, name):
            names.append(name)
        elif patient.package(name):
            commands.note(f"There is no {name} to go with this build.")
    if patient.pasted and build.backend == "cuda":
        _unseen(commands, build)
    if leaves_the_release_open(patient, build):
        _install_from_the_index(commands, build, names)
        return

    if commands.in_new_environment:
        wanted = [requirement(source, name) for name in names]
    else:
        wanted = _make_room(commands, source, names, afresh)
    if not build.release.takes_numpy2(patient.windows) and patient.package("numpy"):
        wanted.append("numpy<2")
    if build.published == "amd":
        wanted = _with_device_code(patient, wanted)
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
        if wheels := [package.name for package in present if package.installer != "conda"]:
            commands.pip("uninstall", *wheels)
        if conda and conda.selectors:
            commands.conda("uninstall", *conda.selectors)
        commands.conda("install", *channel, *wanted)
    if build.backend == "cuda" and patient.ceiling is None:
        commands.note(f"Where conda sees no driver, set CONDA_OVERRIDE_CUDA={build.cuda} first.")


def _note_targets(commands: Commands, build: Build) -> None:
    targets = {card.target for card in commands.patient.amd.wanted if card.target}
    if not targets:
        commands.note("This GPU's target is not known. ROCm runs on none before Vega, such as the RX 580.")
    elif served := sorted(targets & set(build.sass.split())):
        commands.note(f"That build has kernels for {listing(served)}.")


def install_build(commands: Commands, build: Build, afresh: bool = False) -> None:
    patient = commands.patient
    if build.conda:
        _install_from_conda_forge(commands, build)
    else:
        _install_wheels(commands, build, afresh)
    if build.backend == "rocm":
        _note_targets(commands, build)
    if build == patient.build or patient.vendor:
        return
    if broken := ranges.broken_by(build, ranges.met_now(patient)):
        commands.note(f"{ranges.in_words(broken)}. No build in that range works here, so upgrade or remove it too.")
    if stranded := [package.name for package in bystanders.stranded_by(build, patient)]:
        commands.note(f"{listing(stranded)} will then need replacing too, being built for the present PyTorch or CUDA.")
