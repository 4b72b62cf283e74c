"""Prepares a plan to be carried out, and says whether it worked."""

from typing import NamedTuple

from msgspec.structs import asdict, replace

from envdoctor.fixes import installers
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.machine import Patient
from envdoctor.model.facts import Python
from envdoctor.model.findings import Edit
from envdoctor.model.plan import Plan, PlannedReport
from envdoctor.model.report import Report
from envdoctor.repair import configuration, leftovers, planning, reversal, snapshots
from envdoctor.repair.snapshots import Installed, Snapshot
from envdoctor.repair.transaction import Transaction


class Result(NamedTuple):
    """What the check after a repair showed.

    `left` are the findings that should have gone, or that are new. `others` are the errors that it left to the user.
    """

    left: list[str]
    others: list[str]
    finished: bool

    @property
    def repaired(self) -> bool:
        return self.finished and not self.left


def current_plan(report: Report, book: Rulebook, python: Python) -> PlannedReport:
    """Plans the repair, or the end of one that was interrupted: what it left says little about what was wanted.

    `python` is the environment's real facts, which the report's may not be if it is redacted.
    """
    record = snapshots.unfinished(python)
    if record is None or report.facts.options.torch:
        return planning.plan(report, book)
    steps = record.snapshot.unfinished
    if report.redacted:  # their commands hold the real paths
        steps = [replace(step, fix=replace(step.fix, commands=[], note=None, edit=None)) for step in steps]
    plan = Plan(installers.detect(Patient(report.facts)), steps, interrupted=True)
    return PlannedReport(**asdict(report), plan=plan)


def transaction(planned: PlannedReport) -> Transaction:
    """Prepares a plan. One that was interrupted keeps its record, so that one undo goes all the way back."""
    python = planned.facts.python
    record = snapshots.unfinished(python)
    if record:
        leftovers.clear(record, python)
    path, before = record or (snapshots.new_path(python), snapshots.take(python))
    steps = [step for step in planned.plan.steps if step.automatic]
    return Transaction(
        planned.plan.operations, Patient(planned.facts), snapshots.Record(path, replace(before, unfinished=steps))
    )


def missing_edit(plan: Plan) -> Edit | None:
    """Returns the lines that the user must put into a project's file before the plan can run."""
    for step in plan.steps:
        if step.automatic and step.fix.edit and not configuration.is_in_place(step.fix.edit):
            return step.fix.edit
    return None


def irreplaceable(plan: Plan, before: Snapshot) -> list[Installed]:
    """Returns the torch that the plan replaces, if an undo could not fetch it again."""
    if not any(step.automatic and step.fix.install for step in plan.steps):
        return []
    return [package for package in before.packages if package.name == "torch" and not reversal.can_be_fetched(package)]


def result(before: PlannedReport, after: Report) -> Result:
    known = {finding.id: finding.severity for finding in before.findings}
    # Until its driver is installed, the new build may well fail in a new way.
    awaits_driver = any(step.needs_driver for step in before.plan.steps)
    alarms = [finding for finding in after.findings if finding.severity != "info"]
    automatic = [step for step in before.plan.steps if step.automatic]
    left = []
    for finding in alarms:
        new_error = finding.severity == "error" and finding.id not in known and not awaits_driver
        # An error about the default GPU can become a warning about a second one, which no build serves as well.
        eased = (known.get(finding.id), finding.severity) == ("error", "warning")
        targeted = finding.id in before.plan.targets and any(step.is_for(finding) for step in automatic)
        if new_error or (targeted and not eased):
            left.append(finding.id)
    # A check that was cut short has shown nothing to be gone.
    cut_short = after.verdict == "unknown" or any(finding.id == "probe-failed" for finding in alarms)
    others = [finding.id for finding in alarms if finding.severity == "error" and finding.id not in left]
    return Result(left, others, finished=not cut_short)
