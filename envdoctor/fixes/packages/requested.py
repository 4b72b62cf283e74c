"""Installs what a pasted error itself asks for."""

from collections.abc import Iterator

from envdoctor.fixes.commands import Commands
from envdoctor.fixes.packages.pasted import pins_torch
from envdoctor.fixes.packages.releases import Target
from envdoctor.fixes.values import Values, distinct
from envdoctor.knowledge import providers
from envdoctor.machine import Patient
from envdoctor.model.findings import Fix


def installs_plainly(name: str, patient: Patient) -> bool:
    """Says whether any release of a package can be taken from PyPI, whichever torch is installed."""
    if name in patient.known:
        entry = patient.entry(name)
        is_compiled_here = entry.source_build and not entry.table_from
        return not (entry.own_installer or entry.published or entry.with_cuda or is_compiled_here or pins_torch(name))
    provider = providers.of_package(name)
    return provider is not None and provider.is_on_pypi and provider.compiled == "no"


def asked_release(patient: Patient, values: Values) -> Iterator[Fix]:
    commands, paste = Commands(patient), patient.facts.paste
    assert paste
    name = (distinct(values, "package") or distinct(values, "name"))[0]
    wanted = name + (paste.asked_extras or "") + (paste.asked_range or "")
    # With extras alone, the package is there and only lacks an optional part.
    is_an_upgrade = paste.asked_range or (paste.asked_upgrade and installs_plainly(name, patient))
    arguments = ["--upgrade", wanted] if is_an_upgrade else [wanted]
    if name == "numpy" and patient.release and patient.release.numpy2 == "no":
        arguments.append("numpy<2")
        commands.note("This PyTorch does not work with NumPy 2.")
    torch = Target.present(patient).torch
    if torch and is_an_upgrade and patient.entry(name).libraries:
        arguments.append(f"torch=={torch}")
        commands.note("Naming torch keeps the PyTorch that you have.")
    commands.pip("install", *arguments)
    commands.note("In a notebook, restart the kernel afterwards.")
    yield commands.fix("Install what it asks for")
