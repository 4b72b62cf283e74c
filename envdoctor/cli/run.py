"""envdoctor run"""

import os
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from envdoctor.base.errors import InputError
from envdoctor.base.text import inert
from envdoctor.cli import options, reporting
from envdoctor.cli.output import Destination
from envdoctor.cli.progress import progress

if TYPE_CHECKING:
    from rich.console import Console

    from envdoctor.knowledge.rulebook import Rulebook
    from envdoctor.model.report import Report
    from envdoctor.sources.run.job import Ending


class StandardError(Destination):
    """Where the report goes by default, since stdout is the program's."""

    def __init__(self) -> None:
        super().__init__(None)

    def console(self) -> "Console":
        from rich.console import Console

        plain = os.environ.get("NO_COLOR") or Console(stderr=True).legacy_windows
        return Console(stderr=True, color_system=None if plain else "auto")

    def write(self, text: str) -> None:
        """Writes what can be written. A full disk or a terminal that has hung up must not change the exit status."""
        if sys.stderr.isatty():  # a progress bar leaves the cursor in mid-line
            text = "\n" + text
        try:
            click.echo(text, nl=False, err=True, color=True)
        except OSError:
            # Or Python would fail again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def _say(message: str) -> None:
    StandardError().write(f"envdoctor: {inert(message)}\n")


def _die_of(number: int) -> None:
    """Ends by the signal that ended the program. After Ctrl-C, a shell leaves a loop only for such an end."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)


def _present(report: "Report", book: "Rulebook", presenter: reporting.Presenter) -> None:
    try:
        presenter.show(report, book)
    except InputError as error:  # the run cannot be had again
        _say(f"{error}; here it is instead")
        presenter.destination = StandardError()
        presenter.show(report, book)
    if presenter.destination.path and sys.stderr.isatty():
        _say(f"{report.headline}. The report is in {presenter.destination.path}")


def _home() -> str:
    """Returns the folder from which the report shows paths."""
    try:
        return os.getcwd()
    except OSError:  # it has been deleted
        return os.devnull


def _watch(command: Sequence[str], duration: float | None, presenter: reporting.Presenter) -> tuple["Ending", bool]:
    """Runs the command and reports on it. Returns how it ended, and whether the report has a warning or an error."""
    from envdoctor import pipeline
    from envdoctor.knowledge import rulebook
    from envdoctor.sources.run import examination, facts, gauges, job, relay, stalls

    book = rulebook.load(presenter.rule_files)  # first, so that a bad file does not cost a run
    home = _home()
    with job.workplace() as folder, relay.relaying(folder) as signals:
        with gauges.sampling() as sampled:
            notices = stalls.Notices(folder, home, _say)
            outcome = job.Job(command, folder, signals, _say).wait(duration, notices.look)
        alarmed = True
        try:
            examiner = examination.Examiner(folder, lambda: not signals.received.empty(), progress)
            known = facts.Recording(command, folder, home, outcome, sampled).facts(presenter.ignored, book, examiner)
            report = pipeline.report(known, book, presenter.redact)
            alarmed = bool(report.exit_status(strict=True))
            _present(report, book, presenter)
        except Exception as error:  # what comes after the program in a job depends on its status, not on ours
            _say(f"there is no report, for a fault in envdoctor; please report it: {error!r}")
        return outcome, alarmed


@click.command(
    short_help="Run a script unchanged, and say what slows it.", context_settings={"allow_interspersed_args": False}
)
@click.argument("command", metavar="-- COMMAND...", nargs=-1, shell_complete=options.paths, type=click.UNPROCESSED)
@click.option("--duration", metavar="SECONDS", type=float, help="Stop the program after this long, as Ctrl-C would.")
@reporting.report_options
def run(command: tuple[str, ...], duration: float | None, **common: Any) -> int:
    """Runs a command, such as `python train.py` or `torchrun ...`, watches its steps, and names the lines that cost
    time or memory. If the program dies, its error is diagnosed.

    The report goes to stderr, or into --output. The exit status is the program's; with --strict it is 1 where the
    program succeeded and there is a warning or an error.
    """
    if not command:
        raise InputError("give the command to run: envdoctor run -- python train.py")
    if duration is not None and not duration > 0:
        raise InputError(f"--duration must be above 0 seconds, not {duration:g}")
    if sys.stderr is None:  # it was closed, as by 2>&-
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    presenter = reporting.Presenter(**common)
    if common["output"] is None:
        presenter.destination = StandardError()
    outcome, alarmed = _watch(command, duration, presenter)
    if outcome.status == 0 and alarmed and common["strict"]:
        return 1
    if outcome.status >= 0:
        return outcome.status
    if outcome.stopped_by != "duration":
        _die_of(-outcome.status)
    return 128 - outcome.status
