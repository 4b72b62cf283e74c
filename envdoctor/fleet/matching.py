"""The commands that make one machine like another."""

import re
from collections.abc import Sequence

from envdoctor.base import resources
from envdoctor.base.versions import numbers, public
from envdoctor.fixes import advisors, drivers, shell
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.torch import builds
from envdoctor.knowledge import tables
from envdoctor.machine import Patient
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.comparison import Difference
from envdoctor.model.facts import Facts
from envdoctor.model.findings import Fix

ABSENT = "(none)"
MOST_FIXES = 3
# These name one machine's own folders or GPUs, so their values mean nothing on another.
LOCAL = re.compile(r"PATH|PRELOAD|HOME|PREFIX|VISIBLE_DEVICES|^(CC|CXX|NVCC_CCBIN)$")


def _same_build(worse: Patient, better: Patient) -> Fix | None:
    """The other machine's build, if it exists for this one and would work there."""
    torch, paste = better.facts.torch, better.facts.paste
    same = [
        each
        for each in tables.builds()
        if each.torch == public(torch.version or "") and builds.installable(worse, each)
    ]
    if better.variant:
        same = [each for each in same if each.variant == better.variant]
    else:
        presumed = paste and paste.presumed_cuda
        same = [each for each in same if each.cuda == presumed] or [each for each in same if each.pypi_default == "yes"]
    for build in same:
        gpus = builds.capabilities(worse)
        if build.backend != "cuda" and worse.has_nvidia:
            return None
        if build.backend != "cuda" or (builds.covers(build, gpus) and worse.driver_runs(build.cuda) is not False):
            title = f"Install the same build, {advisors.name_of(build)}"
            return None if build == worse.build else advisors.install(worse, builds.Choice(build), title=title)
    return None


def _fix(fact: str, theirs: object, worse: Patient, better: Patient) -> Fix | None:
    commands, (section, _, rest) = Commands(worse), fact.partition(".")
    name = rest.removesuffix(".version")
    if fact in ("torch.installed", "torch.backend", "torch.version", "torch.cuda", "torch.sass"):
        return _same_build(worse, better)
    if section == "environment" and name in resources.variables():
        if theirs == ABSENT:
            commands.lines.append(shell.unset(name, commands.shell))
        elif not LOCAL.search(name):
            commands.lines.append(shell.export(name, str(theirs), commands.shell))
        return commands.fix(f"{'Unset' if theirs == ABSENT else 'Set'} {name}") if commands.lines else None
    if (
        section == "packages"
        and re.fullmatch(r"[a-z][a-z0-9-]*", name)
        and re.fullmatch(r"\d[\w.]*(\+[\w.]+)?", str(theirs))
    ):
        # What is compiled against torch goes with the build, and cannot be matched by itself.
        if name == "numpy" or worse.facts.torch.version == better.facts.torch.version:
            if name in COMPANIONS:
                return next(advisors.matching_companions(worse, [{"companion": name}]), None)
            commands.pip("install", f"{name}=={public(str(theirs))}")
            return commands.fix(f"Install {name} {theirs}")
    elif fact == "driver.version" and numbers(str(theirs)) > numbers(worse.facts.driver.version):
        last = drivers.last_branch(worse)
        if worse.windows_driver == better.windows_driver and (last is None or numbers(str(theirs))[0] <= last):
            return commands.fix(f"Install {drivers.install(commands, '.'.join(map(str, numbers(str(theirs))[:1])))}")
    elif fact == "gpus.persistence" and theirs is True:
        commands.run("sudo", "nvidia-smi", "-pm", "1")
        return commands.fix("Turn persistence mode on")
    return None


def fixes(worse: Facts, better: Facts, differences: Sequence[Difference], ours: int, theirs: int) -> list[Fix]:
    """In the order of the differences. Where some explain a finding, no one is sent to change the others."""
    patients = Patient(worse), Patient(better)
    pair = [
        each
        for each in differences
        if each.values[theirs] is not None and each.values[ours] not in (None, each.values[theirs])
    ]
    for group in ([each for each in pair if each.explains], pair):
        found: list[Fix] = []
        for difference in group:
            fix = _fix(difference.fact, difference.values[theirs], *patients)
            found += [fix] if fix and fix not in found else []
        if found:
            return found[:MOST_FIXES]
    return []
