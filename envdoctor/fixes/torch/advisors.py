"""The fixes that install, replace or mend PyTorch and what comes with it."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from envdoctor.base.text import listing
from envdoctor.base.versions import local, major, numbers, public, satisfies
from envdoctor.fixes import drivers
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.torch import builds, jetson, replacement
from envdoctor.fixes.values import Values, distinct
from envdoctor.knowledge import tables
from envdoctor.knowledge.tables import Build
from envdoctor.machine import Patient
from envdoctor.machine.architectures import covers
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.findings import Fix, Operation

RANGE = re.compile(r"([<>=!~][\d.*,<>=!~]*)?")

# Earlier releases have no wheel for Python 3.9 or later.
OLDEST_TO_ASSUME = (1, 7, 1)


def name_of(build: Build) -> str:
    kinds = {"cuda": f"CUDA {build.cuda}", "rocm": build.variant.replace("rocm", "ROCm "), "cpu": "the CPU"}
    source = {"conda-forge": " from conda-forge", "amd": " from AMD"}.get(build.published, "")
    return f"PyTorch {build.torch} for {kinds.get(build.backend, 'Intel GPUs')}{source}"


def _title(patient: Patient, build: Build, afresh: bool) -> str:
    present, wanted, name = numbers(patient.facts.torch.version)[:3], numbers(build.torch), name_of(build)
    if patient.vendor:
        return f"Install {name} in a new environment"
    if patient.facts.options.torch:
        return f"Install {name}"
    if afresh and (not patient.build or builds.suits(patient, patient.build)):
        return f"Reinstall {name}"
    if replacement.leaves_the_release_open(patient, build):
        return f"Install {name.replace(f' {build.torch}', '')}"
    if not present:
        return f"Install {name}"
    if present == wanted:
        return f"Switch to {name}, another build of the same release"
    return f"{'Downgrade' if wanted < present else 'Upgrade'} to {name}, the nearest that works"


def install(patient: Patient, choice: builds.Choice, afresh: bool = False) -> Fix:
    """Returns the fix that installs a build. With `afresh`, even the files of the same version are replaced."""
    commands, build = Commands(patient), choice.build
    replacement.install_build(commands, build, afresh)
    if choice.driver:  # after the packages, since it ends in a reboot
        return commands.fix(f"Install {name_of(build)}, and {drivers.install(commands, choice.driver)}", build)
    return commands.fix(_title(patient, build, afresh), build)


def a_newer_driver_would_do(patient: Patient) -> bool:
    """Returns whether the build has code for every GPU, and some driver runs both it and them."""
    cuda = patient.facts.torch.cuda
    if patient.facts.torch.backend != "cuda" or patient.lacks_kernels or patient.driver_runs(cuda) is not False:
        return False
    if tables.cuda(cuda) and not builds.driver_for(patient, cuda, patient.capabilities):
        return False
    return all(patient.fit(gpu) in ("sass", None) for gpu in patient.examined)


def build_for(patient: Patient, values: Values) -> builds.Choice | None:
    """Chooses a build, unless it would do nothing for the GPUs at fault: often no one build serves them all."""
    choice = builds.for_machine(patient)
    at_fault = [int(name.removeprefix("sm_")) for name in distinct(values, "sm")]
    if choice and at_fault and not any(covers(choice.build, [gpu]) for gpu in at_fault):
        return None
    return None if choice and _is_too_old_to_assume(choice.build.torch, patient) else choice


def _is_too_old_to_assume(release: str, patient: Patient) -> bool:
    """Says whether a release is unlikely to install, where a paste shows neither its Python nor a torch as old."""
    present = numbers(patient.facts.torch.version) or OLDEST_TO_ASSUME
    return patient.pasted and not patient.python_tag and numbers(release) < OLDEST_TO_ASSUME <= present


def another_build(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields another build where the present driver allows one, and a newer driver where that alone would do."""
    cuda, choice = patient.facts.torch.cuda, build_for(patient, values)
    if patient.facts.machine.jetson and not choice:
        yield from jetson.install(patient)
        return
    least = builds.driver_for(patient, cuda, patient.capabilities)
    driver_would_do = a_newer_driver_would_do(patient)
    if choice and patient.facts.options.torch and choice.build != patient.build:
        driver_would_do = False  # the user has asked for another build
    if choice and not (choice.driver and driver_would_do):
        yield install(patient, choice)
    if driver_would_do:
        commands = Commands(patient)
        title = f"Keep this build, and install {drivers.install(commands, least)}"
        yield commands.fix(title if least else f"{title} for CUDA {cuda}")


