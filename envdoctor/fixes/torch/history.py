"""Brings code and PyTorch together, where the code uses a name of another release."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from envdoctor.base.versions import numbers, satisfies
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.packages.replacement import NAME
from envdoctor.fixes.torch import advisors, builds
from envdoctor.fixes.values import Values
from envdoctor.knowledge import tables
from envdoctor.machine import Patient, releases
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.facts import Requirement
from envdoctor.model.findings import Fix

# After this many series, a package that is still kept up has a release that does without the name.
LONG_AGO = 10
Case = Mapping[str, Any]


def _range(case: Case) -> str:
    """Returns the range of the owner's releases that have the name."""
    return ",".join(filter(None, [case["came"] and f">={case['came']}", case["went"] and f"<{case['went']}"]))


def _another_torch(case: Case, having: list[str], patient: Patient) -> Fix | None:
    """Returns the nearest build of a release that has the name, with its companions."""
    wanted = f">={having[0]}" + (f",<={having[-1]}" if case["went"] else "")
    torch = replace(patient.facts.torch, wanted_by=[Requirement("the code", "", wanted)])
    needing = Patient(replace(patient.facts, torch=torch), patient.known)
    choice = None if patient.has_vendor_torch else builds.for_machine(needing)
    if choice and satisfies(choice.build.torch, wanted):
        return advisors.install(advisors.asking_for(patient, choice.build.torch), choice)
    return None


def _by_range(case: Case, patient: Patient) -> Fix:
    """Leaves the choice to the installer, where the tables have no build for this machine."""
    owner, commands = case["owner"], Commands(patient)
    commands.spare_the_vendors_build()
    others = [] if owner == "triton" else [name for name in ("torch", *builds.companions(patient)) if name != owner]
    name = "triton-windows" if owner == "triton" and patient.windows else owner
    commands.pip("install", "--upgrade", f"{name}{_range(case)}", *others)
    if case["went"] and patient.platform:
        commands.note("If it has no wheel for this Python, make an environment with an older one.")
    return commands.fix(f"Install a release of {owner} that has {case['missing']}")


def _newer_caller(case: Case, patient: Patient) -> Fix | None:
    caller = case["caller"]
    if not caller or not NAME.fullmatch(caller) or caller in ("torch", *COMPANIONS):
        return None
    commands = Commands(patient)
    commands.pip("install", "--upgrade", caller)
    return commands.fix(f"Upgrade {caller}, whose later releases may do without {case['missing']}")


def _its_own_partner(case: Case, patient: Patient) -> Fix | None:
    """Returns the fix where the installed torch goes with a release that has the name, and that one is not there."""
    owner = case["owner"]
    paired = releases.paired(owner, patient.release) if patient.release and owner != "torch" else None
    if not paired or not satisfies(paired, _range(case)):
        return None
    if owner == "triton":
        series = ".".join(map(str, numbers(paired)[:2]))
        commands = Commands(patient)
        commands.pip("install", f"triton{'-windows' if patient.windows else ''}=={series}.*")
        return commands.fix("Install the Triton that goes with this PyTorch")
    return next(advisors.matching_companions(patient, [{"companion": owner}]), None)


def _was_long_ago(having: list[str]) -> bool:
    later = {numbers(version)[:2] for version in tables.releases() if numbers(version) > numbers(having[-1])}
    return len(later) >= LONG_AGO


def release_with_the_name(patient: Patient, values: Values) -> Iterator[Fix]:
    case = next(case for case in values if "missing" in case)
    if partner := _its_own_partner(case, patient):
        yield partner
        return
    if case["renamed"]:
        where = f" in {case['caller']}" if case["caller"] else ""
        yield Fix(f"In the line that fails{where}, write {case['renamed']}, which is its name now", [])
    if case["owner"] == "triton" and case["caller"] == "torch":
        yield _by_range(case, patient)
        return

    having = releases.torch_releases(case["owner"], case["came"], case["went"])
    other_torch = _another_torch(case, having, patient) if having else None
    is_removed = bool(case["went"])
    newer_caller = _newer_caller(case, patient) if is_removed else None
    # Going back is sure to bring the name back, but to a PyTorch that little else may still accept.
    caller_first = not other_torch or case["owner"] == "triton" or _was_long_ago(having)
    fixes = [other_torch or _by_range(case, patient), newer_caller]
    yield from filter(None, reversed(fixes) if caller_first else fixes)
