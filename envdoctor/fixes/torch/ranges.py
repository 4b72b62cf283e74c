"""The releases of torch that the installed packages accept."""

from envdoctor.base.versions import numbers, satisfies
from envdoctor.knowledge.tables import Build
from envdoctor.machine import Patient
from envdoctor.model.facts import Requirement

SYSTEMS = {"linux": ("linux", "Linux"), "windows": ("win32", "Windows"), "macos": ("darwin", "Darwin")}


def _holds(marker: str, patient: Patient) -> bool:
    from packaging.markers import Marker

    machine, version = patient.facts.machine, patient.facts.python.version or "3"
    platform, system = SYSTEMS.get(machine.os or "", ("", ""))
    arch = "AMD64" if patient.windows and machine.arch == "x86_64" else machine.arch or ""
    environment = {
        "sys_platform": platform,
        "platform_system": system,
        "os_name": "nt" if patient.windows else "posix",
        "platform_machine": arch,
        "python_full_version": version,
        "python_version": ".".join(map(str, numbers(version)[:2])),
    }
    try:
        return Marker(marker).evaluate(environment)
    except (ValueError, KeyError):
        return False


def applies(requirement: Requirement, patient: Patient) -> bool:
    """Whether a requirement's marker holds on the examined machine."""
    return not requirement.marker or _holds(requirement.marker, patient)


def stated(patient: Patient) -> list[Requirement]:
    return [requirement for requirement in patient.facts.torch.wanted_by if applies(requirement, patient)]


def met_now(patient: Patient) -> list[Requirement]:
    """What a change must not break. A package that rejects the present torch has nothing to lose."""
    version = patient.facts.torch.version
    return [
        requirement
        for requirement in stated(patient)
        if not version or satisfies(version, requirement.range) is not False
    ]


def broken_by(build: Build, wanted: list[Requirement]) -> list[Requirement]:
    return [
        requirement for requirement in wanted if satisfies(f"{build.torch}+{build.variant}", requirement.range) is False
    ]


def in_words(wanted: list[Requirement]) -> str:
    return "; ".join(
        f"{requirement.package} {requirement.version} requires torch{requirement.range}" for requirement in wanted
    )
