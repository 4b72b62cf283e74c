"""envdoctor bundle"""

import sys

import click

from envdoctor.base.errors import InputError
from envdoctor.cli import options
from envdoctor.cli.output import Destination


@click.command(short_help="Write the probes as one file, for an air-gapped machine.")
@options.output
def bundle(output: str | None) -> int:
    """Writes the probes as one Python file, which needs only Python 3.7 or later.

    \b
      envdoctor bundle -o probes.py       here
      python3 probes.py > machine.txt     there
      envdoctor explain machine.txt       here again

    What it prints is not redacted, and says what it holds.
    """
    from envdoctor.sources.remote.bundle import standalone

    if output is None and sys.stdout.isatty():
        raise InputError("the bundle is a program of thousands of lines: give --output FILE, or redirect it")
    Destination(output).write(standalone())
    return 0
