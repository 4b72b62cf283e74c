"""The commands that make one machine like another."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.base import resources
from envdoctor.base.versions import numbers, public
from envdoctor.fixes import drivers
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.torch import advisors, builds
from envdoctor.knowledge import tables
from envdoctor.machine import Patient
from envdoctor.machine.architectures import covers
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.comparison import Difference
from envdoctor.model.facts import Facts
from envdoctor.model.findings import Fix

ABSENT = "(none)"
MOST_FIXES = 3
# These name one machine's own folders or GPUs, so their values mean nothing on another.
LOCAL = re.compile(r"PATH|PRELOAD|HOME|PREFIX|VISIBLE_DEVICES|^(CC|CXX|NVCC_CCBIN)$")


def _builds_like(better: Patient, worse: Patient) -> list[tables.Build]:
    """Returns the builds that the worse machine can install, and that the better one's may be."""
    release = tables.builds_of(public(better.facts.torch.version or ""))
    installable = [build for build in release if builds.installable(worse, build)]
    if better.variant:
        return [build for build in installable if build.variant == better.variant]
    presumed = better.facts.paste and better.facts.paste.presumed_cuda
    for_that_cuda = [build for build in installable if build.cuda == presumed]
    return for_that_cuda or [build for build in installable if build.pypi_default == "yes"]


def _same_build(worse: Patient, better: Patient) -> Fix | None:
    """Returns the fix that installs the other machine's build, if it exists for this one and would work there."""
    for build in _builds_like(better, worse):
        if build.backend == "cuda":
            if not covers(build, worse.capabilities) or worse.driver_runs(build.cuda) is False:
                continue
        elif worse.has_nvidia:
            return None
        if build == worse.build:
            return None
        fix = advisors.install(worse, builds.Choice(build))
        return replace(fix, title=f"Install the same build, {advisors.name_of(build)}")
    return None


def _same_variable(name: str, theirs: str, worse: Patient) -> Fix | None:
    commands = Commands(worse)
    if name not in resources.variables():
        return None
    if theirs == ABSENT:
        commands.unset(name)
        return commands.fix(f"Unset {name}")
    if LOCAL.search(name):
        return None
    commands.export(name, theirs)
    return commands.fix(f"Set {name}")


def _same_package(name: str, theirs: str, worse: Patient, better: Patient) -> Fix | None:
    if not re.fullmatch(r"[a-z][a-z0-9-]*", name) or not re.fullmatch(r"\d[\w.]*(\+[\w.]+)?", theirs):
        return None
    # What is compiled against torch goes with the build, and cannot be matched by itself.
    if name != "numpy" and worse.facts.torch.version != better.facts.torch.version:
        return None
    if name in COMPANIONS:
        return next(advisors.matching_companions(worse, [{"companion": name}]), None)
    commands = Commands(worse)
    commands.pip("install", f"{name}=={public(theirs)}")
    return commands.fix(f"Install {name} {theirs}")


def _same_driver(theirs: str, worse: Patient, better: Patient) -> Fix | None:
    if numbers(theirs) <= numbers(worse.facts.driver.version) or worse.windows_driver != better.windows_driver:
        return None
    branch, last = numbers(theirs)[0], drivers.last_branch(worse)
    if last and branch > last:
        return None
    commands = Commands(worse)
    return commands.fix(f"Install {drivers.install(commands, str(branch))}")


def _fix(fact: str, theirs: object, worse: Patient, better: Patient) -> Fix | None:
    """Returns the fix that gives the worse machine the better one's value of a fact, if there is one."""
    section, _, rest = fact.partition(".")
    if fact in ("torch.installed", "torch.backend", "torch.version", "torch.cuda", "torch.sass"):
        return _same_build(worse, better)
    if section == "environment":
        return _same_variable(rest, str(theirs), worse)
    if section == "packages":
        return _same_package(rest.removesuffix(".version"), str(theirs), worse, better)
    if fact == "driver.version":
        return _same_driver(str(theirs), worse, better)
    if fact == "gpus.persistence" and theirs is True:
        commands = Commands(worse)
        commands.run("sudo", "nvidia-smi", "-pm", "1")
        return commands.fix("Turn persistence mode on")
    return None


def fixes(worse: Facts, better: Facts, differences: Sequence[Difference], ours: int, theirs: int) -> list[Fix]:
    """Returns fixes in the order of the differences. Where some explain a finding, the others are left alone."""
    patients = Patient(worse), Patient(better)
    known = []
    for difference in differences:
        own, other = difference.values[ours], difference.values[theirs]
        if None not in (own, other) and own != other:
            known.append(difference)
    explaining = [difference for difference in known if difference.explains]
    for group in (explaining, known):
        found: list[Fix] = []
        for difference in group:
            fix = _fix(difference.fact, difference.values[theirs], *patients)
            if fix and fix not in found:
                found.append(fix)
        if found:
            return found[:MOST_FIXES]
    return []
