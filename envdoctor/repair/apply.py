"""Whether a plan can be carried out, and whether it worked."""

from typing import NamedTuple

from envdoctor.model.findings import Edit
from envdoctor.model.plan import Plan, PlannedReport
from envdoctor.model.report import Report
from envdoctor.repair import configuration, reversal
from envdoctor.repair.snapshots import Installed, Snapshot


class Result(NamedTuple):
    """What the check after a repair showed. `left` are the findings that should have gone, or that are new."""

    left: list[str]
    finished: bool

    @property
    def repaired(self) -> bool:
        return self.finished and not self.left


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
    left = []
    for finding in alarms:
        new_error = finding.severity == "error" and finding.id not in known and not awaits_driver
        # An error about the default GPU can become a warning about a second one, which no build serves as well.
        eased = (known.get(finding.id), finding.severity) == ("error", "warning")
        if new_error or (finding.id in before.plan.targets and not eased):
            left.append(finding.id)
    # A check that was cut short has shown nothing to be gone.
    cut_short = after.verdict == "unknown" or any(finding.id == "probe-failed" for finding in alarms)
    return Result(left, finished=not cut_short)
