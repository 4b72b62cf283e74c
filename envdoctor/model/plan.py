"""What a plan of repair consists of."""

from msgspec import Struct

from envdoctor.model.facts import Installer
from envdoctor.model.findings import Finding, Fix, Operation
from envdoctor.model.report import Report


class Step(Struct, frozen=True, omit_defaults=True):
    """One fix, for the `findings` with these ids.

    `--apply` runs the operations of an `automatic` step. `held` says why it will not, where it otherwise would.
    With `needs_driver`, the findings stay until the user has installed that too.
    """

    findings: list[str]
    fix: Fix
    automatic: bool
    held: str | None = None
    needs_driver: bool = False
    package: str | None = None

    def is_for(self, finding: Finding) -> bool:
        """Whether it mends a finding. Several packages can have a finding of the same id."""
        own = self.fix.install or finding.package in (None, self.package)
        return finding.id in self.findings and bool(own)


class Plan(Struct, frozen=True, omit_defaults=True):
    """The steps of a repair, in order. If it is `interrupted`, they are those of an earlier one that did not end."""

    installer: Installer
    steps: list[Step]
    interrupted: bool = False

    @property
    def operations(self) -> list[Operation]:
        return [operation for step in self.steps if step.automatic for operation in step.fix.operations]

    @property
    def targets(self) -> set[str]:
        """The findings that `--apply` sets out to clear."""
        return {name for step in self.steps if step.automatic and not step.needs_driver for name in step.findings}


class PlannedReport(Report, frozen=True, kw_only=True):
    """The report of `envdoctor fix`."""

    plan: Plan
