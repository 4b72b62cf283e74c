"""Writes a document for a terminal, a pipe or a text file."""

import io
import os
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from envdoctor.base.text import inert
from envdoctor.render.document import (
    Bandwidth,
    Bars,
    Block,
    Bullets,
    Code,
    Document,
    Item,
    Prose,
    Quote,
    Rows,
    Section,
    Table,
    Timeline,
)
from envdoctor.render.formats import text_charts

WIDEST = 100
WIDEST_LABEL = 24
STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold", "ok": "bold green", "unknown": "bold yellow"}
MARKS = {"ok": "✓", "warning": "!", "error": "✗", "unknown": "?"}
ASCII_MARKS = {"ok": "OK", "warning": "!", "error": "X", "unknown": "?"}


def plain_console() -> Console:
    """Returns a console for a file or a string: 80 columns and no colour, whatever the terminal is."""
    return Console(file=io.StringIO(), width=80, color_system=None, force_jupyter=False, legacy_windows=False)


def _takes_unicode(console: Console) -> bool:
    # Python writes UTF-8 under the C locale too, whatever the terminal makes of it.
    locale = os.environ.get("LC_ALL") or os.environ.get("LC_CTYPE") or os.environ.get("LANG")
    return console.encoding.startswith("utf") and locale not in ("C", "POSIX")


class _Page:
    """The lines of the output, as they are laid out."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._lines: list[Text] = []
        self.unicode = _takes_unicode(console)

    def text(self) -> str:
        # A console of its own, since even capturing touches the stream, which may be full or closed.
        buffer = io.StringIO()
        colours: Any = self._console.color_system
        console = Console(
            file=buffer, color_system=colours, force_terminal=bool(colours), force_jupyter=False, legacy_windows=False
        )
        console.print(Text("\n").join(self._lines), soft_wrap=True)
        return buffer.getvalue()

    def line(self, text: str = "", style: str = "") -> None:
        """Adds a line that is never wrapped."""
        self._lines.append(Text(inert(text), style))

    def wrapped(self, text: str, tone: str = "", lead: str = "", mark: str = "", indent: int | None = None) -> None:
        """Adds `lead` and `text`. Later lines are indented by `indent`, or else as far as `lead` reaches."""
        if indent is None:
            indent = len(lead)
        width = max(20, min(self._console.width, WIDEST) - indent)
        lead_style = STYLES.get(mark, mark)
        body = Text.assemble((lead[indent:], lead_style), (inert(text), STYLES.get(tone, tone)))
        margin = Text(lead[:indent], lead_style)
        for line in body.wrap(self._console, width, overflow="fold"):
            line.rstrip()
            self._lines.append(Text.assemble(margin, line))
            margin = Text(" " * indent)

    def add(self, blocks: Sequence[Block], margin: str = "") -> None:
        for block in blocks:
            if isinstance(block, Section):
                self._section(block, margin)
            elif isinstance(block, Item):
                self._item(block, margin)
            elif isinstance(block, Bars | Bandwidth | Timeline):
                self._chart(block)
            elif isinstance(block, Table):
                self._table(block)
            else:
                self._text(block, margin)

    def _section(self, section: Section, margin: str) -> None:
        if self._lines:
            self.line()
        lead = _lead(section.label)
        if section.title and lead[:1].isdigit():  # a numbered step hangs from its number
            self.wrapped(section.title, "bold", lead, "bold")
            margin = " " * len(lead)
        elif section.title:
            self.wrapped(section.title, "bold", lead, section.mark, indent=0)
            margin = "  "
        self.add(section.blocks, margin)

    def _item(self, item: Item, margin: str) -> None:
        # "Fix:" and "Or:" line up. After a longer label, there would be little room for the text.
        lead = margin + _lead(item.label).ljust(5 if margin else 0)
        indent = len(lead) if len(item.label) < 8 else len(margin)
        self.wrapped(item.title, lead=lead, mark=item.mark, indent=indent)
        self.add(item.blocks, " " * (indent or 2))

    def _text(self, block: Prose | Bullets | Rows | Code | Quote, margin: str) -> None:
        if isinstance(block, Prose):
            self.wrapped(block.text, block.tone, margin)
        elif isinstance(block, Bullets):
            for line in block.lines:
                self.wrapped(line, lead=margin + block.marker)
        elif isinstance(block, Rows):
            self._rows(block.rows)
        elif isinstance(block, Code):
            for line in block.lines:
                self.line(line.expandtabs(8), "cyan")
        else:
            self.line(f"  {block.text}")
            if block.code:
                self.line(f"    {block.code.expandtabs(4)}")

    def _rows(self, rows: Sequence[tuple[str, str]]) -> None:
        width = min(max((len(label) for label, _ in rows), default=0), WIDEST_LABEL)
        for label, value in rows:
            self.wrapped(value, lead=f"  {inert(label):{width}}  ", mark="dim")

    def _table(self, table: Table) -> None:
        """Writes each row as a group of its own, since columns of paths do not fit in 80 characters."""
        heading, *body = table.rows
        for name, *cells in body:
            self._section(Section([Rows(list(zip(heading[1:], cells, strict=True)))], name), "")

    def _chart(self, chart: Bars | Bandwidth | Timeline) -> None:
        if isinstance(chart, Bars):
            for drawn, text in text_charts.bars(chart, self.unicode):
                self.wrapped(text, lead=drawn)
        elif isinstance(chart, Bandwidth):
            for line in text_charts.bandwidth(chart, self.unicode):
                self.line(line)
        else:
            for line in text_charts.timeline(chart, self.unicode):
                self.line(line)


def _lead(label: str) -> str:
    return label.replace("`", "") + " " if label else ""


def write_blocks(blocks: Sequence[Block], console: Console) -> str:
    """Writes part of a document, such as a message between two steps of a repair."""
    page = _Page(console)
    page.add(blocks)
    return page.text()


def write(document: Document, console: Console | None = None) -> str:
    page = _Page(console or plain_console())
    if document.verdict:
        marks = MARKS if page.unicode else ASCII_MARKS
        page.wrapped(document.headline, document.verdict, f"{marks[document.verdict]} ", document.verdict)
    elif document.headline:
        page.wrapped(document.headline, "bold")
    page.add(document.blocks)
    if document.footer:
        page.add([Section([Prose(line, "dim") for line in document.footer])])
    return page.text()
