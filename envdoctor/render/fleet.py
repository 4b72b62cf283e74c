"""A summary of many machines, in each format. With a comparison, it is the result of `diff`."""

import html as escaping
import json

from rich.console import Console

from envdoctor.base.text import inert
from envdoctor.model.comparison import Comparison
from envdoctor.model.fleet import Fleet
from envdoctor.render import html, markdown, terminal
from envdoctor.render.outline import Outline, Section
from envdoctor.render.page import STYLES, Page

# GitHub takes 65,536 characters in a comment.
POSTABLE = 65_000
WIDEST_LABEL = 24


def _outline(fleet: Fleet, verbose: bool, result: Comparison | None) -> tuple[list[Section], str]:
    outline = Outline(fleet, verbose)
    return [*outline.sections(), *(outline.from_diff(result) if result else ())], outline.footer()


def _facts_title(fleet: Fleet) -> str:
    return f"<details><summary>All facts{'' if fleet.redacted else ' (not redacted)'}</summary>"


def _compact(ticket: object) -> str:
    return json.dumps(ticket, separators=(",", ":"))


def as_text(fleet: Fleet, console: Console, verbose: bool, result: Comparison | None = None) -> str:
    page = Page(console)
    sections, footer = _outline(fleet, verbose, result)
    mark = terminal.MARKS[fleet.verdict][0 if page.unicode else 1]
    page.prose(fleet.headline, f"{mark} ", STYLES[fleet.verdict], STYLES[fleet.verdict])
    for section in sections:
        page.blank()
        if section.title:
            page.prose(section.title, section.lead, "bold", STYLES.get(section.mark, ""), indent=0)
        width = min(max((len(label) for label, _ in section.rows), default=0), WIDEST_LABEL)
        for label, text in section.rows:
            page.prose(text, lead=f"  {inert(label):{width}}  ", lead_style="dim")
        for line in section.lines:
            page.prose(line, lead="  ")
        terminal.fixes(page, list(section.fixes), section.later)
    page.blank()
    page.prose(footer + ("" if verbose else " More with --verbose."), style="dim")
    return page.text()


def as_markdown(fleet: Fleet, verbose: bool, result: Comparison | None = None) -> str:
    sections, footer = _outline(fleet, verbose, result)
    lines = [f"### {markdown.prose(fleet.headline)}", ""]
    for section in sections:
        lines += [f"#### {markdown.prose(_capital(section.lead) + section.title)}", ""] if section.title else []
        lines += markdown.table([("", ""), *section.rows]) if section.rows else []
        lines += [*(f"- {markdown.prose(line)}" for line in section.lines), ""] if section.lines else []
        lines += markdown.fixes(list(section.fixes), "", section.later)
    if result is None:
        facts = _compact(fleet.ticket())
        if len(facts) + sum(len(line) + 1 for line in lines) > POSTABLE:
            facts = _compact({"schema": fleet.schema, "note": "Too long to post. JSON and HTML have them."})
        lines += [_facts_title(fleet), "", "```json", facts, "```", "", "</details>", ""]
    return "\n".join([*lines, markdown.prose(footer)]) + "\n"


def as_html(fleet: Fleet, verbose: bool, result: Comparison | None = None) -> str:
    sections, footer = _outline(fleet, verbose, result)
    parts = []
    for section in sections:
        parts += [
            f'<section class="finding {section.mark}">',
            f"<h2>{html.prose(_capital(section.lead) + section.title)}</h2>" if section.title else "",
            html.table(section.rows) if section.rows else "",
            f"<ul>{''.join(f'<li>{html.prose(line)}</li>' for line in section.lines)}</ul>" if section.lines else "",
            *html.fixes(list(section.fixes), section.later),
            "</section>",
        ]
    if result is None:
        parts += [_facts_title(fleet), f"<pre>{escaping.escape(_compact(fleet.ticket()))}</pre></details>"]
    return html.page(fleet.headline, fleet.verdict, parts, footer)


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def render(fleet: Fleet, form: str, console: Console, verbose: bool, result: Comparison | None = None) -> str:
    if form == "text":
        return as_text(fleet, console, verbose, result)
    if form == "json":
        return (result or fleet).to_json()
    return {"markdown": as_markdown, "html": as_html}[form](fleet, verbose, result)
