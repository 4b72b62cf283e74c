"""The report on one machine or program, with the answer on the first screen."""

from envdoctor.model.facts import Facts
from envdoctor.model.findings import NextStep
from envdoctor.model.report import Report
from envdoctor.render.document import Attachment, Audience, Block, Code, Document, Prose, Rows, Section
from envdoctor.render.views import benchmark, findings, footer, machine, run, scan

# These infos are the answer: why there is no verdict, and that the environment is sound.
ANSWERS = ("probe-failed", "package-failed", "not-environment", "collective-not-run")
IN_A_CELL = "In a cell, put ! before a command. After a change of packages, restart the kernel."


def overview(facts: Facts) -> list[machine.Row]:
    """Returns the rows that say what was looked at."""
    if facts.scan:
        return scan.overview(facts.scan)
    if facts.run:
        return run.overview(facts, facts.run)
    return machine.overview(facts)


def _next_step(step: NextStep, audience: Audience) -> Section:
    question = "Could you post the output of this?" if audience.ticket else "The output of this would settle it:"
    blocks: list[Block] = [Prose(f"{step.title}. Candidates: {', '.join(step.candidates)}.")]
    if step.error:
        blocks.append(Prose(f"{step.package} raised: {step.error}" if step.package else f"It says: {step.error}"))
    return Section([*blocks, Prose(question), Code([step.command])])


def _measured(report: Report, audience: Audience) -> tuple[list[machine.Row], list[Block]]:
    """Returns what a benchmark or a run adds: rows for the overview, and sections to follow the findings."""
    rows: list[machine.Row] = []
    sections: list[Block] = []
    for benchmarked in report.benchmarks:
        sections += benchmark.sections(benchmarked)
    if report.collective:
        from envdoctor.render.views import collective

        rows += collective.overview(report.collective, [""], [report.facts])
        sections += collective.sections(report.collective, report.verdict, audience.verbose)
    if report.facts.run:
        sections += run.sections(report.facts.run)
    return rows, sections


def blocks(report: Report, audience: Audience) -> list[Block]:
    """Returns all that stands between the headline and the footer."""
    facts = report.facts
    result: list[Block] = []
    measured_rows, measured = _measured(report, audience)
    rows = overview(facts) + measured_rows
    if audience.ticket:
        rows += machine.system(facts)
    if rows:
        result.append(Section([Rows(rows)]))
    for guess in report.findings:
        if guess.guess:
            result.append(findings.in_full([guess], facts.options.shell))
    if report.next_step:
        result.append(_next_step(report.next_step, audience))

    brief = []
    for group in findings.grouped([finding for finding in report.findings if not finding.guess]):
        if group[0].severity != "info" or group[0].id in ANSWERS or audience.ticket or audience.verbose:
            result.append(findings.in_full(group, facts.options.shell))
        else:
            brief.append(findings.in_brief(group))
    result += measured
    if brief:
        result.append(Section(brief))
    if audience.verbose and not audience.ticket and (details := machine.details(facts)):
        result.append(Section([Rows(details)]))
    return result


def document(report: Report, audience: Audience) -> Document:
    """Returns the whole report. The Markdown about a paste is a reply to post, so it does not repeat the facts."""
    if report.facts.scan and not audience.ticket:
        return scan.listing(report, report.facts.scan, audience)
    attachment = Attachment(report.ticket(), report.redacted, in_markdown=report.facts.source != "paste")
    last_line = footer.with_hint(footer.of_report(report), audience)
    return Document(report.headline, report.verdict, blocks(report, audience), [last_line], attachment)


def for_notebook(report: Report) -> Document:
    whole = document(report, Audience(ticket=True))
    if any(fix.operations for finding in report.findings for fix in finding.fixes):
        return whole._replace(footer=[IN_A_CELL, *whole.footer])
    return whole
