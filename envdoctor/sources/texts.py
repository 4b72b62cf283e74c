"""Joins what several texts say about one machine: at most one ticket, and any pasted text."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from envdoctor.base.errors import InputError
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.facts import Facts
from envdoctor.model.facts.pasted import OwnReport
from envdoctor.model.fleet import MachineFacts
from envdoctor.sources.paste import machine
from envdoctor.sources.paste.text import Text
from envdoctor.sources.saved import own_report, ticket

MOST_MESSAGES = 60


class _File(NamedTuple):
    """What one file holds: perhaps a ticket or one of our reports, and the rest of its text."""

    text: Text
    ticket: MachineFacts | None = None
    report: OwnReport | None = None


def _file(name: str, content: str, label: str | None, book: Rulebook) -> _File:
    damage = None
    try:
        if saved := ticket.saved(content, name):
            if saved.many:
                raise InputError(f"{name} is about several machines: give it by itself")
            return _File(Text(saved.rest, label, book.site_signatures), ticket=saved.machines[0])
    except ticket.Damaged as error:
        damage = error
    found = own_report.find(content, label, book)
    if damage and not (found and found.report.findings):
        raise damage
    if found:
        return _File(Text(found.rest, label, book.site_signatures), report=found.report)
    return _File(Text(content, label, book.site_signatures))


def _with_messages(facts: Facts, texts: list[Text], book: Rulebook) -> Facts:
    messages = list(facts.messages)
    for text in texts:
        messages += machine.messages(text, book)
    return replace(facts, messages=list(dict.fromkeys(messages))[:MOST_MESSAGES])


def _with_errors(facts: Facts, texts: list[Text], book: Rulebook) -> Facts:
    """Adds only the errors of some texts. What the probes saw outranks what a text says about the machine."""
    read = machine.read(texts, book)
    with_messages = _with_messages(facts, texts, book)
    if with_messages == facts and not (read.paste and read.paste.error):
        return facts
    options = replace(
        facts.options,
        require_gpu=facts.options.require_gpu or read.options.require_gpu,
        building=facts.options.building or read.options.building,
    )
    people = replace(facts.machine, other_users=facts.machine.other_users + read.machine.other_users)
    return replace(with_messages, options=options, machine=people, paste=facts.paste or read.paste)


def with_error(facts: Facts, name: str, error: str, book: Rulebook) -> Facts:
    """Adds the text of an error to facts that were probed."""
    return _with_errors(facts, [Text(error, name)], book)


def with_tracebacks(facts: Facts, tracebacks: Mapping[str, str], book: Rulebook) -> Facts:
    """Adds what the packages that were tried have raised."""
    return _with_errors(facts, [Text(text, f"the traceback of {name}") for name, text in tracebacks.items()], book)


def describe(contents: Sequence[tuple[str, str]], book: Rulebook) -> MachineFacts:
    """Reads pairs of a name and a text."""
    files = [_file(name, content, name if len(contents) > 1 else None, book) for name, content in contents]
    texts = [file.text for file in files]
    tickets = [file.ticket for file in files if file.ticket]
    if len(tickets) > 1:
        raise InputError("these files hold more than one ticket: explain takes one machine, and diff compares several")
    if tickets:
        facts = _with_errors(tickets[0].facts, texts, book)
        return tickets[0]._replace(facts=facts, redacted=tickets[0].redacted and facts == tickets[0].facts)

    facts = _with_messages(machine.read(texts, book), texts, book)
    reports = [file.report for file in files if file.report]
    if reports and facts.paste:
        findings = [finding for report in reports for finding in report.findings]
        joined = OwnReport(findings, healthy=all(report.healthy for report in reports))
        facts = replace(facts, paste=replace(facts.paste, own_report=joined))
    return MachineFacts(None, None, facts)
