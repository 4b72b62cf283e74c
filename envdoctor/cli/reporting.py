"""What the commands that report have in common: their options, and how a report is written."""

from collections.abc import Callable
from functools import reduce
from importlib import import_module
from typing import TYPE_CHECKING

import click

from envdoctor.base.errors import InputError
from envdoctor.base.limits import DEFAULT_TIMEOUT_S
from envdoctor.cli import options
from envdoctor.cli.output import Destination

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
