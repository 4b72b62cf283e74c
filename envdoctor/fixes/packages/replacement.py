"""Puts a build of a package that fits in place of one that does not."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from envdoctor.base.versions import major, public
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.packages import releases
from envdoctor.fixes.packages.releases import Target
from envdoctor.fixes.torch import builds, replacement
from envdoctor.fixes.torch.advisors import name_of
from envdoctor.knowledge.package_builds import Release
from envdoctor.knowledge.packages import Entry, SourceBuild
from envdoctor.knowledge.tables import Build
from envdoctor.machine import Patient
from envdoctor.machine.architectures import covers
from envdoctor.model.findings import Fix

# A name and a version come from a ticket or a paste, and must not pass for anything else.
NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
VERSION = re.compile(r"\d[\w.]*")
SOURCE = re.compile(r"(git\+\w+|file|https)://[^\s<]+(?<!\.whl)")
AFRESH = ("--force-reinstall", "--no-deps")


def version_of(name: str, patient: Patient) -> str | None:
    """Returns the installed release, without the tag of its build."""
    package = patient.package(name)
    return public(package.version) if package and VERSION.fullmatch(public(package.version)) else None


def _built_for(target: Target) -> str:
    parts = [target.torch and f"PyTorch {target.torch}", target.cuda and f"CUDA {major(target.cuda)}"]
    return " and ".join(filter(None, parts)) or "this machine"


def from_pypi(name: str, release: Release, target: Target, patient: Patient) -> Fix:
    commands, wanted = Commands(patient), f"{release.name}=={release.version}"
    if release.name != name and patient.package(name):
        commands.pip("uninstall", name)
    if (release.name, release.version) == (name, version_of(name, patient)):
        commands.pip("install", *AFRESH, wanted)
    else:
        commands.pip("install", wanted)
    fits = target if releases.torch_range(release, patient.entry(name)) else target._replace(torch=None)
    return commands.fix(f"Install {release.name} {release.version}, which is for {_built_for(fits)}")


def _is_what_is_there(name: str, release: Release, patient: Patient) -> bool:
    """Whether PyPI's wheel of a release is the very one that fails."""
    package = patient.package(name)
    if package is None or (release.name, release.version) != (name, package.version):
        return False
    return not package.native or package.native.cuda is None or package.native.cuda in release.cuda.split()


def _published(name: str, entry: Entry, target: Target, patient: Patient) -> Fix | None:
    version = version_of(name, patient)
    if entry.table_from:
        release = next(iter(releases.for_torch(entry, target, patient)), None)
        if release is None:
            return None
        version = release.version
    arguments = releases.published(entry, target, version, patient)
    if arguments is None:
        return None
    commands = Commands(patient)
    if not patient.package(name) and not patient.pasted:
        commands.note("If it then lacks a package that it needs, install that too.")
    commands.pip("install", *AFRESH, *arguments)
    fits = target if any(build.torch for build in entry.published) else target._replace(torch=None)
    return commands.fix(f"Install the {name} that is published for {_built_for(fits)}")


def _pinned_build(release: Release, patient: Patient) -> Build | None:
    """Returns the build of the torch that a release pins, with the release's own CUDA, if it runs here."""
    if not re.fullmatch(r"==[\d.]+", release.torch):
        return None
    facts = replace(patient.facts, options=replace(patient.facts.options, torch=release.torch[2:]))
    for build in builds.candidates(Patient(facts, patient.known), "cuda"):
        runs = covers(build, patient.capabilities) and patient.driver_runs(build.cuda) is not False
        if runs and not build.conda and major(release.cuda) in (None, major(build.cuda)):
            return build
    return None


def _without(name: str, patient: Patient) -> Patient:
    """Returns the machine without a package, and without the parts that would be replaced along with it."""
    facts, leaving = patient.facts, [name, *patient.entry(name).comes_with]
    torch = replace(facts.torch, wanted_by=[need for need in facts.torch.wanted_by if need.package not in leaving])
    packages = [package for package in facts.packages if package.name not in leaving]
    return Patient(replace(facts, torch=torch, packages=packages), patient.known)


def _installed_release(name: str, patient: Patient) -> Release | None:
    """Describes what is installed from its own files, since the table may not have it."""
    package, version = patient.package(name), version_of(name, patient)
    if not package or not version or not package.requires_torch:
        return None
    cuda = (package.native and package.native.cuda) or ""
    return Release(name, version, package.requires_torch, cuda, "", "", "", "", "")


