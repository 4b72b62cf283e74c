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

if TYPE_CHECKING:
    from rich.console import Console

    from envdoctor.knowledge.rulebook import Rulebook
    from envdoctor.model.facts import Facts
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
        """The terminal may have hung up, and that must not change the exit status."""
        try:
            # A progress bar leaves the cursor in mid-line.
            click.echo(("\n" if sys.stderr.isatty() else "") + text, nl=False, err=True, color=True)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def _say(message: str) -> None:
    StandardError().write(f"envdoctor: {inert(message)}\n")


def _die_of(number: int) -> None:
    """As the program did: a shell tells that from an exit, and after Ctrl-C leaves a loop only then."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)


def _present(facts: "Facts", book: "Rulebook", presenter: reporting.Presenter) -> int:
    from envdoctor import pipeline

    report = pipeline.report(facts, book, presenter.redact)
    try:
        judged = presenter.show(report, book)
    except InputError as error:  # the run cannot be had again
        _say(f"{error}; here it is instead")
        presenter.destination = StandardError()
        judged = presenter.show(report, book)
    if presenter.destination.path and sys.stderr.isatty():
        _say(f"{report.headline}. The report is in {presenter.destination.path}")
    return judged


def _watch(command: Sequence[str], duration: float | None, presenter: reporting.Presenter) -> tuple["Ending", int]:
    """How the program ended, and the exit status that the findings call for."""
    from envdoctor.knowledge import rulebook
    from envdoctor.sources.run import collected, gauges, job, relay

    book = rulebook.load(presenter.rule_files)  # first, so that a bad file does not cost a run
    with job.workplace() as folder, relay.relaying(folder) as signals:
        with gauges.sampling() as sampled:
            outcome = job.run(command, folder, signals, duration, _say)
        try:
            facts = collected.facts_of(command, folder, outcome, sampled, presenter.ignored, book)
            return outcome, _present(facts, book, presenter)
        except Exception as error:  # what comes after the program in a job depends on its status, not on ours
            _say(f"there is no report, for a fault in envdoctor; please report it: {error!r}")
            return outcome, 1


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
    presenter = reporting.Presenter(**common)
    if common["output"] is None:
        presenter.destination = StandardError()
    outcome, judged = _watch(command, duration, presenter)
    if outcome.status >= 0:
        return outcome.status or (judged if common["strict"] else 0)
    if outcome.stopped_by != "duration":
        _die_of(-outcome.status)
    return 128 - outcome.status
