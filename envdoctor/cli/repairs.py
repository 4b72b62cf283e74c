"""What `fix --apply` and `fix --undo` show and ask."""

import sys
from collections.abc import Callable, Iterable

import click
from rich.console import Console

from envdoctor.base.errors import InputError
from envdoctor.base.text import listing
from envdoctor.cli.output import Destination
from envdoctor.cli.reporting import Presenter
from envdoctor.fixes import shell
from envdoctor.fixes.commands import Commands
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.machine import Patient
from envdoctor.model.findings import Operation
from envdoctor.model.plan import PlannedReport
from envdoctor.model.report import Report
from envdoctor.render import plan
from envdoctor.render.page import STYLES, Page
from envdoctor.repair import conda_history, configuration, planning, reversal, snapshots
from envdoctor.repair.staging import Action
from envdoctor.repair.transaction import Outcome, Transaction


class Dialogue:
    """It goes to stdout, unless that is to hold a report in another format."""

    def __init__(self, presenter: Presenter, yes: bool) -> None:
        self._aside = presenter.form != "text"
        self._stdout = Destination(None)
        self._console = Console(stderr=True) if self._aside else self._stdout.console()
        self._yes = yes

    def _write(self, text: str) -> None:
        if self._aside:
            click.echo(text, err=True, nl=False)
        else:
            self._stdout.write(text)

    def _say(self, text: str, style: str = "", commands: Iterable[str] = (), apart: bool = False) -> None:
        page = Page(self._console)
        if apart:
            page.blank()
        page.prose(text, style=STYLES.get(style, style))
        for line in commands:
            page.command(line)
        self._write(page.text())

    def _agreed(self, question: str) -> bool:
        if self._yes:
            return True
        if not (sys.stdin and sys.stdin.isatty()):
            raise InputError("there is no terminal to ask on, so nothing was changed. Add --yes to go ahead")
        agreed = click.confirm(question, err=True)
        if not agreed:
            self._say("Nothing was changed.")
        return agreed

    def _run(self, transaction: Transaction, patient: Patient) -> Outcome:
        def starting(number: int, action: Action) -> None:
            self._say(f"[{number}/{len(transaction.actions)}] {action.title}", "bold")

        outcome = transaction.run(starting)
        if outcome.interrupted:
            self._say("Interrupted.", "error", apart=True)
        elif failure := outcome.failure:
            line = shell.join(failure.action.argv, Commands(patient).shell)
            self._say(f"{failure.action.title} failed: {failure.reason}.", "error", [line], apart=True)
            page = Page(self._console)
            for printed in failure.output:
                page.verbatim(f"  {printed}")
            self._write(page.text())
        return outcome

    def _way_back(self, patient: Patient, text: str = "To go back:") -> None:
        words = ["envdoctor", "fix", "--undo", "--python", patient.facts.python.executable or ""]
        self._say(text, commands=[shell.join(words, Commands(patient).shell)])

    def _ready(self, planned: PlannedReport) -> bool:
        if not planned.plan.operations:
            if planned.plan.steps:
                self._say("Nothing was changed: --apply runs none of these steps.")
            return False
        edits = [step.fix.edit for step in planned.plan.steps if step.automatic and step.fix.edit]
        if lacking := next((edit for edit in edits if not configuration.is_in_place(edit)), None):
            self._say(f"Nothing was changed. Put those lines in {lacking.path}, and run this again.", "warning")
        return not lacking

    def apply(self, report: Report, book: Rulebook, examine: Callable[[], Report]) -> tuple[int, Report]:
        """Returns the exit status, and the report of the environment as it is left."""
        planned, patient = planning.plan(report, book), Patient(report.facts)
        self._write(plan.text(planned, self._console, applying=True))
        if not self._ready(planned):
            wanted = any(step.automatic or not step.findings for step in planned.plan.steps)
            return int(wanted or report.verdict in ("error", "unknown")), report
        transaction = Transaction(planned.plan.operations, patient)
        replaces = any(step.automatic and step.fix.install for step in planned.plan.steps)
        for each in transaction.before.packages:
            if replaces and each.name == "torch" and not reversal.can_be_fetched(each):
                self._say(f"torch {each.version} is on no index: going back would need your own copy.", "warning")
        if not self._agreed("Run the package commands?"):
            return 1, report
        transaction.record()
        self._way_back(patient, "What is installed now has been recorded. To go back:")
        outcome = self._run(transaction, patient)
        if not outcome.ok:
            if outcome.changed:
                self._way_back(patient, "The repair is half done. Run it again, or go back:")
            else:
                self._say("The same packages are installed as before.")
            return outcome.interrupted or 1, report
        self._say("Checking again", "bold")
        after = examine()
        return self._account(planned, planning.plan(after, book), outcome), after

    def _account(self, before: PlannedReport, after: PlannedReport, outcome: Outcome) -> int:
        earlier, targets = {each.id for each in before.findings}, before.plan.targets
        alarms = [each for each in after.findings if each.severity != "info"]
        awaited = any(step.needs_driver for step in before.plan.steps)
        left = [
            e.id for e in alarms if e.id in targets or (e.severity == "error" and e.id not in earlier and not awaited)
        ]
        # A check that was cut short has shown nothing to be gone.
        repaired = not left and after.verdict != "unknown" and "probe-failed" not in {each.id for each in alarms}
        if repaired:
            cleared = f"Repaired {listing(sorted(targets))}" if targets else "Installed"
            self._say(f"{cleared}. {after.headline}.", "ok" if after.verdict == "ok" else "warning", apart=True)
        else:
            reason = f"still finds {listing(left)}" if left else "did not finish"
            self._say(f"The packages were installed, but the check {reason}.", "error", apart=True)
        if after.plan.steps:
            page = Page(self._console)
            page.prose("What is left to do:")
            plan.steps(page, after)
            page.blank()
            self._write(page.text())
        if outcome.changed and not repaired:
            self._way_back(Patient(before.facts))
        return int(not repaired)

    def undo(self, report: Report) -> int:
        patient, python = Patient(report.facts), report.facts.python
        path, snapshot = snapshots.latest(python)
        now = snapshots.take(python)
        operations = reversal.way_back(snapshot, now.packages)
        files = [name for name, text in snapshot.files.items() if now.files.get(name, text) != text]
        commands = Commands(patient)
        if operations and commands.tools.installer == "pixi":  # it installs nothing but what its files say
            operations = [Operation("pip", "sync", [])]
            commands.operate(operations[0])
        else:
            for each in operations:
                commands.run(*commands.tools.direct(each))
        if not operations and not files:
            path.rename(path.with_suffix(".undone"))
            self._say("The environment is already as it was before the last repair.")
            return 0
        restoring = f" It also puts back {listing(files)}." if files else ""
        self._say(f"This goes back to what was installed before the last repair.{restoring}", commands=commands.lines)
        transaction = Transaction(operations, patient, undoing=True)
        if not self._agreed("Go back?"):
            return 1
        transaction.record()
        snapshots.restore_files(snapshot, python)
        outcome = self._run(transaction, patient)
        if not outcome.ok:
            self._way_back(patient, "The record is kept. To try again:")
            return outcome.interrupted or 1
        if snapshot.history_start is not None and (undo_start := now.history_start) is not None:
            conda_history.forget(python, snapshot.history_start, snapshot.history_end or undo_start, undo_start)
        path.rename(path.with_suffix(".undone"))
        self._say("The packages are as they were before the repair.", "ok", apart=True)
        return 0
