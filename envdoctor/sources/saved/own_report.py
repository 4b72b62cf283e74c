"""Reads the findings out of an envdoctor report that has no facts: a terminal's text, or a ticket that was cut.

No evidence, path or command is taken from it. A mail program may have broken those in ways that cannot be seen.
"""

import html
import re
from typing import NamedTuple

from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.facts import Origin
from envdoctor.model.facts.pasted import OwnReport, Reported
from envdoctor.sources.paste.cleaning import clean

SEVERITY, ID = r"(?i:(?P<severity>error|warning|info))", r"(?P<id>[a-z0-9]+(?:-[a-z0-9]+)*)"
# A title goes on over the lines that are not indented, and do not start something else.
TITLE = r"(?P<title>[^\n]{1,200}(?:\n(?![\s#*<-]|(?i:error|warning|info) |envdoctor \d)[^\n]{1,100}){0,2})"
HEADINGS = (
    rf"(?m)^(?:#+ )?{SEVERITY}\s+{ID}:\s+{TITLE}",
    rf'"id":\s*"{ID}",\s*"severity":\s*"{SEVERITY}",\s*"title":\s*"(?P<title>[^"]{{1,300}})"',
)
# A step of a plan names its findings without their severity.
IN_A_PLAN = rf"(?m)^ *{ID}: (?P<title>[^\n]{{1,200}})"
HEADLINE = re.compile(
    r"(?m)^(?:(?P<tick>✓|OK)|[✗X!?]) [A-Zi].*\n(?:  .*\n)?\s*(?:(?:GPU|Read|Ran)  +\S|For \S.*, with |Group 1: )"
    r"|^### .*\n+\|  \|  \|$"
)
FOOTER = re.compile(r"envdoctor\s+\d[\w.]*,\s+with\s+knowledge\s+of\s+[\d-]+")
ROW = re.compile(r"^[ |]*(?:GPU|Driver|PyTorch|Toolkit|Python|System) [ |]")
LONGEST = 500_000


class Found(NamedTuple):
    """A report, and the text without its words, which quote errors and would be read as more of them."""

    report: OwnReport
    rest: str


def _without_markup(line: str) -> str:
    line = re.sub(r"</?(?:code|b|p|h\d|section)\b[^>]*>|^\">$|<!---->", "", clean(line))
    return html.unescape(re.sub(r"\\(?=[^\w\s])|`", "", line))


def _headings(text: str, book: Rulebook) -> list[re.Match[str]]:
    kinds = [*HEADINGS, IN_A_PLAN] if re.search(r"repair\s+has", text) else HEADINGS
    return [match for pattern in kinds for match in re.finditer(pattern, text) if match["id"] in book.rules]


def _reported(match: re.Match[str], name: str | None, book: Rulebook) -> Reported:
    severity = (match.groupdict().get("severity") or book.rules[match["id"]].severity).lower()
    origin = Origin("paste", name, match.string.count("\n", 0, match.start()) + 1)
    return Reported(match["id"], severity, " ".join(match["title"].split()), origin)  # type: ignore[arg-type]


def find(raw: str, name: str | None, book: Rulebook) -> Found | None:
    """Returns the report in a text, if it has one."""
    if len(raw) > LONGEST:
        return None
    lines = re.split(r"\r*\n|\r", raw)
    plain = [_without_markup(line) for line in lines]
    text = "\n".join(plain)
    headings, headline, footer = _headings(text, book), HEADLINE.search(text), FOOTER.search(text)
    if not headings and not headline:
        return None

    findings = {match["id"]: _reported(match, name, book) for match in reversed(headings)}
    in_order = sorted(findings.values(), key=lambda finding: finding.origin.line or 0)
    healthy = bool(headline and headline["tick"] and footer)

    start = min(match.start() for match in (*headings, headline) if match)
    first = text.count("\n", 0, start)
    last = text.count("\n", 0, footer.end()) if footer and footer.end() > start else len(lines) - 1
    # The rows at its top still say what the machine is.
    lines[first : last + 1] = [line if ROW.match(line) else "" for line in plain[first : last + 1]]
    return Found(OwnReport(in_order, healthy), "\n".join(lines))
