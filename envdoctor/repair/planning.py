"""One plan for all findings, in order, with no step that undoes another."""

import re

from msgspec.structs import asdict, replace

from envdoctor.base.errors import InputError
from envdoctor.base.text import listing
from envdoctor.base.versions import local, numbers
from envdoctor.diagnosis.precedence import is_settled_by_a_build
from envdoctor.fixes import installers, operations, projects
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.packages import bystanders
from envdoctor.fixes.packages.advisors import following
from envdoctor.fixes.torch import advisors, builds, ranges
from envdoctor.knowledge import tables
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.knowledge.tables import Build
from envdoctor.machine import Patient, stack
from envdoctor.machine.hardware import label
from envdoctor.model.findings import Fix
from envdoctor.model.plan import Plan, PlannedReport, Step
from envdoctor.model.report import Report

TORCH_AND_ITS_LIBRARIES = re.compile(r"(py|lib)?torch(-[cg]pu)?|nvidia-[a-z0-9-]+")


def _why_not(patient: Patient, asked: str) -> str:
    named = [
        build for build in tables.builds() if builds.is_asked_for(build, asked) and build.published != "unconfirmed"
    ]
    if not named:
        kind, newest = "build" if local(asked) else "release", tables.newest_release().torch
        return f"envdoctor knows no such {kind}; the newest that it knows is {newest}"
    if not any(builds.installable(patient, build) for build in named):
        release = named[-1].release
        return (
            f"it has no wheel for this platform and Python {patient.python_tag}; "
            f"that release is for Python {release.python_min} to {release.python_max}"
        )
    return f"no such build runs on {label(patient.examined[0]) if patient.examined else 'this machine'}"


def _for_macos(patient: Patient, asked: str) -> list[Step]:
    """Returns the step for macOS, which has one build of each release, so that there is nothing to choose."""
    if local(asked):
        raise InputError(f"--torch {asked}: macOS has no variants; give the release alone")
    if numbers(patient.facts.torch.version)[: len(numbers(asked))] == numbers(asked):
        return []
    commands = Commands(patient)
    commands.spare_the_vendors_build()
    version = asked if len(numbers(asked)) == 3 else f"{asked}.*"
    commands.pip("install", f"torch=={version}", *builds.companions(patient))
    repairs = ["torch-missing"] if patient.facts.torch.installed is False else []
    return [Step(repairs, commands.fix(f"Install PyTorch {asked}"), False)]


def _asked_for(patient: Patient, asked: str) -> list[Step]:
    if patient.facts.machine.os == "macos":
        return _for_macos(patient, asked)
    choice = builds.for_machine(patient)
    if choice is None:
        raise InputError(f"--torch {asked}: {_why_not(patient, asked)}")
    have = patient.build
    if have and builds.is_asked_for(have, asked) and builds.suits(patient, have):
        return []
    return [Step([], advisors.install(patient, choice), False)]


def _merged(steps: list[Step], book: Rulebook) -> list[Step]:
    """Joins equal steps. Only one build is installed, and it brings its own companions, libraries and NumPy."""
    lead = next((step for step in steps if step.fix.install), None)
    kept: list[Step] = []
    for step in steps:
        settled = any(is_settled_by_a_build(book.rules[name], step.fix) for name in step.findings)
        same = lead if lead and settled else next((other for other in kept if other.fix == step.fix), step)
        if same is step:
            kept.append(step)
        else:
            same.findings.extend(step.findings)
    return kept


def _held_by_the_project(fix: Fix, patient: Patient) -> str | None:
    project = installers.Tools.of(patient).project
    if project is None:
        return None
    if not project.file:
        return f"no {project.tool} project was found for this environment"
    for operation in fix.operations:
        if operations.is_a_choice(operation, patient) and projects.in_the_way(project, operation):
            return "the project's file still names the other index"
    return None


def _is_ours_to_change(name: str, patient: Patient) -> bool:
    """Whether a name is known. Any other may be a private package's, and on a public index a stranger's."""
    if TORCH_AND_ITS_LIBRARIES.fullmatch(name):
        return True
    for entry in patient.known.values():
        parts = [part.replace("{cuda}", r"\d+") for part in entry.comes_with]
        if not entry.from_site and (name in entry.names or any(re.fullmatch(part, name) for part in parts)):
            return True
    return False


def _breaks_a_requirement(fix: Fix, build: Build, patient: Patient) -> bool:
    replaced = {name for operation in fix.operations for name in operations.names(operation)}
    return any(need.package not in replaced for need in ranges.broken_by(build, ranges.met_now(patient)))


