"""envdoctor completion"""

import click
from click.shell_completion import get_completion_class

from envdoctor.cli.output import Destination

VARIABLE = "_ENVDOCTOR_COMPLETE"


@click.command(short_help="Print the script that completes commands in a shell.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> int:
    """Prints the script that completes envdoctor's commands, options, paths and finding ids. Load it at start-up:

    \b
      bash, in ~/.bashrc:    eval "$(envdoctor completion bash)"
      zsh, in ~/.zshrc:      eval "$(envdoctor completion zsh)"
      fish, in config.fish:  envdoctor completion fish | source
    """
    script = get_completion_class(shell)
    assert script
    Destination(None).write(script(context.find_root().command, {}, "envdoctor", VARIABLE).source() + "\n")
    return 0
