"""Which releases of torch, its companions and Triton go together, and which of them a paste may be from."""

from envdoctor.base.versions import numbers, public
from envdoctor.knowledge import tables
from envdoctor.machine.patient import Patient


def paired(name: str, release: tables.Release) -> str | None:
    """Returns the version of torch, a companion or Triton that goes with a release of torch."""
    if name == "triton":
        return release.triton.lstrip("=~") if tables.words(release.triton) else None
    return release.torch if name == "torch" else release.companion(name)


def installed(name: str, patient: Patient) -> str | None:
    package = patient.package(name)
    version = patient.facts.torch.version if name == "torch" else package and package.version
    return public(version) if version else None


def possible(name: str, patient: Patient) -> list[str]:
    """Returns the versions that a package may have, oldest first: the one stated, or any that this Python can have."""
    if version := installed(name, patient):
        return [version]
    python = numbers(patient.python_tag)
    found = []
    for release in tables.releases().values():
        for_this_python = not python or numbers(release.python_min) <= python <= numbers(release.python_max)
        if for_this_python and (version := paired(name, release)):
            found.append(version)
    return found


def torch_releases(name: str, came: str, went: str) -> list[str]:
    """Returns the releases of torch that go with the series of a package from `came` and before `went`."""
    found = []
    for release in tables.releases().values():
        series = numbers(paired(name, release))[:2]
        if series and series >= numbers(came) and not (went and series >= numbers(went)):
            found.append(release.torch)
    return found
