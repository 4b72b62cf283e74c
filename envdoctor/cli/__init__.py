"""The command line."""

import atexit
import contextlib
import gc
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

import click

import envdoctor
from envdoctor.base.errors import InputError
from envdoctor.base.text import inert

OWN_OPTIONS = ("-h", "--help", "--version")
COMMANDS = (
    "check",
    "fix",
    "bench-transfer",
    "bench-collective",
    "explain",
    "diff",
    "scan",
    "run",
    "rules",
    "bundle",
    "completion",
)


class Commands(click.Group):
    """Each command is a module of its name, imported only when it is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(import_module(f"envdoctor.cli.{name}"), name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] in COMMANDS or ctx.resilient_parsing:
            return super().resolve_command(ctx, args)
        from difflib import get_close_matches

        if similar := get_close_matches(args[0], COMMANDS, 1):
            hint = f"Did you mean {similar[0]}?"
        elif os.path.isfile(args[0]):
            hint = "Give a report to `envdoctor explain`, or code to `envdoctor scan`."
        else:
            hint = "To examine a package, use `envdoctor check PACKAGE`."
        raise click.UsageError(f"No such command {args[0]!r}. {hint}", ctx)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(envdoctor.__version__, message="envdoctor %(version)s")
def commands() -> None:
    """Finds out why PyTorch cannot use your GPU, and what to type.

    With no command, it runs check. Exit status: 0 if no error was found, 1 if one was, 2 for wrong usage.
    """


def _fail(message: str) -> NoReturn:
    try:
        click.echo(f"envdoctor: {inert(message)}", err=True)
    except OSError:  # stderr is full or closed, and Python would complain again when it flushes at exit
        os._exit(2)
    sys.exit(2)


def main() -> NoReturn:
    # Start-up makes many objects and no garbage; looking for it, then and at exit, only delays the answer.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    arguments = sys.argv[1:]
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in OWN_OPTIONS):
        arguments.insert(0, "check")
    # As an exception, so that the probes are killed on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(commands.main(arguments, "envdoctor", standalone_mode=False))
    except InputError as error:
        _fail(str(error))
    except click.ClickException as error:
        _fail(" ".join(error.format_message().split()))
    except click.Abort:
        sys.exit(130)
    except OSError as error:  # such as help that is written to a full disk
        with contextlib.suppress(OSError, AttributeError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