def with_its_own_torch(name: str, patient: Patient) -> Fix | None:
    """Returns the fix for a package that pins torch: this release or else the newest, with the torch that it pins."""
    if patient.has_vendor_torch:
        return None
    present = version_of(name, patient)
    candidates = releases.installable(patient.entry(name), patient)
    candidates.sort(key=lambda other: other.version != present)
    for release in filter(None, [_installed_release(name, patient), *candidates]):
        build = _pinned_build(release, patient)
        if build is None:
            continue
        if build == patient.build and release.version == present:
            return None
        commands = Commands(patient if release.version == present else _without(name, patient))
        if build != patient.build:
            replacement.install_build(commands, build)
        if release.version == present:
            return commands.fix(f"Go back to {name_of(build)}, which {name} {present} is built for", build)
        commands.pip("install", f"{release.name}=={release.version}")
        title = f"Install {name} {release.version} with its own PyTorch, {build.torch}+{build.variant}"
        return commands.fix(title, build)
    return None


def _source_of(name: str, patient: Patient) -> str:
    """Returns the requirement to compile. On an index, the name of a package from elsewhere may be a stranger's."""
    package, version = patient.package(name), version_of(name, patient)
    if package and package.origin and SOURCE.fullmatch(package.origin):
        return f"{name} @ {package.origin}"
    # A known package's newest release knows the newest torch.
    return f"{name}=={version}" if version and name not in patient.known else name


def compile_it(commands: Commands, name: str, recipe: SourceBuild) -> None:
    patient = commands.patient
    for variable, value in recipe.set.items():
        commands.export(variable, value)
    if not recipe.isolated and (capabilities := sorted({gpu.capability or "" for gpu in patient.examined} - {""})):
        commands.export("TORCH_CUDA_ARCH_LIST", ";".join(capabilities))
    wanted = recipe.requirement or _source_of(name, patient)
    isolation = [] if recipe.isolated else ["--no-build-isolation"]
    commands.pip("install", *AFRESH, "--no-cache-dir", *isolation, "--no-binary", name, wanted)
    commands.note(recipe.note)
    commands.note("This needs a CUDA toolkit: `envdoctor check --building` says whether yours will do.")
    if name not in patient.known and " @ " not in wanted:
        commands.note("If it did not come from an index, rebuild it from its own source instead.")


def from_source(name: str, recipe: SourceBuild, patient: Patient) -> Fix:
    commands = Commands(patient)
    compile_it(commands, name, recipe)
    return commands.fix(f"Rebuild {name} from source, for this {'GPU' if recipe.isolated else 'PyTorch and GPU'}")


def _without_a_table(name: str, entry: Entry, target: Target, patient: Patient) -> Iterator[Fix]:
    """Leaves the choice to the installer, for a package without compiled code, or one that is not there yet."""
    commands = Commands(patient)
    wanted = name
    if entry.with_cuda and target.cuda:
        wanted = entry.with_cuda.replace("{cuda}", str(major(target.cuda)))
    is_declared = any(need.package == name for need in patient.facts.torch.wanted_by)
    if entry.torch_extra:  # only with this does the installer see which torch it needs
        wanted += f"[{entry.torch_extra}]"
    elif version := version_of(name, patient):
        wanted += f"!={version}"
    commands.pip("install", wanted, *([f"torch=={target.torch}"] if target.torch else []))
    if name not in patient.known and not patient.package(name) and not is_declared:
        commands.note("Make sure that this is its name on PyPI.")
    yield commands.fix(f"Install a release of {name} that accepts this PyTorch" if target.torch else f"Install {name}")


def _none_exists(name: str, entry: Entry, target: Target, patient: Patient) -> Fix:
    commands = Commands(patient)
    if target.torch:
        commands.note("Use it in an environment of its own, with a PyTorch that it supports.")
    commands.note(entry.elsewhere)
    return commands.fix(f"No release of {name} that envdoctor knows is for {_built_for(target)} on this Python")


def _prebuilt(name: str, entry: Entry, target: Target, patient: Patient) -> Iterator[Fix]:
    release = releases.fitting(entry, target, patient)
    if release and not _is_what_is_there(name, release, patient):
        yield from_pypi(name, release, target, patient)
    elif fix := _published(name, entry, target, patient):
        yield fix
    if target == Target.present(patient) and target.torch and (fix := with_its_own_torch(name, patient)):
        yield fix


def fixes(name: str, target: Target, patient: Patient, compiled: bool = True) -> Iterator[Fix]:
    """Yields the ways to get a `name` that fits, best first. Compiling is the last resort."""
    if not NAME.fullmatch(name):
        return
    entry = patient.entry(name)
    prebuilt = list(_prebuilt(name, entry, target, patient))
    yield from prebuilt
    is_plain = not entry.libraries and not entry.table_from and not (compiled and name not in patient.known)
    if is_plain or (entry.with_cuda and not patient.package(name)):
        yield from _without_a_table(name, entry, target, patient)
        return
    recipe = entry.source_build if name in patient.known else SourceBuild()
    if not prebuilt and (recipe is None or entry.table_from):
        yield _none_exists(name, entry, target, patient)
    if recipe is not None:
        fix = from_source(name, recipe, patient)
        elsewhere = entry.elsewhere if not prebuilt and not entry.table_from else None
        yield replace(fix, note=f"{fix.note} {elsewhere}") if elsewhere else fix
