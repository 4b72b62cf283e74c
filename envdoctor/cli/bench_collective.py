"""envdoctor bench-collective"""

from typing import Any

import click

from envdoctor import api
from envdoctor.cli import options, reporting
from envdoctor.cli.progress import remote_progress
from envdoctor.sources.probing import interpreter
from envdoctor.sources.probing.request import collective_options


@click.command("bench-collective", short_help="Find out whether GPUs and machines can talk to each other.")
@click.option(
    "--backend",
    type=click.Choice(["nccl", "gloo"]),
    help="By default NCCL, or gloo if this PyTorch has no NCCL.",
)
@click.option("--ranks", metavar="N", type=int, help="Ranks on each machine. By default, one for each visible GPU.")
@click.option("--quick", is_flag=True, help="Compare what the machines would use, and start no rank.")
@options.via
@reporting.common_options
def bench_collective(
    backend: str | None,
    ranks: int | None,
    quick: bool,
    via: tuple[str, ...],
    python: str | None,
    timeout: float,
    **common: Any,
) -> int:
    """Runs a checked and timed all-reduce over the GPUs here, or with --via over many machines.

    If it hangs, fails or is slow, this names the machine at fault, and tries the fix before giving it.
    """
    from envdoctor import pipeline
    from envdoctor.sources.collective import session

    presenter = reporting.Presenter(**common)
    asked = collective_options(backend, ranks, quick) | {"timeout": timeout, "ignore": presenter.ignored}
    book = api.load_rules(presenter.rule_files)
    with remote_progress(timeout) as show:
        if via:
            machines, unreached = session.elsewhere(via, python, asked, show)
        else:
            machines, unreached = session.here(interpreter.choose(python), asked, show)
    result = pipeline.one_or_many(machines, unreached, book, presenter.redact)
    where = f"This is {machines[0].name}, via `{machines[0].via}`." if via else None
    return presenter.show(result, book, where)
