"""What the commands that report have in common: their options, and the way from those to a report."""

from collections.abc import Callable
from functools import reduce
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from envdoctor import api
from envdoctor.base.errors import InputError
from envdoctor.base.limits import DEFAULT_TIMEOUT_S
from envdoctor.cli import options
from envdoctor.cli.output import Destination, progress, remote_progress
from envdoctor.sources.probing import interpreter

if TYPE_CHECKING:
    from envdoctor.knowledge.rulebook import Rulebook
    from envdoctor.model.fleet import Fleet
    from envdoctor.model.report import Report

SUFFIXES = {".json": "json", ".md": "markdown", ".html": "html", ".htm": "html"}
PROBING = [
    click.option(
        "--python",
        metavar="PATH",
        help="The interpreter or environment to examine. By default: the active one, ./.venv, "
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
    click.option("--ignore", metavar="ID", multiple=True, help="Leave out a finding. Repeatable."),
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
        self.ignored = [name for each in ignore for name in each.split(",")]
        self.verbose, self.rule_files, self._strict = verbose, rule_files, strict
        self.postscript = ""

    def text(self, report: "Report") -> str:
        """One machine's report for a terminal, and after it the postscript."""
        from envdoctor.render import terminal
        from envdoctor.render.page import Page

        page = Page(console := self.destination.console())
        page.prose(self.postscript, style="dim")
        return terminal.render(report, console, self.verbose) + (page.text() if self.postscript else "")

    def warn_of_unknown_ids(self, book: "Rulebook") -> None:
        for name in self.ignored:
            if name not in book.rules:
                click.echo(f"envdoctor: --ignore {name!r} has no effect: there is no such rule", err=True)

    def show(self, report: "Report | Fleet", book: "Rulebook") -> int:
        """Writes the report, and returns the exit status."""
        self.warn_of_unknown_ids(book)
        if report.schema == "envdoctor.fleet/1":
            from envdoctor.render import fleet

            text = fleet.render(report, self.form, self.destination.console(), self.verbose)
        elif self.form == "text":
            text = self.text(report)
        else:
            text = {"json": report.to_json, "markdown": report.to_markdown, "html": report.to_html}[self.form]()
        self.destination.write(text)
        return report.exit_status(self._strict)


def probe(
    asked: dict[str, Any], python: str | None, timeout: float, presenter: Presenter
) -> tuple["Report", "Rulebook"]:
    """Examines this machine. `asked` holds the command's own options."""
    examination = api.Examination(interpreter.choose(python), asked | {"timeout": timeout, "ignore": presenter.ignored})
    with progress(timeout) as show, examination:
        # Whatever can be loaded while the probes run costs no time.
        book = examination.load_rules(presenter.rule_files)
        if presenter.form == "text":
            import_module("envdoctor.render.terminal")
        return examination.report(book, presenter.redact, show), book


def _examine_remote(
    asked: dict[str, Any], via: tuple[str, ...], python: str | None, timeout: float, presenter: Presenter
) -> int:
    from envdoctor.sources.remote.dispatch import Dispatch

    dispatch = Dispatch(via, python, asked | {"timeout": timeout, "ignore": presenter.ignored})
    # A bad rule file must not cost a place in a queue. Otherwise the rules load while the probes run.
    book = api.load_rules(presenter.rule_files) if presenter.rule_files else None
    with remote_progress(timeout) as show, dispatch:
        from envdoctor import pipeline
        from envdoctor.render.outline import WHERE
        from envdoctor.sources.remote import answers

        book = book or api.load_rules(())
        heard = dispatch.answers(show)
    machines, unreached = answers.read(heard)
    if len(heard) > 1:
        return presenter.show(pipeline.fleet(machines, unreached, book, presenter.redact), book)
    report = pipeline.report(machines[0].facts, book, presenter.redact)
    where = f" {WHERE}" if report.verdict != "ok" else ""
    presenter.postscript = f"This is {heard[0].host}, via `{heard[0].via}`.{where}"
    return presenter.show(report, book)


def examine(asked: dict[str, Any], python: str | None, timeout: float, via: tuple[str, ...] = (), **common: Any) -> int:
    presenter = Presenter(**common)
    if via:
        return _examine_remote(asked, via, python, timeout, presenter)
    return presenter.show(*probe(asked, python, timeout, presenter))
