"""What the commands that report have in common: their options, and the way from those to a report."""

import os
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from envdoctor import api
from envdoctor.base.errors import InputError
from envdoctor.base.limits import DEFAULT_TIMEOUT_S
from envdoctor.cli import options
from envdoctor.cli.output import Destination
from envdoctor.cli.progress import progress, remote_progress
from envdoctor.sources.probing import interpreter, kit

if TYPE_CHECKING:
    from envdoctor.knowledge.rulebook import Rulebook
    from envdoctor.model.comparison import Comparison
    from envdoctor.model.fleet import Fleet
    from envdoctor.model.report import Report
    from envdoctor.render.document import Audience, Document

SUFFIXES = {".json": "json", ".md": "markdown", ".html": "html", ".htm": "html"}
PROBING = [
    click.option(
        "--python",
        metavar="PATH",
        shell_complete=options.paths,
        help="The interpreter, environment or portable application to examine. By default: the active one, ./.venv, "
        "envdoctor's own if it has torch, or the first on PATH.",
    ),
    click.option(
        "--timeout",
        metavar="SECONDS",
        type=float,
        default=DEFAULT_TIMEOUT_S,
        help="For all probes together. [default: 90]",
    ),
]
FORMATTING = [
    click.option(
        "--format",
        "form",
        type=click.Choice(["text", "json", "markdown", "html"]),
        metavar="FORMAT",
        help="text, json, markdown or html. All but text are redacted.",
    ),
    options.as_json,
    options.output,
    click.option(
        "--verbose", "-v", is_flag=True, help="Show infos in full, and the details that are otherwise left out."
    ),
    options.rule_files,
    click.option("--no-redact", is_flag=True, help="Keep names, paths and UUIDs in a ticket."),
]
JUDGING = [
    click.option(
        "--ignore",
        metavar="ID",
        shell_complete=options.finding_ids,
        multiple=True,
        help="Leave out a finding. Repeatable.",
    ),
    click.option("--strict", is_flag=True, help="Exit with 1 on a warning too."),
]

Command = Callable[..., int]


def _all_of(decorators: list[Callable[[Command], Command]]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(decorators), command)


common_options = _all_of([*PROBING, *FORMATTING, *JUDGING])
report_options = _all_of([*FORMATTING, *JUDGING])
comparison_options = _all_of([*PROBING, *FORMATTING])


class Presenter:
    """Takes the options about output, and refuses bad ones before any work is done."""

    def __init__(
        self,
        form: str | None,
        as_json: bool,
        output: str | None,
        verbose: bool,
        rule_files: tuple[str, ...],
        no_redact: bool,
        ignore: tuple[str, ...] = (),
        strict: bool = False,
    ) -> None:
        if as_json and form not in (None, "json"):
            raise InputError(f"--json and --format {form} contradict each other")
        self.destination = Destination(output)
        path = self.destination.path
        self.form = "json" if as_json else form or SUFFIXES.get(path.suffix if path else "", "text")
        self.redact = self.form != "text" and not no_redact
        self.ignored = [name for names in ignore for name in names.split(",")]
        self.verbose, self.rule_files, self._strict = verbose, rule_files, strict

    def warn_of_unknown_ids(self, book: "Rulebook") -> None:
        for name in self.ignored:
            if name not in book.rules:
                click.echo(f"envdoctor: --ignore {name!r} has no effect: there is no such rule", err=True)

    def write(self, result: "Report | Fleet | Comparison", view: "Callable[[Audience], Document]") -> None:
        """Writes a result as JSON, or the document that `view` makes of it in any other format."""
        from envdoctor.render.document import Audience

        if self.form == "json":
            text = result.to_json()
        elif self.form == "text":
            from envdoctor.render.formats import terminal

            text = terminal.write(view(Audience(verbose=self.verbose)), self.destination.console())
        else:
            writer = import_module(f"envdoctor.render.formats.{self.form}")
            text = writer.write(view(Audience(ticket=True, verbose=self.verbose)))
        self.destination.write(text)

    def show(self, result: "Report | Fleet", book: "Rulebook", postscript: str | None = None) -> int:
        """Writes a report, and returns the exit status. A `postscript` is not redacted, so only a terminal has it."""

        def view(audience: "Audience") -> "Document":
            if result.schema == "envdoctor.fleet/1":
                from envdoctor.render.views import fleet

                return fleet.document(result, audience)
            from envdoctor.render.views import report

            document = report.document(result, audience)
            if postscript and not audience.ticket:
                return document._replace(footer=[*document.footer, postscript])
            return document

        self.warn_of_unknown_ids(book)
        self.write(result, view)
        return result.exit_status(self._strict)


def _site_rules(presenter: Presenter) -> "Rulebook | None":
    """Loads the rules before the probes start, if a site has its own: they may name packages, or have a mistake."""
    return api.load_rules(presenter.rule_files) if presenter.rule_files else None


def _leave_a_deleted_folder() -> None:
    """Goes to the root if the working folder is gone, since no probe could start in it."""
    try:
        os.getcwd()
    except OSError:
        os.chdir(os.sep)


def probe(
    asked: dict[str, Any], python: str | None, timeout: float, presenter: Presenter, redact: bool
) -> tuple["Report", "Rulebook"]:
    """Examines this machine. `asked` holds the command's own options."""
    book = _site_rules(presenter)
    _leave_a_deleted_folder()
    options = asked | {"timeout": timeout, "ignore": presenter.ignored}
    examination = api.Examination(interpreter.choose(python), options, book)
    with progress(timeout) as show, examination:
        # Whatever can be loaded while the probes run costs no time.
        book = book or api.load_rules(())
        if presenter.form == "text":
            import_module("envdoctor.render.formats.terminal")
            import_module("envdoctor.render.views.report")
        return examination.report(book, redact, show), book


def _examine_remote(
    asked: dict[str, Any], via: tuple[str, ...], python: str | None, timeout: float, presenter: Presenter
) -> int:
    from envdoctor.sources.remote.dispatch import Dispatch

    book = _site_rules(presenter)
    dispatch = Dispatch(via, python, asked | {"timeout": timeout, "ignore": presenter.ignored}, kit.installed(book))
    with remote_progress(timeout) as show, dispatch:
        from envdoctor import pipeline
        from envdoctor.render.views.fleet import WHERE
        from envdoctor.sources.remote import answers

        book = book or api.load_rules(())
        heard = dispatch.answers(show)
    machines, unreached = answers.read(heard)
    if len(heard) > 1:
        return presenter.show(pipeline.fleet(machines, unreached, book, presenter.redact), book)
    report = pipeline.report(machines[0].facts, book, presenter.redact)
    where = f" {WHERE}" if report.verdict != "ok" else ""
    return presenter.show(report, book, f"This is {heard[0].host}, via `{heard[0].via}`.{where}")


def examine(asked: dict[str, Any], python: str | None, timeout: float, via: tuple[str, ...] = (), **common: Any) -> int:
    presenter = Presenter(**common)
    if via:
        return _examine_remote(asked, via, python, timeout, presenter)
    return presenter.show(*probe(asked, python, timeout, presenter, presenter.redact))
