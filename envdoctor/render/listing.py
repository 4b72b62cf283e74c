"""A scan for a terminal. The findings of one rule stand together, and only the first few are given in full."""

from collections import Counter

from rich.console import Console

from envdoctor.base.text import counted
from envdoctor.model.findings import SEVERITIES, Finding
from envdoctor.model.report import Report
from envdoctor.render import sources, summary, terminal
from envdoctor.render.page import STYLES, Page

MOST_IN_FULL = 3
MOST_LISTED = 10


def _in_full(page: Page, finding: Finding, first: bool) -> None:
    """Other ways to fix it are the same each time, and are given once."""
    if location := finding.location:
        page.verbatim(f"  {summary.place(location)}")
        page.verbatim(f"    {(location.text or '').strip().expandtabs(4)}")
    for line in finding.evidence:
        page.prose(line, lead="  ")
    for index, fix in enumerate(finding.fixes if first else finding.fixes[:1]):
        page.prose(fix.title + (":" if fix.edit else "."), lead="  Or:  " if index else "  Fix: ", lead_style="bold")
        for line in (*(fix.edit.lines if fix.edit else ()), *fix.commands):
            page.command(line.expandtabs(8))


def _group(page: Page, findings: list[Finding], verbose: bool) -> None:
    lead = findings[0]
    title = lead.title + (f" ({len(findings):,} places)" if len(findings) > 1 else "")
    page.blank()
    page.prose(title, f"{lead.severity} {lead.id}: ", "bold", STYLES[lead.severity], indent=0)
    in_full = findings if verbose else findings[: 1 if lead.severity == "info" else MOST_IN_FULL]
    for index, finding in enumerate(in_full):
        if index:
            page.blank()
        _in_full(page, finding, first=not index)
    if rest := findings[len(in_full) :]:
        page.blank()
        page.verbatim("  Also at:")
    for finding in rest[:MOST_LISTED]:
        page.verbatim(f"  {summary.place(finding.location)}" if finding.location else "")
    if rest[MOST_LISTED:]:
        page.verbatim(f"  and {len(rest) - MOST_LISTED:,} more")


def render(report: Report, console: Console, verbose: bool = False) -> str:
    assert report.facts.scan
    page = Page(console)
    mark = terminal.MARKS[report.verdict][0 if page.unicode else 1]
    page.prose(report.headline, f"{mark} ", STYLES[report.verdict], STYLES[report.verdict])
    page.blank()
    rows = sources.overview(report.facts.scan, None if verbose else MOST_LISTED)
    counts = Counter(each.severity for each in report.findings)
    if counts:
        rows.append(("Found", ", ".join(counted(counts[each], each) for each in SEVERITIES if counts[each])))
    width = max(len(label) for label, _ in rows)
    for label, text in rows:
        page.prose(text, lead=f"  {label:{width}}  ", lead_style="dim")

    groups: dict[tuple[str, str, str], list[Finding]] = {}
    for finding in report.findings:
        groups.setdefault((finding.severity, finding.id, finding.title), []).append(finding)
    for findings in groups.values():
        _group(page, findings, verbose)
    page.blank()
    if report.findings:
        page.prose(f"To silence one, end its line with: # envdoctor: ignore[{report.findings[0].id}]", style="dim")
    page.prose(summary.footer(report) + ("" if verbose else " More with --verbose."), style="dim")
    return page.text()
