"""The way from a command's options to a report on a live machine: this one, or those that a launcher reaches."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from envdoctor import api
from envdoctor.cli.progress import progress, remote_progress
from envdoctor.cli.reporting import Presenter
from envdoctor.sources.probing import interpreter, kit

if TYPE_CHECKING:
    from envdoctor.knowledge.rulebook import Rulebook
    from envdoctor.model.report import Report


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
