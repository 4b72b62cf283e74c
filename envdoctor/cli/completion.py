"""envdoctor completion"""

import click
from click.shell_completion import CompletionItem, get_completion_class

from envdoctor.cli.output import Destination

VARIABLE = "_ENVDOCTOR_COMPLETE"


def _paths(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def _finding_ids(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from envdoctor.knowledge import rulebook

    return [name for name in rulebook.builtin().rules if name.startswith(typed)]


def complete_values(command: click.Command) -> None:
    """Goes by the word that stands for a value in the help, so that no option can be forgotten."""
    for parameter in command.params:
        word = (parameter.metavar or "").strip("[].")
        if word == "ID":
            parameter._custom_shell_complete = _finding_ids
        elif word in ("FILE", "PATH") or (word and isinstance(parameter, click.Argument) and parameter.nargs == -1):
            parameter._custom_shell_complete = _paths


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