def xpu_build(patient: Patient, _: Values) -> Iterator[Fix]:
    if choice := builds.for_backend(patient, "xpu"):
        yield install(patient, choice)


def sync_project(patient: Patient, _: Values) -> Iterator[Fix]:
    commands = Commands(patient)
    project = commands.tools.project
    if project and project.locked_torch and not patient.facts.options.torch:
        commands.operate(Operation("pip", "sync", []))
        commands.note("If it is in an optional group of the project, ask for that group too.")
        yield commands.fix(f"Install the project's packages, which include PyTorch {project.locked_torch}")


def asking_for(patient: Patient, release: str) -> Patient:
    """Returns the same machine, with a user who wants this series, release or build."""
    options = replace(patient.facts.options, torch=release)
    return Patient(replace(patient.facts, options=options), patient.known)


def first_install(patient: Patient, _: Values) -> Iterator[Fix]:
    pinned = patient.facts.paste and patient.facts.paste.wanted_torch
    if pinned and builds.for_machine(asking_for(patient, pinned)):
        patient = asking_for(patient, pinned)
    if choice := builds.for_machine(patient):
        fix = install(patient, choice)
        elsewhere = (
            "No GPU is visible here. If this environment will run on a machine that has one, run envdoctor there."
        )
        yield replace(fix, note=f"{fix.note or ''} {elsewhere}".strip()) if choice.build.backend == "cpu" else fix
    elif patient.facts.machine.jetson:
        yield from jetson.install(patient)


def _recorded_build(patient: Patient, recorded: str | None) -> Build | None:
    """Returns the build that the installer last recorded, whatever has become of its files."""
    if not recorded or public(recorded) == public(patient.facts.torch.version or "") or patient.installer == "conda":
        return patient.build
    for build in tables.builds_of(public(recorded)):
        same_variant = build.variant == local(recorded) if local(recorded) else build.pypi_default == "yes"
        if build.platform == patient.platform and same_variant:
            return build
    return None


def _reinstall_with_conda(patient: Patient, version: str) -> Fix:
    commands, conda = Commands(patient), patient.facts.python.conda
    packages = [f"pytorch={version}"]
    if conda and conda.forge and numbers(version) >= (2, 1, 2):  # it keeps the libraries in a package of their own
        packages.append("libtorch")
    commands.conda("install", "--force-reinstall", *commands.channel, *packages)
    return commands.fix(f"Reinstall PyTorch {version}")


def reinstall_torch(patient: Patient, _: Values) -> Iterator[Fix]:
    recorded = max((record.version for record in patient.torch_packages), key=numbers, default=None)
    build = _recorded_build(patient, recorded)
    # Gigabytes are not fetched twice: where this build would not do, the one that will is installed at once.
    unsuited = patient.facts.options.torch or (build and not builds.suits(patient, build))
    if unsuited and (choice := builds.for_machine(patient)) and not choice.driver:
        yield install(patient, choice, afresh=True)
    elif build and build.published != "unconfirmed":
        yield install(patient, builds.Choice(build), afresh=True)
    elif patient.installer == "conda" and recorded and re.fullmatch(r"[\d.]+", recorded):
        yield _reinstall_with_conda(patient, recorded)
    elif patient.pasted and patient.likely_build and patient.likely_build.published != "unconfirmed":
        yield install(patient, builds.Choice(patient.likely_build), afresh=True)
    elif patient.pasted:
        yield together(patient, "Remove PyTorch, and install it again")