def _held(step: Step, build: Build | None, patient: Patient, book: Rulebook) -> str | None:
    """Returns why these package commands must be left to the user, if they must."""
    names = [name for operation in step.fix.operations for name in operations.names(operation)]
    if any(map(book.is_from_site, step.findings)):
        return "it comes from a site's rule file"
    if patient.facts.python.externally_managed:
        return "this Python belongs to the system"
    if others := [name for name in names if not _is_ours_to_change(name, patient)]:
        return f"only you know where {others[0]} came from"
    if any("--no-binary" in operation.arguments for operation in step.fix.operations):
        return "compiling takes long, and needs a CUDA toolkit"
    if not step.fix.install and (deprived := bystanders.deprived_by(step.fix, patient)):
        return f"it would break {listing(deprived)}"
    if all(operation.verb == "uninstall" for operation in step.fix.operations):
        return "it only removes"
    if build and not patient.facts.options.torch and _breaks_a_requirement(step.fix, build, patient):
        return f"it would break that requirement. To go ahead anyway, add --torch {build.torch}"
    return _held_by_the_project(step.fix, patient)


def _judged(step: Step, patient: Patient, book: Rulebook) -> Step:
    if not step.fix.operations or step.held:
        return step
    build = builds.installed_by(step.fix, patient)
    held = _held(step, build, patient, book)
    needs_driver = bool(build and build.backend == "cuda" and patient.driver_runs(build.cuda) is False)
    return replace(step, automatic=not held, held=held, needs_driver=needs_driver)


def _followers(lead: Step, build: Build, report: Report, patient: Patient) -> list[Step]:
    """Returns a step for each package that must be replaced along with torch, which the `lead` step installs."""
    handled = {lead.package, *(name for operation in lead.fix.operations for name in operations.names(operation))}
    # Those that do not fit the present torch had their findings merged into the lead, which does not mend them.
    unfit = {finding.package: finding.id for finding in report.findings if finding.id == "extension-abi"}
    mended = {package.name for package in patient.facts.packages if bystanders.is_made_for(package, build, patient)}
    if not unfit.keys() & {lead.package, *mended}:
        lead.findings[:] = [name for name in lead.findings if name != "extension-abi"]
    stranded, followers = bystanders.stranded_by(build, patient), []
    for package in stack.gpu_packages(patient):
        if package.name in handled or not (package in stranded or package.name in unfit.keys() - mended):
            continue
        if fix := following(package, build, patient):
            findings = [unfit[package.name]] if package.name in unfit else []
            held = "it must come after the new PyTorch. Run --apply again then" if fix.operations else None
            followers.append(Step(findings, fix, automatic=False, held=held, package=package.name))
    return followers


def _turn(step: Step) -> int:
    """Orders steps: packages first, then the system, and last the variables, which a reboot would lose."""
    if step.fix.install:
        return 0
    if step.fix.operations:
        return 1
    return 3 if step.fix.kind == "variables" else 2


def _with_one_reboot(steps: list[Step]) -> list[Step]:
    earlier_reboots = [step for step in steps if step.fix.kind == "reboot"][:-1]
    result = []
    for step in steps:
        if step in earlier_reboots and len(step.fix.commands) > 1:
            step = replace(step, fix=replace(step.fix, commands=step.fix.commands[:-1], kind=None))
        result.append(step)
    return result


def plan(report: Report, book: Rulebook) -> PlannedReport:
    """Takes the best fix of each error and warning. It is a pure function, like the diagnosis."""
    patient = Patient(report.facts, book.packages)
    steps = []
    for finding in report.findings:
        if finding.severity != "info" and finding.fixes:
            steps.append(Step([finding.id], finding.fixes[0], automatic=False, package=finding.package))
    if asked := report.facts.options.torch:
        wanted = _asked_for(patient, asked)
        if not any(step.fix.install for step in steps):
            replaced = [step.findings for step in wanted]
            steps = wanted + [step for step in steps if step.findings not in replaced]
    steps = _merged(steps, book)
    lead = next((step for step in steps if step.fix.install and step.fix.operations), None)
    if lead and (build := builds.installed_by(lead.fix, patient)):
        steps += _followers(lead, build, report, patient)
    steps.sort(key=_turn)
    steps = _with_one_reboot([_judged(step, patient, book) for step in steps])
    return PlannedReport(**asdict(report), plan=Plan(installers.detect(patient), steps))
