"""envdoctor scan"""

import contextlib
import getpass
import os
import platform
from typing import TYPE_CHECKING, Any

import click

from envdoctor.base.errors import InputError
from envdoctor.cli import reporting

if TYPE_CHECKING:
    from envdoctor.model.facts import Machine
    from envdoctor.model.report import Report


class ListingPresenter(reporting.Presenter):
    """In a terminal, the findings of one rule are listed together."""

    def text(self, report: "Report") -> str:
        from envdoctor.render import listing

        return listing.render(report, self.destination.console(), self.verbose)


def _identity() -> "Machine":
    """The names that redaction removes from paths and code."""
    from envdoctor.model.facts import Machine

    user = None
    with contextlib.suppress(OSError, KeyError, ImportError):
        user = getpass.getuser()
    return Machine(hostname=platform.node() or None, user=user, home=os.path.expanduser("~"))


@click.command(short_help="Find GPU mistakes in source, without running it.")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@reporting.report_options
def scan(paths: tuple[str, ...], **common: Any) -> int:
    """Reads Python files, notebooks and folders, by default the current one, and finds mistakes in how they use
    the GPU. It runs nothing, needs no PyTorch, and honours .gitignore.

    The comment `# envdoctor: ignore[ID]` silences a finding on its line.
    """
    from envdoctor import pipeline
    from envdoctor.knowledge import rulebook
    from envdoctor.model.facts import Facts, Machine, Options
    from envdoctor.sources.scan import survey

    presenter = ListingPresenter(**common)
    book = rulebook.load(presenter.rule_files)
    read, observations = survey([os.path.expanduser(each) for each in paths] or ["."])
    if not read.files and not read.skipped:
        raise InputError(f"there is no Python file or notebook in {', '.join(paths) or 'this folder'}")
    machine = _identity() if presenter.redact else Machine()
    facts = Facts(Options(ignore=presenter.ignored), machine, observations=observations, scan=read, source="scan")
    return presenter.show(pipeline.report(facts, book, presenter.redact), book)
