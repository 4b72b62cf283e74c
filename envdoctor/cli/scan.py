"""envdoctor scan"""

import os
from typing import Any

import click

from envdoctor.base.errors import InputError
from envdoctor.cli import options, reporting


@click.command(short_help="Find GPU mistakes in source, without running it.")
@click.argument("paths", metavar="[PATH]...", nargs=-1, shell_complete=options.paths)
@reporting.report_options
def scan(paths: tuple[str, ...], **common: Any) -> int:
    """Reads Python files, notebooks and folders, by default the current one, and finds mistakes in how they use
    the GPU. It runs nothing, needs no PyTorch, and honours .gitignore.

    The comment `# envdoctor: ignore[ID]` silences a finding on its line.
    """
    from envdoctor import pipeline
    from envdoctor.knowledge import rulebook
    from envdoctor.model.facts import Facts, Machine, Options
    from envdoctor.redact.names import this_user
    from envdoctor.sources.scan import survey

    presenter = reporting.Presenter(**common)
    book = rulebook.load(presenter.rule_files)
    read, observations = survey([os.path.expanduser(path) for path in paths] or ["."])
    if not read.files and not read.skipped:
        raise InputError(f"there is no Python file or notebook in {', '.join(paths) or 'this folder'}")
    machine = this_user() if presenter.redact else Machine()
    facts = Facts(Options(ignore=presenter.ignored), machine, observations=observations, scan=read, source="scan")
    return presenter.show(pipeline.report(facts, book, presenter.redact), book)
