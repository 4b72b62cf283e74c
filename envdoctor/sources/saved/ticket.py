"""Finds our own documents in a text: JSON by itself, or inside Markdown, HTML, a quote or a log.

They are a ticket of one machine, a summary of many, and what a bundle printed.
"""

import contextlib
import html
import json
import re
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from envdoctor.base.errors import InputError
from envdoctor.model.facts import Facts
from envdoctor.model.fleet import MachineFacts, Unreached
from envdoctor.sources.paste.text import clean

MENTION = re.compile(r"envdoctor\.(report|fleet|probes)/(\d{0,9})")
LONGEST_TICKET = 20_000_000


class Ticket(msgspec.Struct):
    schema: str
    facts: Facts
    redacted: bool = False


class SummaryEntry(msgspec.Struct):
    name: str
    report: Ticket
    via: str | None = None


class Summary(msgspec.Struct):
    """Markdown leaves the `machines` out when they would make it too long to post."""

    schema: str
    machines: list[SummaryEntry] | None = None
    unreached: list[Unreached] = []


class Saved(NamedTuple):
    """`rest` is the text around them. A summary is `many` even if only one machine answered."""

    machines: list[MachineFacts]
    unreached: list[Unreached]
    rest: str
    many: bool = False


Document = TypeVar("Document", Ticket, Summary)


def _with_source(facts: Facts) -> Facts:
    """Fills in `source`, which the first release did not write."""
    if facts.run:
        return replace(facts, source="run")
    if facts.scan:
        return replace(facts, source="scan")
    if facts.paste and not facts.probes:
        return replace(facts, source="paste")
    return facts


def _decode(text: str, schema: str) -> object:
    """The JSON object that holds the first mention of the schema."""
    mention = re.search(r'"schema"\s*:\s*"' + re.escape(schema), text)
    starts = (text.rfind("{", 0, mention.start()), text.find("{")) if mention else ()
    for start in starts:
        try:
            found = json.JSONDecoder(strict=False).raw_decode(text, max(start, 0))[0]
        except (ValueError, RecursionError):
            continue
        if isinstance(found, dict) and str(found.get("schema")).startswith(schema):
            return found
    return None


def _document(text: str, name: str, schema: str, kind: type[Document]) -> Document:
    # Most are just as they were written, and then decode many times faster.
    with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        at = text.find(schema)
        start = text.rfind("{", 0, at)
        fence = text.find("\n```", at)
        return msgspec.json.decode(text[start : fence if fence > 0 else None], type=kind)
    document = _decode(text, schema)
    if document is None and "&quot;schema" in text:
        document = _decode(html.unescape(text.replace("&quot;", '"')), schema)
    for glue in ("", " ") if document is None else ():  # mail wraps between words or within them
        document = document or _decode(html.unescape(glue.join(map(clean, text.splitlines()))), schema)
    if document is None:
        raise InputError(f"{name} holds an envdoctor ticket that is cut short or altered: ask for it as an attachment")
    try:
        # Through JSON again, which has no lone surrogates.
        return msgspec.json.decode(json.dumps(document, ensure_ascii=False).encode("utf-8", "replace"), type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{name} is not a valid ticket: {error}") from None


def _around(text: str, at: int) -> str:
    """Without our own words, which quote errors and would be read as more of them."""
    if "<details>" not in text[:at] or text.lstrip().lower().startswith("<!doctype"):
        return ""
    start, end = text.rfind("\n### ", 0, at) + 1, text.find("with knowledge of", at)
    return text[:start] + "\n" * text.count("\n", start, end) + (text[end:] if end > 0 else "")


def saved(text: str, name: str) -> Saved | None:
    mentions = (
        match for match in MENTION.finditer(text) if "schema" in text[max(0, match.start() - 40) : match.start()]
    )
    mention = next(mentions, None)
    if mention is None:
        return None
    if mention[2] not in ("", "1"):
        raise InputError(f"{name} is a ticket of schema {mention[0]}, which needs a newer envdoctor")
    if mention[1] == "probes":
        from envdoctor.sources.saved import bundle_output

        found, rest = bundle_output.find(text, name)
        return Saved([MachineFacts(facts.machine.hostname, None, facts) for facts in found], [], rest, len(found) > 1)
    if mention[1] == "report":
        window = text[max(0, mention.start() - LONGEST_TICKET) : mention.start() + LONGEST_TICKET]
        ticket = _document(window, name, mention[0], Ticket)
        return Saved(
            [MachineFacts(None, None, _with_source(ticket.facts), ticket.redacted)], [], _around(text, mention.start())
        )
    summary = _document(text, name, mention[0], Summary)
    if not summary.machines:
        raise InputError(f"{name} is a summary without its machines' facts: ask for it as JSON or HTML")
    machines = [
        MachineFacts(member.name, member.via, _with_source(member.report.facts), member.report.redacted)
        for member in summary.machines
    ]
    return Saved(machines, summary.unreached, "", many=True)
