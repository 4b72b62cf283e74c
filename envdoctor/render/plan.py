"""A plan of repair, for a terminal and as Markdown."""

from rich.console import Console

from envdoctor.base.text import listing
from envdoctor.model.plan import PlannedReport, Step
from envdoctor.render import html, markdown, summary
from envdoctor.render.page import STYLES, Page


def headline(report: PlannedReport) -> str:
    count = len(report.plan.steps)
    if not count:
        return "There is nothing to repair" if report.verdict == "ok" else "No repair is known"
    return f"The repair has {count} steps" if count > 1 else "The repair has one step"


def _held(step: Step) -> str | None:
    if step.held:
        return f"--apply leaves this to you: {step.held}."
    return "--apply installs the packages, and leaves the driver to you." if step.needs_driver else None


def next_move(report: PlannedReport) -> str | None:
    steps = report.plan.steps
    automatic = [str(number) for number, step in enumerate(steps, 1) if step.automatic]
    if not automatic:
        return "Run `envdoctor check` afterwards." if steps else None
    which = "it" if len(automatic) == len(steps) else f"step{'s' * (len(automatic) > 1)} {listing(automatic)}"
    return f"Nothing was changed. Add --apply to carry {which} out."


def steps(page: Page, report: PlannedReport) -> None:
    for number, step in enumerate(report.plan.steps, 1):
        fix, lead = step.fix, f"{number}. "
        indent = " " * len(lead)
        page.blank()
        page.prose(fix.title, lead, "bold", "bold")
        for finding in report.findings:
            if finding.id in step.findings:
                page.prose(finding.title, f"{indent}{finding.id}: ", "", STYLES[finding.severity], len(indent))
        if fix.edit:
            page.prose(f"Put this in {fix.edit.path}:", indent)
            for line in fix.edit.lines:
                page.command(line)
            page.prose("Then run:", indent)
        for line in fix.commands:
            page.command(line)
        for note in filter(None, (fix.note, _held(step))):
            page.prose(note, indent, "dim")


def text(report: PlannedReport, console: Console, applying: bool = False) -> str:
    page = Page(console)
    page.prose(f"{report.headline}. {headline(report)}.", style=STYLES[report.verdict])
    page.prose(f"For {report.facts.python.executable}, with {report.plan.installer.replace('-', ' ')}.", style="dim")
    steps(page, report)
    page.blank()
    if not applying:
        if move := next_move(report):
            page.prose(move)
        page.prose(summary.footer(report), style="dim")
    return page.text()


def _heading(number: int, step: Step) -> str:
    found = ", ".join(f"`{name}`" for name in step.findings)
    return f"Step {number}" + (f": {found}" if found else "")


def as_html(report: PlannedReport) -> str:
    parts = [f"<p>{headline(report)}.</p>"]
    for number, step in enumerate(report.plan.steps, 1):
        parts += [f"<h2>{html.prose(_heading(number, step))}</h2>", *html.fixes([step.fix])]
    return html.render(report, [*parts, "<h2>The diagnosis</h2>"])


def as_markdown(report: PlannedReport) -> str:
    language = markdown.LANGUAGES.get(report.facts.options.shell or "", "sh")
    lines = [f"### {markdown.prose(report.headline)}", "", f"{headline(report)}.", ""]
    for number, step in enumerate(report.plan.steps, 1):
        lines += [f"#### {_heading(number, step)}", "", *markdown.fixes([step.fix], language)]
    return "\n".join([*lines, markdown.prose(summary.footer(report))]) + "\n"
