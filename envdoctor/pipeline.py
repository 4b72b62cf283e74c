"""The one way from facts to a report: redact, diagnose, and summarise if there are many machines.

Redaction comes first, so that the findings of a ticket follow from the facts in that ticket. What only some commands
need is imported late, to keep `check --quick` quick.
"""

import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.diagnosis.engine import diagnose
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.facts import Facts, Options
from envdoctor.model.fleet import Fleet, MachineFacts, Member, Unreached
from envdoctor.model.report import Report


def report(facts: Facts, book: Rulebook, redact: bool, already_redacted: bool = False) -> Report:
    """Diagnoses one machine."""
    if redact and not already_redacted:
        from envdoctor.redact.facts import redacted

        facts = redacted(facts)
    tracebacks = {name: attempt.traceback for name, attempt in facts.attempts.items() if attempt.traceback}
    if tracebacks and not facts.paste:
        from envdoctor.sources import texts

        facts = texts.with_tracebacks(facts, tracebacks, book)
    if facts.collective and facts.collective.machines == 1 and not facts.collective.connections:
        from envdoctor.diagnosis.cluster import engine

        return engine.report(facts, book, redact or already_redacted)
    return diagnose(facts, book, redacted=redact or already_redacted)


def fleet(machines: Sequence[MachineFacts], unreached: Sequence[Unreached], book: Rulebook, redact: bool) -> Fleet:
    """Diagnoses many machines, and summarises them."""
    from envdoctor.fleet import summary
    from envdoctor.redact.launchers import Privacy

    if redact and not all(machine.redacted for machine in machines):
        privacy = Privacy(machines, unreached)
        machines = [privacy.machine(machine) for machine in machines]
        unreached = [privacy.unreached(lost) for lost in unreached]
    if machines[0].facts.collective:
        from envdoctor.fleet import collective

        if collective.is_one_run(machines):
            return collective.summarise(machines, unreached, book)
    members = []
    for name, machine in zip(summary.unique_names(machines), machines, strict=True):
        members.append(Member(name, machine.via, report(machine.facts, book, redact, machine.redacted)))
    return summary.summarise(members, unreached, book)


def one_or_many(
    machines: Sequence[MachineFacts], unreached: Sequence[Unreached], book: Rulebook, redact: bool
) -> Report | Fleet:
    """Gives an ordinary report if there is only one machine, and otherwise a summary."""
    if len(machines) == 1 and not unreached:
        return report(machines[0].facts, book, redact)
    return fleet(machines, unreached, book, redact)


def _with_flags(facts: Facts, flags: Options) -> Facts:
    saved = facts.options
    options = replace(
        saved,
        ignore=[*saved.ignore, *flags.ignore],
        require_gpu=saved.require_gpu or flags.require_gpu,
        building=saved.building or flags.building,
        installer=flags.installer or saved.installer,
    )
    return replace(facts, options=options)


def explain(
    files: Sequence[tuple[str, str]], book: Rulebook, redact: bool, flags: Options | None = None
) -> Report | Fleet:
    """Diagnoses pairs of a name and a text. `flags` add to those that a ticket was made with.

    The texts describe one machine, unless there is one text that holds a summary or the output of several bundles.
    """
    from envdoctor.sources import texts
    from envdoctor.sources.saved import ticket

    flags = flags or Options()
    name, content = files[0]
    saved = None
    if len(files) == 1:
        with contextlib.suppress(ticket.Damaged):  # its findings may still be read
            saved = ticket.saved(content, name)
    if saved and saved.many:
        machines = [machine._replace(facts=_with_flags(machine.facts, flags)) for machine in saved.machines]
        return fleet(machines, saved.unreached, book, redact)
    # With no text around a ticket, there is nothing to search for errors.
    machine = saved.machines[0] if saved and not saved.rest else texts.describe(files, book)
    return report(_with_flags(machine.facts, flags), book, redact, machine.redacted)
