"""Advice for Python packages whose releases do not go together."""

from collections.abc import Iterator

from envdoctor.base.text import listing
from envdoctor.base.versions import numbers
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.packages import replacement
from envdoctor.fixes.packages.pasted import is_well_known, replacements, with_version
from envdoctor.fixes.values import Values, distinct
from envdoctor.knowledge import providers
from envdoctor.knowledge.package_builds import pins_torch
from envdoctor.machine import Patient, releases
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.findings import Fix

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
    return provider.requirement if provider and not provider.is_on_pypi else name


def _install(requirement: str, name: str, commands: Commands) -> None:
    """Adds an install. What is compiled against torch must see the installed one."""
    provider = providers.of_package(name)
    options = ["--no-build-isolation"] if provider and provider.compiled == "yes" else []
    commands.pip("install", *options, requirement)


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
    wanted = f">={came},<{before}" if came else f"<{before}"
    if _source(name) == name:
        _install(name + wanted, name, commands)
    else:
        commands.note(f"It is not on PyPI: check out a tag {wanted} in its repository, and install it from there.")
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


def one_release(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields the reinstall of a package whose files are of two releases."""
    name, commands = distinct(values, "name")[0], Commands(patient)
    if is_well_known(name, patient) and _source(name) == name:
        commands.pip("uninstall", name)
        _install(with_version(name, patient), name, commands)
    commands.note("In a notebook, it may be enough to restart the kernel: an install does not replace what is loaded.")
    commands.note("If the uninstall leaves its folder, delete that. If the error stays, upgrade it.")
    yield commands.fix(f"Reinstall {name}, whose files are of two releases")


def real_package(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields the swap of a package that has a module's name on PyPI for the one that people mean by it."""
    provider, commands = providers.of_module(distinct(values, "module")[0]), Commands(patient)
    if not provider:
        return
    commands.pip("uninstall", *dict.fromkeys([provider.module, provider.name]))
    _install(provider.requirement, provider.name, commands)
    commands.note(f"If a file of yours is called {provider.module}.py, rename that instead.")
    yield commands.fix(f"Remove PyPI's {provider.module}, which is another package, and install the one that is meant")


def matching_versions(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields the fix for a package that lacks a name which other code expects of it."""
    provider = distinct(values, "module")[0]
    if not replacement.NAME.fullmatch(provider):
        return
    importer = _importer(provider, patient)
    names = [importer, provider] if importer else [provider]
    if importer is None and pins_torch(provider) and patient.entry(provider).instead:  # each release is for one torch
        yield from replacements(provider, patient)
        return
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
