"""The report for a terminal: the answer on the first screen."""

from rich.console import Console

from envdoctor.model.findings import Finding, Fix
from envdoctor.model.report import Report
from envdoctor.render import charts, groups, summary
from envdoctor.render.page import STYLES, Page, plain_console

MOST_BRIEF_PLACES = 5
MARKS = {"ok": ("✓", "OK"), "warning": ("!", "!"), "error": ("✗", "X"), "unknown": ("?", "?")}


def _rows(page: Page, rows: summary.Rows) -> None:
    width = max(len(label) for label, _ in rows)
    for label, text in rows:
        page.prose(text, lead=f"  {label:{width}}  ", lead_style="dim")


def _group(page: Page, group: list[Finding]) -> None:
    first = group[0]
    page.prose(groups.title(group), f"{first.severity} {first.id}: ", "bold", STYLES[first.severity], indent=0)
    for finding in group:
        if finding is not first:
            page.blank()
        _finding(page, finding, close=len(group) > 1)


def _in_brief(page: Page, group: list[Finding]) -> None:
    page.prose(groups.title(group), f"info {group[0].id}: ", lead_style="dim", indent=0)
    for location in filter(None, (each.location for each in group[:MOST_BRIEF_PLACES])):
        page.verbatim(f"  {summary.place(location)}")
    if len(group) > MOST_BRIEF_PLACES:
        page.verbatim(f"  and {len(group) - MOST_BRIEF_PLACES} more")


def _finding(page: Page, finding: Finding, close: bool) -> None:
    if location := finding.location:
        page.verbatim(f"  {summary.place(location)}")
        if location.text:
            page.verbatim(f"    {location.text.strip()}")
    for line in finding.evidence:
        page.prose(line, lead="  ")
    fixes(page, finding.fixes, close=close)


def fixes(page: Page, found: list[Fix], later: str = "Or", close: bool = False) -> None:
    """`close` leaves out the blank lines, where those are needed to set many places apart."""
    for index, fix in enumerate(found):
        if not close:
            page.blank()
        lead = f"  {later if index else 'Fix'}: ".ljust(7)
        page.prose(fix.title + (":" if fix.commands or fix.edit else "."), lead=lead, lead_style="bold")
        if fix.edit:
            for line in fix.edit.lines:
                page.command(line)
            if fix.commands:
                page.prose(f"With that in {fix.edit.path}, run:", lead=" " * 7)
            elif fix.edit.language != "python":  # code is changed where the finding is
                page.prose(f"That goes in {fix.edit.path}.", lead=" " * 7)
        for command in fix.commands:
            page.command(command)
        if fix.note:
            page.prose(fix.note, lead=" " * 7, style="dim")


def render(report: Report, console: Console, verbose: bool = False) -> str:
    page = Page(console)
    mark = MARKS[report.verdict][0 if page.unicode else 1]
    page.prose(report.headline, f"{mark} ", STYLES[report.verdict], STYLES[report.verdict])
    if overview := summary.overview(report.facts):
        page.blank()
        _rows(page, overview)
    if step := report.next_step:
        page.blank()
        page.prose(summary.candidates(step))
        page.prose("The output of this would settle it:")
        page.command(step.command)

    # Without a verdict the reason is the answer, and so is a finding that the environment is sound.
    answers = ("probe-failed", "not-environment")
    brief = []
    for group in groups.grouped(report.findings):
        if group[0].severity == "info" and not verbose and group[0].id not in answers:
            brief.append(group)
        else:
            page.blank()
            _group(page, group)
    for result in report.benchmarks:
        page.blank()
        charts.draw(page, result)
    if report.facts.run and (lines := charts.run_lines(report.facts.run, page.unicode)):
        page.blank()
        for line in lines:
            page.verbatim(line)
    if brief:
        page.blank()
    for group in brief:
        _in_brief(page, group)
    if verbose and (details := summary.details(report.facts)):
        page.blank()
        _rows(page, details)
    page.blank()
    page.prose(summary.footer(report) + ("" if verbose else " More with --verbose."), style="dim")
    return page.text()


def plain(report: Report) -> str:
    return render(report, plain_console())
