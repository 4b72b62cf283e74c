"""Fixes for a vendor's or self-built torch. They stay within its world, and never replace it."""

import re
from collections.abc import Iterator

from envdoctor.base.text import listing
from envdoctor.base.versions import numbers
from envdoctor.fixes import drivers, operations
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.torch import advisors, builds, jetson, ranges
from envdoctor.fixes.values import Values, distinct
from envdoctor.knowledge import tables
from envdoctor.machine import Patient
from envdoctor.machine.architectures import Targets
from envdoctor.machine.patient import COMPANIONS
from envdoctor.machine.vendors import NAMES, Vendor, ngc_release
from envdoctor.model.findings import Fix, Operation

# A public index has other builds under these names, and for apex an unrelated package.
PART_OF_THE_BUILD = ("torch", "pytorch", "libtorch", "apex", *COMPANIONS)
NGC_IMAGE = "nvcr.io/nvidia/pytorch:{}-py3"
NGC_NOTES = "https://docs.nvidia.com/deeplearning/frameworks/pytorch-release-notes/"
FROM_SOURCE = "https://github.com/pytorch/pytorch#from-source"
REINSTALL: dict[Vendor, str] = {
    "jetson": "Reinstall the same Jetson wheel, from where it came. PyPI's and PyTorch's own are for other GPUs",
    "ngc": "Start a new container from the NGC image, and install nothing in it that brings its own PyTorch",
    "amd": "Reinstall the same wheels from AMD's index, or start a new container from AMD's image",
    "cluster": "Load the cluster's PyTorch in a clean shell. If the fault stays, tell the cluster's support",
    "system": "Reinstall PyTorch with the system's package manager",
    "source": "Reinstall this build from its own wheel or source tree",
}
ANOTHER_BUILD: dict[Vendor, str] = {
    "jetson": "Take the Jetson wheel that was built for this board and its JetPack release",
    "ngc": "Use an NGC image that suits this GPU and driver",
    "amd": "Take AMD's wheels or image for this GPU",
    "cluster": "Load another of the cluster's PyTorch builds, or ask for a node that this one was built for",
    "system": "Install the system's PyTorch package for this GPU",
    "source": "Build PyTorch again for this GPU and driver, or get such a build from where this one came",
}
FIND_LIBRARY: dict[Vendor, str] = {
    "ngc": "Keep the image's own LD_LIBRARY_PATH, or start a new container from the image, which has {}",
    "cluster": "Load the module that provides {}, as when this PyTorch was built",
}


def _depends_on_torch(name: str, patient: Patient) -> bool:
    package, paste = patient.package(name), patient.facts.paste
    if package and (package.requires_torch or package.link_problems is not None):
        return True
    if paste and paste.failing_package == name:
        return True
    return any(requirement.package == name for requirement in ranges.stated(patient))


def _could_replace_torch(operation: Operation, patient: Patient) -> bool:
    names = operations.names(operation)
    if operation.verb == "sync" or any(name in PART_OF_THE_BUILD for name in names):
        return True
    # An installer replaces torch by itself, to meet the requirement of a package that it installs.
    resolves = operation.verb == "install" and "--no-deps" not in operation.arguments
    return resolves and any(_depends_on_torch(name, patient) for name in names)


def endangers(fix: Fix, patient: Patient) -> bool:
    """Returns whether a fix could replace a vendor's build, or a part of it."""
    return patient.has_vendor_torch and any(_could_replace_torch(step, patient) for step in fix.operations)


def _nearest_image(patient: Patient) -> tables.Image | None:
    """Returns the NGC image nearest to this one that has code for the GPUs and runs on the driver."""

    def month(tag: str | None) -> int:
        year, number = numbers(tag or "99.12")
        return 12 * year + number

    present = ngc_release(patient.facts)
    fitting = []
    for image in tables.ngc_images():
        targets = Targets(image.sass.split(), [], image.cuda)
        has_code = all(targets.fit(gpu) == "sass" for gpu in patient.capabilities)
        if has_code and patient.driver_runs(image.cuda) is not False and image.tag != present:
            fitting.append(image)
    if not patient.capabilities:
        return None
    return min(fitting, key=lambda image: abs(month(image.tag) - month(present)), default=None)


