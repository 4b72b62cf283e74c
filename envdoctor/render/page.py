"""Lays text out for a terminal, a pipe or a file."""

import io
import os

from rich.console import Console
from rich.text import Text

from envdoctor.base.text import inert

WIDEST = 100
STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold", "ok": "bold green", "unknown": "bold yellow"}


class Page:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._lines: list[Text] = []

    @property
    def unicode(self) -> bool:
        # Python writes UTF-8 under the C locale too, whatever the terminal makes of it.
        locale = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_CTYPE", "LANG"))), "")
        return self._console.encoding.startswith("utf") and locale not in ("C", "POSIX")

    def blank(self) -> None:
        self._lines.append(Text())

    def prose(
        self, text: str, lead: str = "", style: str = "", lead_style: str = "", indent: int | None = None
    ) -> None:
        """Wrapped, with the lines after the first indented as far as `lead` reaches."""
        indent = len(lead) if indent is None else indent
        width = max(20, min(self._console.width, WIDEST) - indent)
        body = Text.assemble((lead[indent:], lead_style), (inert(text), style))
        for number, line in enumerate(body.wrap(self._console, width, overflow="fold")):
            line.rstrip()
            self._lines.append(Text.assemble(" " * indent if number else (lead[:indent], lead_style), line))

    def command(self, text: str) -> None:
        """Never wrapped, boxed or indented, so that it can be copied."""
        self._lines.append(Text(inert(text), "cyan"))

    def verbatim(self, text: str) -> None:
        self._lines.append(Text(inert(text)))

    def text(self) -> str:
        with self._console.capture() as captured:
            self._console.print(Text("\n").join(self._lines), soft_wrap=True)
        return captured.get()


def plain_console() -> Console:
    """For a file or a string: 80 columns and no colour, whatever the terminal is."""
    return Console(file=io.StringIO(), width=80, color_system=None, force_jupyter=False, legacy_windows=False)
