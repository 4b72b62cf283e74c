"""Fills the placeholders of a rule's texts, and turns its remedies into fixes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from envdoctor.fixes import shell
from envdoctor.fixes.advisors import ADVISORS
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.installers import interpreter
from envdoctor.knowledge.conditions import allowed, lookup
from envdoctor.knowledge.rulebook import PLACEHOLDER, Remedy
from envdoctor.machine import Patient
from envdoctor.model.facts import Facts
from envdoctor.model.findings import Fix


def _value(name: str, values: Mapping[str, Any], facts: Facts) -> str | None:
    if name == "python.executable":
        return interpreter(facts)
    if name.partition(".")[0] in Facts.__struct_fields__:
        found = lookup(facts, name)
        return ", ".join(dict.fromkeys(map(str, found))) if found else None
    return None if values.get(name) is None else str(values[name])


def fill(text: str, values: Mapping[str, Any], facts: Facts, quote: Callable[[str], str] = str) -> str:
    def replacement(name: str) -> str:
        value = _value(name, values, facts)
        return "unknown" if value is None else quote(value)

    return PLACEHOLDER.sub(lambda match: replacement(match[1]), text)


def fixes(remedy: Remedy, patient: Patient, seen: Sequence[Mapping[str, Any]]) -> Iterator[Fix]:
    """`seen` holds the values of the cases that the remedy is for."""
    facts = patient.facts
    if not allowed(remedy.when, remedy.unless, facts):
        return
    if remedy.advice:
        yield from ADVISORS[remedy.advice](patient, seen)
        return

    texts = [remedy.title, *remedy.commands, *remedy.pip, *remedy.conda, *remedy.unset, *remedy.set.values()]
    needed = [name for text in texts for name in PLACEHOLDER.findall(text)]
    # A command with a hole in it is no fix.
    # Nor may a value from a ticket pass for an option.
    usable = [values for values in seen if all((_value(name, values, facts) or "-")[0] != "-" for name in needed)]
    if not usable:
        return
    commands = Commands(patient)
    elsewhere = remedy.host and facts.machine.container not in (None, "none")
    for values in usable:
        commands.lines += [shell.unset(fill(name, values, facts), commands.shell) for name in remedy.unset]
        commands.lines += [shell.export(n, fill(v, values, facts), commands.shell) for n, v in remedy.set.items()]
        if remedy.pip:
            commands.pip(*(fill(word, values, facts) for word in remedy.pip))
        if remedy.conda:
            commands.conda("install", *(fill(word, values, facts) for word in remedy.conda))
        for template in remedy.commands:
            line = fill(template, values, facts, lambda word: shell.quote(word, commands.shell))
            line = shell.runnable(line, commands.shell).removesuffix(" --python python")  # which says nothing
            commands.lines.append(line.removeprefix("sudo ") if facts.machine.root and not elsewhere else line)
    commands.lines = list(dict.fromkeys(commands.lines))
    commands.note(remedy.note and fill(remedy.note, usable[0], facts))
    commands.note("Do this on the host, not in this container." if elsewhere else None)
    yield commands.fix(fill(remedy.title, usable[0], facts))
