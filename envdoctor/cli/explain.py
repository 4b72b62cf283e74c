"""envdoctor explain"""

import sys
from typing import Any

import click

from envdoctor.base.errors import InputError
from envdoctor.cli import options, reporting


@click.command(short_help="Diagnose a ticket, or pasted text.")
@click.argument("names", metavar="FILE...", nargs=-1, shell_complete=options.paths)
@options.require_gpu
@options.building
@options.installer
@reporting.report_options
def explain(names: tuple[str, ...], require_gpu: bool, building: bool, installer: Any, **common: Any) -> int:
    """Diagnoses a machine from an envdoctor ticket, or from whatever was pasted: collect_env, nvidia-smi,
    package lists, tracebacks, a notebook. Several files describe one machine, and - is stdin.

    With --format markdown, the result is a reply that is ready to post.
    """
    from envdoctor import pipeline
    from envdoctor.knowledge import rulebook
    from envdoctor.model.facts import Options
    from envdoctor.sources import files

    if not names and sys.stdin and sys.stdin.isatty():
        raise InputError("give a file to explain, or - to paste the text here")
    presenter = reporting.Presenter(**common)
    book = rulebook.load(presenter.rule_files)
    texts = [(files.label(name), files.load(name)) for name in names or ["-"]]
    flags = Options(ignore=presenter.ignored, require_gpu=require_gpu, building=building, installer=installer)
    return presenter.show(pipeline.explain(texts, book, presenter.redact, flags), book)
