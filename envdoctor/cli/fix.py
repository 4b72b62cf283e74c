"""envdoctor fix"""

import re
from typing import TYPE_CHECKING, Any

import click

from envdoctor.base.errors import InputError
from envdoctor.cli import examining, options, reporting
from envdoctor.sources.probing.request import package_names

if TYPE_CHECKING:
    from envdoctor.knowledge.rulebook import Rulebook
    from envdoctor.model.plan import PlannedReport
    from envdoctor.model.report import Report


def _show(report: "Report", book: "Rulebook", presenter: reporting.Presenter) -> "PlannedReport":
    from envdoctor import pipeline
    from envdoctor.render.views import plan
    from envdoctor.repair import apply

    python = report.facts.python
    if presenter.redact:
        report = pipeline.report(report.facts, book, redact=True)
    planned = apply.current_plan(report, book, python)
    presenter.write(planned, lambda audience: plan.document(planned, audience))
    return planned


@click.command(short_help="Plan the repair, and carry it out if asked.")
@options.packages
@click.option("--apply", is_flag=True, help="Run the plan's package commands, after asking.")
@click.option("--undo", is_flag=True, help="Go back to the packages from before the last --apply, after asking.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--torch", metavar="VERSION", help="Install this release, such as 2.9, 2.9.1 or 2.9.1+cu128.")
@options.installer
@options.require_gpu
@options.building
@reporting.common_options
def fix(
    packages: tuple[str, ...],
    apply: bool,
    undo: bool,
    yes: bool,
    torch: str | None,
    installer: str | None,
    require_gpu: bool,
    building: bool,
    python: str | None,
    timeout: float,
    **common: Any,
) -> int:
    """Gives one plan for all that check finds, in your own installer. With no PyTorch yet, it is the first install.

    Each PACKAGE, such as vllm, is tried on the GPU, and made to work too.
    It changes nothing without --apply or --undo, and never runs sudo.
    """
    if undo and (apply or torch):
        raise InputError(f"--undo and {'--apply' if apply else '--torch'} contradict each other")
    if yes and not (apply or undo):
        raise InputError("--yes needs --apply or --undo")
    if torch is not None and not re.fullmatch(r"\d+\.\d+(\.\d+)?(\+[a-z0-9.]+)?", torch):
        raise InputError(f"--torch {torch}: give a release, such as 2.9, 2.9.1 or 2.9.1+cu128")
    presenter = reporting.Presenter(**common)
    asked: dict[str, Any] = {
        "require_gpu": require_gpu,
        "building": building,
        "installer": installer,
        "torch": torch,
        "quick": undo,
    }
    asked["packages"] = package_names(packages)

    def examine() -> tuple["Report", "Rulebook"]:
        # Commands are run from the real facts. Only what is shown is redacted.
        return examining.probe(asked, python, timeout, presenter, redact=False)

    report, book = examine()
    presenter.warn_of_unknown_ids(book)
    if not (apply or undo):
        return _show(report, book, presenter).exit_status(common["strict"])

    from envdoctor.cli.repairs import Dialogue
    from envdoctor.repair import snapshots

    dialogue = Dialogue(report, on_stderr=presenter.form != "text", yes=yes)
    with snapshots.locked(report.facts.python):
        if undo:
            return dialogue.undo()
        status, report = dialogue.apply(book, lambda: examine()[0])
    if presenter.form != "text" or presenter.destination.path:
        _show(report, book, presenter)
    return status or (report.exit_status(strict=True) if common["strict"] else 0)