def reinstall_wheels(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields a fix for only the nvidia-* wheels at fault, in the versions that this torch asks for."""
    required = patient.facts.torch.requires
    wheels = []
    for name in distinct(values, "wheel"):
        if replacement.WHEEL.fullmatch(name) and name in required and RANGE.fullmatch(required[name]):
            wheels.append(name)
    if not wheels:
        return
    commands = Commands(patient)
    if intruders := list(filter(replacement.WHEEL.fullmatch, distinct(values, "intruder"))):
        commands.pip("uninstall", *intruders)
    commands.pip("install", "--force-reinstall", "--no-deps", *(name + required[name] for name in wheels))
    yield commands.fix(f"Install the {', '.join(wheels) if len(wheels) < 3 else 'wheels'} that this build asks for")


def _versions(release: tables.Release, companions: list[str]) -> str:
    return " and ".join(f"{name} {release.companion(name)}" for name in companions)


def _companions_from_the_index(commands: Commands, build: Build, names: list[str]) -> Fix:
    source = replacement.sourced(commands.patient, build)
    wanted = [replacement.requirement(source, name) for name in names]
    commands.pip("install", "--force-reinstall", "--no-deps", *wanted, *replacement.index_options(source))
    return commands.fix(f"Install {_versions(build.release, names)}, built for this PyTorch")


def _companions_from_conda(commands: Commands, names: list[str]) -> Fix:
    patient = commands.patient
    if wheels := [name for name in names if (package := patient.package(name)) and package.installer != "conda"]:
        commands.pip("uninstall", *wheels)
    version = ".".join(map(str, numbers(patient.facts.torch.version)[:3]))
    commands.conda("install", *commands.channel, f"pytorch={version}", *names)
    return commands.fix(f"Let conda install the {' and '.join(names)} built for this PyTorch")


def _companions_of_the_release(commands: Commands, release: tables.Release, names: list[str]) -> Fix:
    if commands.patient.pasted and commands.patient.installer != "conda":
        pins = [f"{name}=={release.companion(name)}" for name in names]
        commands.pip("install", "--force-reinstall", "--no-deps", *pins)
        commands.note("This assumes that PyTorch came from PyPI. If it came from another index, add that --index-url.")
    return commands.fix(f"Install {_versions(release, names)}, from the same index or channel as this PyTorch")


def together(patient: Patient, title: str) -> Fix:
    """Returns the fix that installs torch and its companions afresh, for a paste that does not show their release."""
    commands, version = Commands(patient), patient.facts.torch.version or ""
    names, variant = ["torch", *COMPANIONS], local(version) or patient.variant
    if not variant and patient.windows and (choice := builds.for_machine(patient)):
        variant = choice.build.variant
        commands.note(f"This assumes that you want {name_of(choice.build).partition(' for ')[2]}.")
    source = []
    if variant and patient.facts.machine.os != "macos":
        nightly = "nightly/" if ".dev" in version else ""
        source = ["--index-url", f"{replacement.INDEX}{nightly}{variant}"]
    commands.pip("uninstall", *names)
    commands.pip("install", *names, *source)
    commands.note("If your program pins a release of torch, add that version: pip then picks the others to match.")
    return commands.fix(title)


def companions_at_fault(patient: Patient, values: Values) -> list[str]:
    paste = patient.facts.paste
    named = distinct(values, "companion") + distinct(values, "package") or [(paste and paste.failing_package) or ""]
    return [name for name in COMPANIONS if name in named] or builds.companions(patient)


def matching_companions(patient: Patient, values: Values) -> Iterator[Fix]:
    build, release, commands = patient.build, patient.release, Commands(patient)
    if patient.windows:  # where PyPI's companions are for the CPU
        build = patient.likely_build
    names = companions_at_fault(patient, values)
    if not names:
        return

    def has_them(candidate: Build) -> bool:
        return all(builds.carried(patient, candidate, name) for name in names)

    if build and build.published != "unconfirmed" and has_them(build):
        yield _companions_from_the_index(commands, build, names)
    elif patient.installer == "conda" and (commands.channel or commands.tools.project):
        yield _companions_from_conda(commands, names)
    elif build:
        if (choice := builds.for_machine(patient)) and has_them(choice.build):
            yield install(patient, choice)
    elif release and all(map(release.companion, names)):
        yield _companions_of_the_release(commands, release, names)
    elif patient.pasted:
        yield together(patient, f"Reinstall torch and {listing(names)} together, so that they match")


def _nearest_in(patient: Patient, wanted: str) -> builds.Choice | None:
    """Chooses the oldest release in a range that this machine runs, on the present variant if it has that."""
    releases = [release for release in tables.releases() if satisfies(release, wanted)]
    for release in releases:
        for asked in (f"{release}+{patient.variant}", release):
            choice = builds.for_machine(asking_for(patient, asked))
            if choice and not choice.driver:
                return choice
    return None


def newer_torch(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields the upgrade to the release that an error asks for."""
    least = distinct(values, "least")[0]
    choice = _nearest_in(patient, f">={least}") if patient.facts.torch.version else None
    if choice:
        yield install(patient, choice)
    else:
        yield together(patient, f"Upgrade to PyTorch {least} or later")


def torch_for_cuda(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields the same release of torch, built for the CUDA major that another package was built for."""
    wanted, package = distinct(values, "cuda"), distinct(values, "package")
    for build in builds.candidates(patient, "cuda") if wanted and package else []:
        is_same_release = build.torch == public(patient.facts.torch.version or "")
        is_wanted = is_same_release and str(major(build.cuda)) == wanted[0] and build != patient.likely_build
        if is_wanted and builds.suits(patient, build):
            fix = install(patient, builds.Choice(build))
            yield replace(fix, title=f"Switch to {name_of(build)}, the CUDA that {package[0]} was built for")
            return
