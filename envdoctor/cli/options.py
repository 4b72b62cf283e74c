"""Options that several commands share."""

from typing import Any, get_args

import click


class Installers(click.Choice):  # type: ignore[type-arg]  # it is generic only from click 8.2
    """Looks its choices up when they are needed, since importing the facts would delay the start of the probes."""

    def __init__(self) -> None:
        self.case_sensitive = True

    @property
    def choices(self) -> tuple[Any, ...]:  # type: ignore[override]
        from envdoctor.model.facts import Installer

        return get_args(Installer)


rule_files = click.option(
    "--rules", "rule_files", metavar="FILE", multiple=True, help="Add a site's own rules. Repeatable."
)
as_json = click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
output = click.option("--output", "-o", metavar="FILE", help="Write to this file rather than to stdout.")
require_gpu = click.option("--require-gpu", is_flag=True, help="Make it an error to have no GPU.")
building = click.option("--building", is_flag=True, help="Make it an error if CUDA extensions cannot be compiled.")
installer = click.option(
    "--installer",
    type=Installers(),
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
