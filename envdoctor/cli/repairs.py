"""What `fix --apply` and `fix --undo` show and ask."""

import sys
from collections.abc import Callable

import click
from rich.console import Console

from envdoctor.base.errors import InputError
from envdoctor.base.text import listing
from envdoctor.cli.output import Destination
from envdoctor.fixes import shell
from envdoctor.fixes.commands import Commands
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.machine import Patient
from envdoctor.model.plan import PlannedReport
from envdoctor.model.report import Report
from envdoctor.render.document import Block, Code, Prose, Quote
from envdoctor.render.formats import terminal
from envdoctor.render.views import plan as plan_view
from envdoctor.repair import apply, planning
from envdoctor.repair.staging import Action
from envdoctor.repair.transaction import Outcome
from envdoctor.repair.undo import Undo

GAP = Prose("")


class Dialogue:
    """The talk with the user. It goes to stdout, unless that is to hold a report in another format."""

    def __init__(self, report: Report, on_stderr: bool, yes: bool) -> None:
        self._report, self._patient = report, Patient(report.facts)
        self._on_stderr, self._yes = on_stderr, yes
        self._stdout = Destination(None)
        self._console = Console(stderr=True) if on_stderr else self._stdout.console()

    def _write(self, text: str) -> None:
        if self._on_stderr:
            click.echo(text, err=True, nl=False)
        else:
            self._stdout.write(text)

    def _say(self, *blocks: Block) -> None:
        self._write(terminal.write_blocks(blocks, self._console))

    def _command(self, words: list[str]) -> Code:
        return Code([shell.join(words, Commands(self._patient).shell)])

    def _agreed(self, question: str) -> bool:
        if self._yes:
            return True
        if not (sys.stdin and sys.stdin.isatty()):
            raise InputError("there is no terminal to ask on, so nothing was changed. Add --yes to go ahead")
        agreed = click.confirm(question, err=True)
        if not agreed:
            self._say(Prose("Nothing was changed."))
        return agreed

    def _starting(self, action: Action, number: int, total: int) -> None:
        self._say(Prose(f"[{number}/{total}] {action.title}", "bold"))

    def _say_why_not(self, outcome: Outcome) -> None:
        if failure := outcome.failure:
            reason = Prose(f"{failure.action.title} failed: {failure.reason}.", "error")
            self._say(GAP, reason, self._command(failure.action.argv), *map(Quote, failure.output))
        else:
            self._say(GAP, Prose("Interrupted.", "error"))

    def _way_back(self, text: str) -> None:
        python = self._patient.facts.python.executable or ""
        self._say(Prose(text), self._command(["envdoctor", "fix", "--undo", "--python", python]))

    def _is_ready(self, planned: PlannedReport) -> bool:
        if not planned.plan.operations:
            if planned.plan.steps:
                self._say(Prose("Nothing was changed: --apply runs none of these steps."))
            return False
        if edit := apply.missing_edit(planned.plan):
            self._say(Prose(f"Nothing was changed. Put those lines in {edit.path}, and run this again.", "warning"))
        return edit is None

    def apply(self, book: Rulebook, examine: Callable[[], Report]) -> tuple[int, Report]:
        """Returns the exit status, and the report of the environment as it is left."""
        report = self._report
        planned = apply.current_plan(report, book, report.facts.python)
        self._write(terminal.write(plan_view.to_apply(planned), self._console) + "\n")
        if not self._is_ready(planned):
            wanted = any(step.automatic or not step.findings for step in planned.plan.steps)
            return int(wanted or report.verdict in ("error", "unknown")), report

        transaction = apply.transaction(planned)
        for torch in apply.irreplaceable(planned.plan, transaction.before):
            self._say(Prose(f"torch {torch.version} is on no index: going back would need your own copy.", "warning"))
        if not self._agreed("Run the package commands?"):
            return 1, report
        transaction.record()
        self._way_back("What is installed now has been recorded. To go back:")
        outcome = transaction.run(self._starting)
        if not outcome.ok:
            self._say_why_not(outcome)
            if outcome.changed:
                self._way_back("The repair is half done. To finish it, run the same command again. To go back:")
            else:
                self._say(Prose("The same packages are installed as before."))
            return outcome.interrupted or 1, report

        self._say(Prose("Checking again", "bold"))
        after = examine()
        return self._conclude(planned, planning.plan(after, book), outcome), after

    def _conclude(self, before: PlannedReport, after: PlannedReport, outcome: Outcome) -> int:
        result = apply.result(before, after)
        if result.repaired and result.others:
            self._say(
                GAP,
                Prose(
                    f"The packages were installed, but that is not enough: the check finds {listing(result.others)}.",
                    "error",
                ),
            )
        elif result.repaired:
            cleared = f"Repaired {listing(sorted(before.plan.targets))}" if before.plan.targets else "Installed"
            self._say(GAP, Prose(f"{cleared}. {after.headline}.", "ok" if after.verdict == "ok" else "warning"))
        else:
            reason = f"still finds {listing(result.left)}" if result.left else "did not finish"
            self._say(GAP, Prose(f"The packages were installed, but the check {reason}.", "error"))
        if after.plan.steps:
            self._say(Prose("What is left to do:"), *plan_view.steps(after), GAP)
        if outcome.changed and not result.repaired:
            self._way_back("To go back:")
        return int(not result.repaired or bool(result.others))

    def undo(self) -> int:
        undo = Undo(self._patient)
        if not undo.needed:
            undo.retire_record()
            self._say(Prose("The environment is already as it was before the last repair."))
            return 0
        text = "This goes back to what was installed before the last repair."
        if undo.files:
            text += f" It also puts back {listing(undo.files)}."
        self._say(Prose(text), Code(undo.commands))
        if not self._agreed("Go back?"):
            return 1
        outcome = undo.run(self._starting)
        if not outcome.ok:
            self._say_why_not(outcome)
            self._way_back("The record is kept. To try again:")
            return outcome.interrupted or 1
        self._say(GAP, Prose("The packages are as they were before the repair.", "ok"))
        return 0
