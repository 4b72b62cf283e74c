"""The examination from start to end: probes, facts, rules, report."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from envdoctor.base.limits import DEFAULT_MODEL, DEFAULT_TIMEOUT_S
from envdoctor.sources.probing import interpreter, kit
from envdoctor.sources.probing.processes import Progress
from envdoctor.sources.probing.request import bench_options, check_timeout, collective_options, package_names
from envdoctor.sources.probing.survey import Survey

if TYPE_CHECKING:
    from envdoctor.knowledge.rulebook import Rulebook
    from envdoctor.model.fleet import Fleet
    from envdoctor.model.report import Report

PathLike = str | os.PathLike[str]


def check(
    python: PathLike | None = None,
    *,
    packages: Iterable[str] = (),
    quick: bool = False,
    require_gpu: bool = False,
    building: bool = False,
    timeout: float = DEFAULT_TIMEOUT_S,
    ignore: Iterable[str] = (),
    rules: Iterable[PathLike] = (),
    redact: bool = True,
) -> "Report":
    """Diagnoses this machine, as `envdoctor check --json` does. torch is never imported into this process.

    `python` is an interpreter or an environment. By default it is the calling interpreter if that has torch,
    and otherwise the one that the command would choose. `packages` are imported in a child, and tried on the GPU.
    Raises InputError for an argument that cannot be used.
    """
    names = package_names([packages] if isinstance(packages, str) else packages)
    options = {"packages": names, "quick": quick, "require_gpu": require_gpu, "building": building, "timeout": timeout}
    return _examine(python, options, ignore, rules, redact)


def bench_transfer(
    python: PathLike | None = None,
    *,
    model: str = DEFAULT_MODEL,
    device: str = "auto",
    repeat: int | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
    ignore: Iterable[str] = (),
    rules: Iterable[PathLike] = (),
    redact: bool = True,
) -> "Report":
    """Times `model.to(device)` in a fresh process, as `envdoctor bench-transfer --json` does. See also `check`."""
    return _examine(python, bench_options(model, device, repeat) | {"timeout": timeout}, ignore, rules, redact)


def bench_collective(
    python: PathLike | None = None,
    *,
    via: Iterable[str] = (),
    backend: str | None = None,
    ranks: int | None = None,
    quick: bool = False,
    timeout: float = DEFAULT_TIMEOUT_S,
    ignore: Iterable[str] = (),
    rules: Iterable[PathLike] = (),
    redact: bool = True,
) -> "Report | Fleet":
    """Runs a checked and timed all-reduce, as `envdoctor bench-collective --json` does. See also `check`.

    If the launchers in `via` reach several machines, the result is their summary. Either has the `collective`.
    """
    from envdoctor import pipeline
    from envdoctor.sources.collective import session

    asked = collective_options(backend, ranks, quick)
    asked |= {"timeout": timeout, "ignore": [ignore] if isinstance(ignore, str) else list(ignore)}
    book = load_rules([rules] if isinstance(rules, str | os.PathLike) else rules)
    name = None if python is None else os.fspath(python)
    if launchers := [via] if isinstance(via, str) else list(via):
        machines, unreached = session.elsewhere(launchers, name, asked)
    else:
        machines, unreached = session.here(interpreter.choose_for_caller(name, "the calling interpreter"), asked)
    return pipeline.one_or_many(machines, unreached, book, redact)


def _examine(
    python: PathLike | None, options: dict[str, Any], ignore: Iterable[str], rules: Iterable[PathLike], redact: bool
) -> "Report":
    chosen = interpreter.choose_for_caller(None if python is None else os.fspath(python), "the calling interpreter")
    book = load_rules([rules] if isinstance(rules, str | os.PathLike) else rules)
    ignored = [ignore] if isinstance(ignore, str) else list(ignore)
    with Examination(chosen, options | {"ignore": ignored}, book) as examination:
        return examination.report(book, redact)


def load_rules(site_files: Iterable[PathLike]) -> "Rulebook":
    from envdoctor.knowledge import rulebook

    return rulebook.load(site_files)


class Examination:
    """Entering it starts the probes. The rest of envdoctor is imported while they run, which hides its cost."""

    def __init__(
        self, chosen: interpreter.Interpreter, options: dict[str, Any], book: "Rulebook | None" = None
    ) -> None:
        """`book` is needed only if a site's rules may have added packages."""
        check_timeout(options["timeout"])
        self._survey = Survey(chosen, options, kit.installed(book))

    def __enter__(self) -> "Examination":
        try:
            self._survey.begin()
        except BaseException:
            self._survey.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._survey.stop()

    def report(self, book: "Rulebook", redact: bool, progress: Progress | None = None) -> "Report":
        from envdoctor import pipeline
        from envdoctor.sources.probing import transcript

        return pipeline.report(transcript.facts_of(self._survey.finish(progress)), book, redact)
