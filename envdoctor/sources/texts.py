"""Joins what several texts say about one machine: at most one ticket, and any pasted text."""

from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.base.errors import InputError
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.facts import Facts
from envdoctor.model.fleet import MachineFacts
from envdoctor.sources.paste import machine
from envdoctor.sources.paste.text import Text
from envdoctor.sources.saved import ticket

MOST_MESSAGES = 60


def describe(files: Sequence[tuple[str, str]], book: Rulebook) -> MachineFacts:
    """Reads pairs of a name and a text. A ticket's facts were observed, so other text adds only its errors."""
    tickets, texts = [], []
    for name, content in files:
        saved = ticket.saved(content, name)
        if saved and saved.many:
            raise InputError(f"{name} is about several machines: give it by itself")
        if saved:
            tickets += saved.machines
        texts.append(Text(saved.rest if saved else content, name if len(files) > 1 else None))
    if len(tickets) > 1:
        raise InputError("these files hold more than one ticket: explain takes one machine, and diff compares several")

    known = tickets[0] if tickets else MachineFacts(None, None, machine.read(texts))
    messages = list(known.facts.messages)
    for text in texts:
        messages += machine.messages(text, book)
    messages = list(dict.fromkeys(messages))
    still_redacted = known.redacted and messages == known.facts.messages
    return known._replace(facts=replace(known.facts, messages=messages[:MOST_MESSAGES]), redacted=still_redacted)


def with_error(facts: Facts, name: str, error: str, book: Rulebook) -> Facts:
    """Adds the text of an error to facts that were probed. What the probes saw outranks what the text suggests."""
    text = Text(error, name)
    read = machine.read([text])
    options = replace(
        facts.options,
        require_gpu=facts.options.require_gpu or read.options.require_gpu,
        building=facts.options.building or read.options.building,
    )
    messages = list(dict.fromkeys([*facts.messages, *machine.messages(text, book)]))
    return replace(facts, options=options, paste=read.paste, messages=messages[:MOST_MESSAGES])
