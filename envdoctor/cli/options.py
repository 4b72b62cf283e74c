"""Options that several commands share."""

import click
from click.shell_completion import CompletionItem

from envdoctor.base.limits import INSTALLERS


def paths(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """Lets the shell complete a path."""
    return [CompletionItem(typed, type="file")]


def finding_ids(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    """Completes the id of a finding."""
    from envdoctor.knowledge import rulebook

    return [name for name in rulebook.builtin().rules if name.startswith(typed)]


def package_names(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    """Completes the name of a known package."""
    from envdoctor.knowledge import packages

    return [name for name, entry in packages.builtin().items() if entry.role == "gpu" and name.startswith(typed)]


packages = click.argument("packages", metavar="[PACKAGE]...", nargs=-1, shell_complete=package_names)
rule_files = click.option(
    "--rules",
    "rule_files",
    metavar="FILE",
    shell_complete=paths,
    multiple=True,
    help="Add a site's own rules. Repeatable.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
output = click.option(
    "--output", "-o", metavar="FILE", shell_complete=paths, help="Write to this file rather than to stdout."
)
require_gpu = click.option("--require-gpu", is_flag=True, help="Make it an error to have no GPU.")
building = click.option("--building", is_flag=True, help="Make it an error if CUDA extensions cannot be compiled.")
installer = click.option(
    "--installer",
    type=click.Choice(INSTALLERS),
    metavar="NAME",
    help="Write fixes for this installer, instead of the one detected: pip, uv, uv-pip, poetry, pdm, pixi, conda, "
    "mamba or micromamba.",
)
via = click.option(
    "--via",
    metavar="COMMAND",
    multiple=True,
    help="Examine the machines that this launcher reaches: 'ssh gpu7', 'docker exec -i job', 'srun -N 4'. Repeatable.",
)
