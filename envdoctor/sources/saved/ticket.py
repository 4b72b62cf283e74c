"""Finds our own documents in a text: JSON by itself, or inside Markdown, HTML, a quote or a log.

They are a ticket of one machine, a summary of many, and what a bundle printed.
"""

import contextlib
import html
import json
import re
from collections import Counter
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from envdoctor.base.errors import InputError
from envdoctor.model.facts import Facts
from envdoctor.model.fleet import MachineFacts, Unreached
from envdoctor.sources.paste.cleaning import PREFIX, plain

MENTION = re.compile(r"envdoctor\.(report|fleet|probes)/(\d{0,9})")
LONGEST_TICKET = 20_000_000


class Damaged(InputError):
    """A ticket whose facts are not whole. Its findings may still be there."""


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
    """The machines in a text. `rest` is the text around them. A summary is `many` even if only one machine answered."""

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


def _unwrapped(text: str) -> str:
    """Undoes the quoting, prefixing and wrapping of a mail program or a log."""
    lines = [PREFIX.sub("", plain(line)) for line in text.splitlines()]
    if not any(" " in line.strip() for line in lines if '":' in line):  # the spaces that belong in it are escaped
        return "".join("".join(lines).split())
    # The first release's Markdown has plain spaces. A line was broken at one, unless it ends in a hyphen or is full.
    width = Counter(map(len, filter(None, lines))).most_common(1)[0][0]
    hard = sum(len(line) == width for line in lines) > len(lines) / 2
    return "".join(line if line.endswith("-") or (hard and len(line) == width) else f"{line} " for line in lines)


def _document(text: str, name: str, schema: str, kind: type[Document]) -> Document:
    """Decodes the JSON object that holds the first mention of the schema."""
    # Most are just as they were written, and then decode many times faster.
    with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        mention = text.find(schema)
        fence = text.find("\n```", mention)
        return msgspec.json.decode(text[text.rfind("{", 0, mention) : fence if fence > 0 else None], type=kind)
    if "&quot;schema" in text:
        text = html.unescape(text)
    text = _unwrapped(text)
    # The schema is the first key, unless a tool has sorted them.
    for start in (text.rfind("{", 0, text.find(schema)), text.find("{")):
        try:
            found = json.JSONDecoder().raw_decode(text, max(start, 0))[0]
        except (ValueError, RecursionError):
            continue
        if isinstance(found, dict) and found.get("schema") == schema:
            try:  # through JSON again, which has no lone surrogates
                return msgspec.json.decode(json.dumps(found, ensure_ascii=False).encode("utf-8", "replace"), type=kind)
            except msgspec.DecodeError as error:
                raise InputError(f"{name} is not a valid ticket: {error}") from None
    raise Damaged(f"{name} holds an envdoctor ticket that is cut short or altered: ask for it as an attachment")


def _around(text: str, at: int) -> str:
    """Returns the text around a ticket. Our own words quote errors, and would be read as more of them."""
    if "<details>" not in text[:at] or text.lstrip().lower().startswith("<!doctype"):
        return ""
    headlines = [match.start() for match in re.finditer(r"(?m)^[^\n#]{0,80}### (?<!####.)", text[:at])]
    start, end = max(headlines, default=0), text.find("with knowledge of", at)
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
