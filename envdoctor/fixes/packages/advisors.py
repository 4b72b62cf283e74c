"""The advice that rule files give about packages other than torch."""

from collections.abc import Iterator

from envdoctor.base.text import listing
from envdoctor.base.versions import major, numbers, satisfies
from envdoctor.fixes import drivers
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.packages import bystanders, libraries, pasted, releases, replacement
from envdoctor.fixes.packages.releases import Target
from envdoctor.fixes.torch import advisors as torch
from envdoctor.fixes.torch import builds
from envdoctor.fixes.values import Values, distinct
from envdoctor.knowledge.tables import Build
from envdoctor.machine import Patient, stack
from envdoctor.model.facts import Package
from envdoctor.model.findings import Fix


def _name(values: Values) -> str | None:
    names = distinct(values, "package")
    return names[0] if names and replacement.NAME.fullmatch(names[0]) else None


def _all(values: Values, key: str) -> list[str]:
    """Returns the names in the lists that the cases have under a key."""
    return list(
        dict.fromkeys(name for case in values for name in case.get(key, []) if replacement.NAME.fullmatch(name))
    )


def fitting_package(patient: Patient, values: Values) -> Iterator[Fix]:
    name = _name(values)
    if name is None:
        return
    if patient.pasted:
        yield from pasted.replacements(name, patient)
        return
    package, target = patient.package(name), Target.present(patient)
    if package and "{cuda}" in (patient.entry(name).with_cuda or "") and target.cuda:
        yield libraries.with_cuda(name, major(target.cuda) or libraries.USUAL_CUDA, patient)
        return
    compiled = not distinct(values, "wanted") and name not in patient.facts.options.packages
    for fix in replacement.fixes(name, target, patient, compiled or bool(package and package.native)):
        # Where the driver is too old and no build would run on it, a newer driver is the fix.
        if fix.operations or not distinct(values, "ceiling"):
            yield fix


def unused_package(patient: Patient, values: Values) -> Iterator[Fix]:
    name = _name(values)
    package = patient.package(name or "")
    if name and not patient.pasted and not (package and (package.wanted_by or stack.is_in_question(package, patient))):
        commands = Commands(patient)
        commands.pip("uninstall", name)
        yield commands.fix("Remove it, if you do not use it")


def torch_for_package(patient: Patient, values: Values) -> Iterator[Fix]:
    """Changes torch instead, for a package that accepts a range of releases. One that pins has its own advice."""
    wanted = distinct(values, "wanted")[0]
    choice = None if wanted.startswith("==") else builds.for_machine(patient)
    if choice and satisfies(choice.build.torch, wanted):
        yield torch.install(patient, choice)


def package_libraries(patient: Patient, values: Values) -> Iterator[Fix]:
    name, absent = _name(values), _all(values, "libraries")
    if not absent and not distinct(values, "folder"):
        absent = distinct(values, "library")
    if name and absent:
        yield from libraries.fixes(name, absent, patient)
    elif folders := distinct(values, "folder"):
        commands = Commands(patient)
        libraries.on_the_path(commands, folders)
        yield commands.fix("Put those libraries on the loader's path")


def one_of_them(patient: Patient, values: Values) -> Iterator[Fix]:
    """Removes every owner of the files, since removing one takes the others' files too, and installs one again."""
    name = _name(values)
    others = _all(values, "others") or distinct(values, "other")
    if name is None or not others:
        return
    entry, target, package = patient.entry(name), Target.present(patient), patient.package(name)
    version, commands = replacement.version_of(name, patient), Commands(patient)
    cuda = package.native.cuda if package and package.native else None
    release = releases.fitting(entry, target, patient) if not cuda or major(cuda) != major(target.cuda) else None
    commands.pip("uninstall", *others, name)
    if release:
        commands.pip("install", f"{release.name}=={release.version}")
    elif arguments := releases.published(entry, target, version, patient):
        commands.pip("install", "--no-deps", *arguments)
    elif entry.source_build and not entry.table_from:
        replacement.compile_it(commands, name, entry.source_build)
    else:
        commands.pip("install", "--no-deps", f"{name}=={version}" if version else name)
    if commands.tools.project:
        commands.note(f"Take {others[0]} out of the project too, so that the next install brings only {name}.")
    if patient.pasted and not target.cuda:
        commands.note("Its CUDA major must be that of PyTorch, or of the libraries that you have.")
    if needing := sorted(
        {need.package for other in others for need in getattr(patient.package(other), "wanted_by", [])}
    ):
        commands.note(f"Installing or upgrading {listing(needing)} will bring {others[0]} back.")
    yield commands.fix(f"Remove both, and install only {release.name if release else name}")


def gpu_edition(patient: Patient, values: Values) -> Iterator[Fix]:
    """Installs the part or edition of a package that has its GPU code."""
    name, target = _name(values), Target.present(patient)
    if name is None:
        return
    entry, package, commands = patient.entry(name), patient.package(name), Commands(patient)
    if entry.with_cuda:
        own = package and package.native and package.native.cuda
        yield libraries.with_cuda(name, major(own or target.cuda) or libraries.USUAL_CUDA, patient)
    elif entry.gpu_edition:
        release = releases.fitting(patient.entry(entry.gpu_edition), target, patient)
        commands.pip("uninstall", name)
        commands.pip("install", f"{release.name}=={release.version}" if release else entry.gpu_edition)
        yield commands.fix(f"Install {entry.gpu_edition} in its place")
    elif version := replacement.version_of(entry.same_version_as or "", patient):
        commands.pip("install", *(releases.published(entry, target, version, patient) or [f"{name}=={version}"]))
        yield commands.fix(f"Install {name} {version}")


def driver_for_package(patient: Patient, values: Values) -> Iterator[Fix]:
    for cuda in distinct(values, "cuda")[:1]:
        commands = Commands(patient)
        if least := builds.driver_for(patient, f"{cuda}.0", patient.capabilities):
            yield commands.fix(f"Keep {_name(values)}, and install {drivers.install(commands, least)}")


def following(package: Package, build: Build, patient: Patient) -> Fix | None:
    """Returns the best fix for a package, once this build of torch is installed."""
    entry, target = patient.entry(package.name), Target.of(build)
    if entry.with_cuda and "{cuda}" in entry.with_cuda and target.cuda:
        return libraries.with_cuda(package.name, major(target.cuda) or libraries.USUAL_CUDA, patient)
    return next(replacement.fixes(package.name, target, patient), None)


def build_for_driver(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields another build for a driver that is too old. If its version is unknown, only an older CUDA can help."""
    choice = torch.build_for(patient, values)
    is_older = choice and numbers(choice.build.cuda)[:1] < numbers(patient.facts.torch.cuda)[:1]
    if patient.ceiling or patient.facts.driver.version or is_older:
        yield from another_build(patient, values)


def another_build(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields the fixes for a torch that does not suit the machine, with last any that another package cannot follow."""
    fixes = list(torch.another_build(patient, values))
    build = builds.installed_by(fixes[0], patient) if fixes else None
    stranded = bystanders.stranded_by(build, patient) if build and not patient.facts.options.torch else []
    stuck = []
    for package in stranded:
        fix = build and following(package, build, patient)
        if not (fix and fix.operations):
            stuck.append(package.name)
    if not stuck:
        yield from fixes
        return
    yield from fixes[1:]
    if other_release := replacement.with_its_own_torch(stuck[0], patient):
        yield other_release
    yield fixes[0]
