"""Installs what a pasted error itself asks for."""

from collections.abc import Iterator

from envdoctor.fixes.commands import Commands
from envdoctor.fixes.packages.releases import Target
from envdoctor.fixes.packages.replacement import NAME
from envdoctor.fixes.packages.versions import RESTART
from envdoctor.fixes.values import Values
from envdoctor.knowledge import providers
from envdoctor.machine import Patient
from envdoctor.model.findings import Fix


def asked_release(patient: Patient, _: Values) -> Iterator[Fix]:
    commands, paste = Commands(patient), patient.facts.paste
    assert paste and paste.asked_for
    name = paste.asked_for
    if not NAME.fullmatch(name):  # it may come from a ticket
        return
    wanted = name + (paste.asked_extras or "") + (paste.asked_range or "")
    # With extras alone, the package is there and only lacks an optional part.
    is_an_upgrade = paste.asked_range or (paste.asked_upgrade and providers.installs_plainly(name, patient.known))
    arguments = ["--upgrade", wanted] if is_an_upgrade else [wanted]
    if name == "numpy" and patient.release and not patient.release.takes_numpy2(patient.windows):
        arguments.append("numpy<2")
        commands.note("This PyTorch does not work with NumPy 2.")
    torch = Target.present(patient).torch
    if torch and is_an_upgrade and patient.entry(name).libraries:
        arguments.append(f"torch=={torch}")
        commands.note("Naming torch keeps the PyTorch that you have.")
    commands.pip("install", *arguments)
    commands.note(RESTART)
    yield commands.fix("Install what it asks for")