def another_from_its_maker(patient: Patient, vendor: Vendor) -> Fix:
    commands, title = Commands(patient), ANOTHER_BUILD[vendor]
    if vendor == "ngc":
        if image := _nearest_image(patient):
            title = f"Use the image {NGC_IMAGE.format(image.tag)}, which suits this GPU and driver"
        commands.note(f"Its PyTorch is changed only by taking another image. Each is described at {NGC_NOTES}")
    elif vendor == "jetson":
        commands.note(f"See {jetson.index(patient, patient.ceiling) or jetson.GUIDE}")
    elif vendor == "source":
        if targets := sorted({card.target for card in patient.amd.wanted if card.target and not patient.gpus}):
            commands.note(f'Build with PYTORCH_ROCM_ARCH="{";".join(targets)}".')
        if wanted := sorted({gpu.capability for gpu in patient.examined if gpu.capability}):
            commands.note(f'Build with TORCH_CUDA_ARCH_LIST="{";".join(wanted)}".')
        commands.note(f"See {FROM_SOURCE}")
    return commands.fix(title)


def another_build(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields another build from the same maker, a newer driver, and a published build in a new environment."""
    vendor = patient.vendor or "source"
    fixes = [another_from_its_maker(patient, vendor)]
    # These come with libraries and settings of their own, under which a published wheel does not work.
    closed = vendor in ("jetson", "ngc", "cluster") or patient.facts.python.portable
    choice = None if closed else advisors.build_for(patient, values)
    if choice and not choice.driver:
        fixes.insert(0 if vendor == "system" else 1, advisors.install(patient, choice))
    if vendor != "jetson" and advisors.a_newer_driver_would_do(patient):
        commands = Commands(patient)
        least = builds.driver_for(patient, patient.facts.torch.cuda, patient.capabilities)
        newer_driver = commands.fix(f"Keep this build, and install {drivers.install(commands, least)}")
        fixes.insert(0 if vendor == "source" else 1, newer_driver)
    yield from fixes


def reinstall(patient: Patient, _: Values) -> Iterator[Fix]:
    yield Fix(REINSTALL[patient.vendor or "source"], [])


def library(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields the fix for a CUDA library that such a build takes from the system, and no wheel brings."""
    named = re.search(r"\blib\w+\.so[.\d]*\d", " ".join(distinct(values, "library") + distinct(values, "error")))
    if not patient.vendor or not named or distinct(values, "wheel"):
        return
    if patient.vendor == "jetson":
        yield jetson.library(patient, named[0])
    else:
        usual = "Keep this PyTorch. Install {} on the system, or add its folder to LD_LIBRARY_PATH"
        yield Fix(FIND_LIBRARY.get(patient.vendor, usual).format(named[0]), [])


def _release(patient: Patient) -> tables.Release | None:
    """Returns the release that the build is, or leads up to: 2.5.0 for 2.5.0a0."""
    return tables.releases().get(".".join(map(str, numbers(patient.facts.torch.version)[:3])))


def _compiled(patient: Patient, versions: dict[str, str]) -> Fix:
    commands = Commands(patient)
    for name, version in versions.items():
        repository = f"git+https://github.com/pytorch/{name.removeprefix('torch')}.git@v{version}"
        commands.run(
            *commands.tools.pip("install", "--force-reinstall", "--no-deps", "--no-build-isolation", repository)
        )
    commands.note(f"This is {NAMES[patient.vendor or 'source']}, so no published wheel matches it.")
    return commands.fix(f"Build {listing(list(versions))} from source, against this PyTorch")


def matching_companions(patient: Patient, values: Values) -> Iterator[Fix]:
    names, release = advisors.companions_at_fault(patient, values), _release(patient)
    if not names:
        return
    versions = {name: version for name in names if release and (version := release.companion(name))}
    # NVIDIA's own wheels for Jetson are snapshots between releases, which the index's companions do not match.
    index = jetson.index(patient, patient.facts.torch.cuda) if patient.vendor == "jetson" and patient.release else None
    if index and versions:
        commands = Commands(patient)
        pins = [f"{name}=={version}" for name, version in versions.items()]
        commands.run(*commands.tools.pip("install", "--force-reinstall", "--no-deps", *pins, "--index-url", index))
        commands.note("That suits a PyTorch from the same index, the Jetson AI Lab's.")
        yield commands.fix(f"Install the {listing(names)} built for Jetson")
    elif patient.vendor == "ngc" and "torchvision" in names:
        yield Fix("Start a new container from the NGC image, and keep the torchvision that comes in it", [])
    elif patient.vendor == "jetson" and not versions:
        source = jetson.index(patient, patient.facts.torch.cuda) or jetson.GUIDE
        title = f"Keep this PyTorch, and install the {listing(names)} built for Jetson, or build it from source"
        yield Fix(title, [], f"PyPI's is for the CPU. Take the release that goes with your PyTorch: see {source}")
    elif patient.vendor in ("amd", "cluster", "system") or not versions:
        yield Fix(f"Take {listing(names)} from where this PyTorch came: it is {NAMES[patient.vendor or 'source']}", [])
    if versions:
        yield _compiled(patient, versions)
