"""envdoctor rules"""

import click

from envdoctor.base.errors import InputError
from envdoctor.cli import options
from envdoctor.cli.output import Destination


@click.command(short_help="List the rules, or explain one.")
@click.argument("rule_id", metavar="[ID]", shell_complete=options.finding_ids, required=False)
@click.option("--format", "form", type=click.Choice(["text", "json"]), metavar="FORMAT", help="text or json.")
@options.as_json
@options.output
@options.rule_files
def rules(rule_id: str | None, form: str | None, as_json: bool, output: str | None, rule_files: tuple[str, ...]) -> int:
    """Lists what envdoctor can find, or explains one finding: its evidence, fixes and sources."""
    from difflib import get_close_matches

    from envdoctor.knowledge import rulebook
    from envdoctor.render.formats import terminal
    from envdoctor.render.views import rules as view

    destination, book = Destination(output), rulebook.load(rule_files)
    if rule_id is not None and rule_id not in book.rules:
        close = get_close_matches(rule_id, book.rules, n=1)
        hint = f"did you mean {close[0]}?" if close else "`envdoctor rules` lists them"
        raise InputError(f"there is no rule {rule_id}: {hint}")
    if as_json or form == "json":
        destination.write(view.as_json([book.rules[rule_id]] if rule_id else book.rules.values(), book))
    elif rule_id:
        destination.write(terminal.write(view.explanation(book.rules[rule_id], book), destination.console()))
    else:
        destination.write(terminal.write(view.listing(book), destination.console()))
    return 0
