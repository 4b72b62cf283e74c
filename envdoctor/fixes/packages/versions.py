"""Advice for Python packages whose releases do not go together."""

import re
from collections.abc import Iterator

from envdoctor.base.text import listing
from envdoctor.base.versions import numbers
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.packages import replacement
from envdoctor.fixes.packages.pasted import is_well_known, pins_torch, with_version
from envdoctor.fixes.values import Values, distinct
from envdoctor.knowledge import providers
from envdoctor.machine import Patient, releases
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.findings import Fix

FROM_PRIVATE_MODULE = re.compile(r"cannot import name '\w+' from '[\w.]*\._\w")
# Packages that are released together, and only work so.
PARTNERS = {"unsloth": "unsloth-zoo", "unsloth-zoo": "unsloth"}
RESTART = "In a notebook, restart the kernel afterwards."


def _importer(provider: str, patient: Patient) -> str | None:
    """Returns the installed package whose code asked for the name, unless the program's own did."""
    error = patient.facts.paste and patient.facts.paste.error
    if not error or error.in_program:
        return None
    importer = next((name for name in reversed(error.packages) if name not in (provider, "torch", *COMPANIONS)), None)
    # Another folder's name may be a stranger's on PyPI.
    return importer if importer and is_well_known(importer, patient) else None


def _source(name: str) -> str:
    """Returns what to give pip. Of a package that is not on PyPI, the name there is a stranger's."""
    provider = providers.of_package(name)
    return provider.requirement if provider and " @ " in provider.requirement else name


def _upgrade(names: list[str], patient: Patient) -> Commands:
    commands = Commands(patient)
    partners = [PARTNERS[name] for name in names if name in PARTNERS]
    commands.pip("install", "--upgrade", *map(_source, dict.fromkeys(names + partners)))
    if any(map(pins_torch, names)):
        commands.note("That also installs the PyTorch that it is built for.")
    return commands


def dated_release(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields the install of a release that has what the code uses, and then the upgrade of that code."""
    case = values[0]
    name, came, went = case["name"], case["came"], case["went"]
    # A later major release would break other code of the same age.
    before = went or str(numbers(came)[0] + 1)
    commands, importer = Commands(patient), _importer(name, patient)
    commands.pip("install", f"{name}>={came},<{before}" if came else f"{name}<{before}")
    installed = releases.installed(name, patient)
    if not went or (installed and numbers(installed) < numbers(came)):
        commands.note(RESTART)
        yield commands.fix(f"Upgrade {name}")
        return
    commands.note("If your project's requirements.txt names an earlier one, take that.")
    commands.note(
        f"The lasting fix is to upgrade {importer}." if importer else "The lasting fix is to update the code."
    )
    yield commands.fix(f"Install a release of {name} before {went}")
    if importer:
        yield _upgrade([importer], patient).fix(f"Upgrade {importer}, whose later releases may do without it")


def _lacks_its_own_part(provider: str, patient: Patient) -> bool:
    """Says whether a package fails to import a name from a private module of its own."""
    error = patient.facts.paste and patient.facts.paste.error
    if not error or error.in_program or not FROM_PRIVATE_MODULE.search(error.origin.text or ""):
        return False
    return error.packages[-1:] in ([], [provider])


def matching_versions(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields the fix for a package that lacks a name which other code expects of it."""
    provider, commands = distinct(values, "module")[0], Commands(patient)
    if not replacement.NAME.fullmatch(provider):
        return
    if _lacks_its_own_part(provider, patient):
        commands.pip("install", "--force-reinstall", "--no-deps", with_version(provider, patient))
        commands.note(
            "In a notebook, it may be enough to restart the kernel: an install does not replace what is loaded."
        )
        yield commands.fix(f"Reinstall {provider}, whose files are of two releases")
        return
    importer = _importer(provider, patient)
    names = [importer, provider] if importer else [provider]
    if importer is None and pins_torch(provider):  # an upgrade would take torch with it
        commands.pip("install", "--upgrade", "--no-deps", provider)
    else:
        commands = _upgrade(names, patient)
    commands.note(
        f"If {provider} is the newest already, the name was removed: downgrade it to the release that your "
        "project's requirements.txt names, or update the project."
    )
    yield commands.fix(f"Upgrade {listing(names)}" + (", so that they match" if importer else ""))


def _upgrades_cleanly(name: str, patient: Patient) -> bool:
    """Says whether a package is plain Python, or else brings the torch that it is built for."""
    return not patient.entry(name).libraries or (pins_torch(name) and not patient.entry(name).instead)


def traceback_packages(patient: Patient, _: Values) -> Iterator[Fix]:
    """Yields the upgrade of the two well-known packages in which a traceback ends."""
    error = patient.facts.paste and patient.facts.paste.error
    holders = [name for name in (error.packages if error else []) if name not in ("torch", *COMPANIONS, "numpy")]
    names = [name for name in holders[-2:] if is_well_known(name, patient) and _upgrades_cleanly(name, patient)]
    if not error or error.in_program or not names or names[-1] != holders[-1]:
        return
    commands = _upgrade(names, patient)
    commands.note(
        "If your project pins versions, install those instead, from its requirements.txt. "
        "If the error began with an upgrade, downgrade the package that was upgraded."
    )
    yield commands.fix(f"Upgrade {listing(names)}")
