"""envdoctor diff"""

from typing import Any

import click

from envdoctor.base.errors import InputError
from envdoctor.cli import examining, options, reporting


@click.command(short_help="Rank the differences between machines.")
@click.argument("machines", metavar="A B...", nargs=-1, shell_complete=options.paths)
@reporting.comparison_options
def diff(machines: tuple[str, ...], python: str | None, timeout: float, **common: Any) -> int:
    """Ranks what differs between machines by how likely it is to explain a different verdict or timing, and gives
    the commands that make the worse one like the better. More than two are sorted into groups of identical ones.

    Each is a ticket, a paste, a saved summary or a folder of them; - is stdin, and . is this machine.
    """
    from envdoctor.cli import diff_inputs
    from envdoctor.fleet import summary
    from envdoctor.fleet.ranking import compare
    from envdoctor.knowledge import rulebook
    from envdoctor.render.views import comparison, fleet

    too_few = InputError("diff needs two machines or more: tickets, pastes, or . for this one")
    if not machines or machines == (".",):
        raise too_few
    presenter = reporting.Presenter(**common)
    book = rulebook.load(presenter.rule_files)
    members, unreached = diff_inputs.load(
        machines, book, presenter.redact, lambda: examining.probe({}, python, timeout, presenter, presenter.redact)[0]
    )
    if len(members) < 2:
        raise too_few
    summarised = len(members) > 2 or bool(unreached)
    if summarised and presenter.form != "json":
        members = diff_inputs.without_common_folder(members)
    result = compare(
        [member.name for member in members], [member.report for member in members], book, presenter.verbose
    )

    if summarised:
        many = summary.from_comparison(result, members, unreached, book)
        presenter.write(result, lambda audience: fleet.document(many, audience, result))
    else:
        presenter.write(result, lambda audience: comparison.document(result, audience))
    return 0
