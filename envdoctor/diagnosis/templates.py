"""Fills the placeholders of a rule's texts, and turns its remedies into fixes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from envdoctor.fixes import shell
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.installers import interpreter
from envdoctor.knowledge.conditions import allowed, lookup
from envdoctor.knowledge.rules import PLACEHOLDER, Remedy
from envdoctor.machine import Patient
from envdoctor.model.facts import Facts
from envdoctor.model.findings import Fix


def _value(name: str, values: Mapping[str, Any], facts: Facts) -> str | None:
    if name == "python.executable":
        return interpreter(facts)
    if name not in values and name.partition(".")[0] in Facts.__struct_fields__:
        found = lookup(facts, name)
        return ", ".join(dict.fromkeys(map(str, found))) if found else None
    return None if values.get(name) is None else str(values[name])


def fill(text: str, values: Mapping[str, Any], facts: Facts, quote: Callable[[str], str] = str) -> str:
    def replacement(name: str) -> str:
        value = _value(name, values, facts)
        return "unknown" if value is None else quote(value)

    return PLACEHOLDER.sub(lambda match: replacement(match[1]), text)


def _fills(remedy: Remedy, values: Mapping[str, Any], facts: Facts) -> bool:
    """Returns whether every placeholder has a value. A value from a ticket must not pass for an option."""
    for text in remedy.texts:
        for name in PLACEHOLDER.findall(text):
            value = _value(name, values, facts)
            if not value or value.startswith("-"):
                return False
    return True


def _add_commands(commands: Commands, remedy: Remedy, values: Mapping[str, Any], keep_sudo: bool) -> None:
    facts = commands.patient.facts
    for name in remedy.unset:
        commands.unset(fill(name, values, facts))
    for name, value in remedy.set.items():
        commands.export(fill(name, values, facts), fill(value, values, facts))
    for arguments in remedy.pip_operations:
        commands.pip(*(fill(word, values, facts) for word in arguments))
    if remedy.conda:
        commands.conda("install", *(fill(word, values, facts) for word in remedy.conda))
    for template in remedy.commands:
        line = fill(template, values, facts, lambda word: shell.quote(word, commands.shell))
        line = shell.runnable(line, commands.shell).removesuffix(" --python python")  # which says nothing
        commands.lines.append(line if keep_sudo else line.removeprefix("sudo "))


def fixes(remedy: Remedy, patient: Patient, seen: Sequence[Mapping[str, Any]]) -> list[Fix]:
    """Turns a remedy into fixes. `seen` holds the values of the cases that it is for."""
    facts = patient.facts
    if not allowed(remedy.when, remedy.unless, facts):
        return []
    if remedy.advice:
        # These are slow to import, and most reports need none.
        from envdoctor.fixes.advisors import ADVISORS

        return list(ADVISORS[remedy.advice].advise(patient, seen))
    usable = [values for values in seen if _fills(remedy, values, facts)]
    if not usable:
        return []
    commands = Commands(patient)
    on_the_host = remedy.host and patient.in_container
    keep_sudo = on_the_host or not facts.machine.root
    for values in usable:
        _add_commands(commands, remedy, values, keep_sudo)
    commands.lines = list(dict.fromkeys(commands.lines))
    if remedy.reboot:
        commands.reboot(keep_sudo)
    if remedy.note:
        commands.note(fill(remedy.note, usable[0], facts))
    if on_the_host:
        commands.note("Do this on the host, not in this container.")
    return [commands.fix(fill(remedy.title, usable[0], facts))]
