"""A plan of repair."""

from envdoctor.base.text import listing
from envdoctor.model.plan import PlannedReport, Step
from envdoctor.render.document import Attachment, Audience, Block, Document, Item, Prose, Section
from envdoctor.render.views import findings, footer
from envdoctor.render.views import report as report_view


def _size(report: PlannedReport) -> str:
    count = len(report.plan.steps)
    if count > 1:
        return f"The repair has {count} steps"
    if count == 1:
        return "The repair has one step"
    return "There is nothing to repair" if report.verdict == "ok" else "No repair is known"


def _step(number: int, step: Step, report: PlannedReport) -> Section:
    blocks: list[Block] = []
    for finding in report.findings:
        if step.is_for(finding):
            blocks.append(Item(f"`{finding.id}`:", finding.title, mark=finding.severity))
    blocks += findings.how_to(step.fix, report.facts.options.shell)
    if step.held:
        blocks.append(Prose(f"--apply leaves this to you: {step.held}.", "dim"))
    elif step.needs_driver:
        blocks.append(Prose("--apply installs the packages, and leaves the driver to you.", "dim"))
    return Section(blocks, step.fix.title, f"{number}.")


def steps(report: PlannedReport) -> list[Block]:
    return [_step(number, step, report) for number, step in enumerate(report.plan.steps, 1)]


def _next_move(report: PlannedReport) -> str:
    automatic = [str(number) for number, step in enumerate(report.plan.steps, 1) if step.automatic]
    if not automatic:
        return "Run `envdoctor check` afterwards."
    if len(automatic) == len(report.plan.steps):
        return "Nothing was changed. Add --apply to carry it out."
    noun = "steps" if len(automatic) > 1 else "step"
    return f"Nothing was changed. Add --apply to carry {noun} {listing(automatic)} out."


def to_apply(report: PlannedReport) -> Document:
    """Returns the plan alone, as it is shown before the question whether to carry it out."""
    installer = report.plan.installer.replace("-", " ")
    target = Prose(f"For {report.facts.python.executable}, with {installer}.", "dim")
    if report.plan.interrupted:
        choice = Prose("These steps finish it. `envdoctor fix --undo` goes back to before it instead.")
        return Document("The last repair was interrupted", "warning", [target, choice, *steps(report)])
    return Document(f"{report.headline}. {_size(report)}.", report.verdict, [target, *steps(report)])


def document(report: PlannedReport, audience: Audience) -> Document:
    """Returns the plan with what to do next. A ticket, or --verbose, adds the diagnosis."""
    plan = to_apply(report)
    blocks = list(plan.blocks)
    if report.plan.steps:
        blocks.append(Section([Prose(_next_move(report))]))
    if audience.ticket or audience.verbose:
        blocks += [Section([], "The diagnosis"), *report_view.blocks(report, audience)]
    attachment = Attachment(report.ticket(), report.redacted)
    return plan._replace(blocks=blocks, footer=[footer.of_report(report)], attachment=attachment)
