"""Writes a document as Markdown, to post in a ticket."""

import json
import re
from collections.abc import Sequence

from envdoctor.base.text import inert
from envdoctor.render.document import (
    Attachment,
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

LANGUAGES = {"cmd": "bat", "csh": "sh"}
# GitHub takes 65,536 characters in a comment.
POSTABLE = 65_000


def _escaped(text: str) -> str:
    """Escapes Markdown, and keeps a forum from taking @name for a mention. An underscore in a word is harmless."""
    text = re.sub(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", inert(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace("@", "@<!---->")


def prose(text: str) -> str:
    """Escapes all but what stands in backticks, which stays code."""
    parts = re.split(r"(`[^`]+`)", text)
    return "".join(inert(part) if index % 2 else _escaped(part) for index, part in enumerate(parts))


def _fenced(lines: Sequence[str], language: str) -> str:
    longest = max(map(len, re.findall("`+", "\n".join(lines))), default=0)
    fence = "`" * max(3, longest + 1)
    return "\n".join([fence + LANGUAGES.get(language, language), *map(inert, lines), fence])


def _table(rows: Sequence[Sequence[str]]) -> str:
    heading, *body = (f"| {' | '.join(map(_escaped, row))} |" for row in rows)
    return "\n".join([heading, "|---" * len(rows[0]) + "|", *body])


def _figures(block: Rows | Table | Bars | Bandwidth | Timeline) -> str:
    if isinstance(block, Rows):
        return _table([("", ""), *block.rows]) if block.rows else ""
    if isinstance(block, Table):
        return _table(block.rows)
    if isinstance(block, Bars):
        return _table([(block.subject, "Time"), *((bar.label, bar.text) for bar in block.bars)])
    if isinstance(block, Bandwidth):
        return _table(text_charts.bandwidth_table(block).rows)
    return _fenced(text_charts.timeline(block, unicode=True), "text")


def _paragraphs(block: Block) -> list[str]:
    if isinstance(block, Section):
        label = block.label[:1].upper() + block.label[1:]
        heading = f"#### {prose(f'{label} {block.title}'.strip())}" if block.title else ""
        return [heading, *_all_paragraphs(block.blocks)]
    if isinstance(block, Item):
        return [f"**{prose(block.label)}** {prose(block.title)}", *_all_paragraphs(block.blocks)]
    if isinstance(block, Prose):
        return [prose(block.text)]
    if isinstance(block, Bullets):
        return ["\n".join(f"- {prose(line)}" for line in block.lines)]
    if isinstance(block, Code):
        return [_fenced(block.lines, block.language)] if block.lines else []
    if isinstance(block, Quote):
        return [_escaped(block.text), _fenced([block.code], "python") if block.code else ""]
    return [_figures(block)]


def _all_paragraphs(blocks: Sequence[Block]) -> list[str]:
    return [paragraph for block in blocks for paragraph in _paragraphs(block) if paragraph]


def _folded(attachment: Attachment, room: int) -> list[str]:
    data = json.dumps(attachment.data, separators=(",", ":"))
    # With no space and no quote mark in it, it can be put together again however a mail program wraps and quotes it.
    data = data.replace(" ", "\\u0020").replace(">", "\\u003e")
    if len(data) > room and "machines" in attachment.data:
        note = {"schema": attachment.data["schema"], "note": "Too long to post. JSON and HTML have them."}
        data = json.dumps(note, separators=(",", ":"))
    return [f"<details><summary>{attachment.title}</summary>", _fenced([data], "json"), "</details>"]


def write(document: Document) -> str:
    paragraphs = [f"### {prose(document.headline)}", *_all_paragraphs(document.blocks)]
    if document.attachment and document.attachment.in_markdown:
        paragraphs += _folded(document.attachment, room=POSTABLE - len("\n\n".join(paragraphs)))
    paragraphs += map(prose, document.footer)
    return "\n\n".join(paragraphs) + "\n"
