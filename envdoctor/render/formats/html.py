"""Writes a document as one page that loads nothing and runs nothing."""

import html
import json
import re
from collections.abc import Sequence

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
from envdoctor.render.formats import svg, text_charts

STYLE = """
:root { color-scheme: light dark }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 48rem; margin: 2rem auto; padding: 0 1rem; }
body { overflow-wrap: anywhere }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin-top: 2rem } h3 { font-size: 1rem }
h1, section.finding { border-left: .3rem solid var(--mark, gray); padding-left: .8rem }
.ok { --mark: #009e73 } .warning, .unknown { --mark: #e69f00 } .error { --mark: #d1242f }
table { border-collapse: collapse } th, td { text-align: left; vertical-align: top; padding: .1rem 1rem .1rem 0 }
th { white-space: nowrap }
pre { background: #8882; padding: .7rem; overflow-x: auto; border-radius: .3rem }
svg { width: 100%; font-size: 13px } footer, .note { opacity: .75 } details, footer { margin-top: 1rem }
"""


def _text(text: str) -> str:
    return html.escape(inert(text))


def prose(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", _text(text))


def _code(lines: Sequence[str]) -> str:
    text = "\n".join(map(_text, lines))
    return f"<pre>{text}</pre>" if text else ""


def _table(rows: Sequence[Sequence[str]]) -> str:
    lines = []
    for head, *cells in rows:
        data = "".join(f"<td>{_text(cell)}</td>" for cell in cells)
        lines.append(f"<tr><th>{_text(head)}</th>{data}</tr>")
    return f"<table>{''.join(lines)}</table>"


def _figures(block: Rows | Table | Bars | Bandwidth | Timeline) -> str:
    if isinstance(block, Rows | Table):
        return _table(block.rows) if block.rows else ""
    if isinstance(block, Bars):
        return svg.bars(block)
    if isinstance(block, Bandwidth):
        table = _table(text_charts.bandwidth_table(block).rows)
        return f"{svg.bandwidth(block)}<details><summary>As a table, with the latency</summary>{table}</details>"
    charts = []
    for series in block.series:
        charts.append(f"<h3>{_text(svg.caption(series))}</h3>{svg.over_time(series, block.seconds)}")
    return "\n".join(charts)


def _section(section: Section) -> str:
    label = section.label[:1].upper() + section.label[1:]
    heading = f"<h2>{prose(f'{label} {section.title}'.strip())}</h2>\n" if section.title else ""
    kind = f' class="finding {section.mark}"' if section.mark else ""
    return f"<section{kind}>\n{heading}{body(section.blocks)}\n</section>"


def _block(block: Block) -> str:
    if isinstance(block, Section):
        return _section(block)
    if isinstance(block, Item):
        return f"<p><b>{prose(block.label)}</b> {prose(block.title)}</p>\n{body(block.blocks)}".rstrip()
    if isinstance(block, Prose):
        kind = ' class="note"' if block.tone == "dim" else ""
        return f"<p{kind}>{prose(block.text)}</p>"
    if isinstance(block, Bullets):
        items = "".join(f"<li>{prose(line)}</li>" for line in block.lines)
        return f"<ul>{items}</ul>" if items else ""
    if isinstance(block, Code):
        return _code(block.lines)
    if isinstance(block, Quote):
        return f"<p><code>{_text(block.text)}</code></p>{_code([block.code or ''])}"
    return _figures(block)


def body(blocks: Sequence[Block]) -> str:
    return "\n".join(filter(None, map(_block, blocks)))


def _summary(document: Document) -> list[str]:
    """Repeats the headings of the findings at the very top, where they survive a page that is cut short."""
    headings = []
    for block in document.blocks:
        if isinstance(block, Section) and "`" in block.label:
            headings.append(_text(f"{block.label} {block.title}"))
    return ['<meta name="description" content="', *headings, '">'] if headings else []


def write(document: Document) -> str:
    parts = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        *_summary(document),
        f"<title>envdoctor: {_text(document.headline)}</title><style>{STYLE}</style></head><body>",
        f'<h1 class="{document.verdict or "unknown"}">{prose(document.headline)}</h1>',
        body(document.blocks),
    ]
    if attachment := document.attachment:
        indent = None if "machines" in attachment.data else 1
        data = _code(json.dumps(attachment.data, indent=indent).splitlines())
        parts.append(f"<details><summary>{attachment.title}</summary>\n{data}</details>")
    parts.append(f"<footer>{prose(' '.join(document.footer))}</footer></body></html>")
    # As ASCII, it survives any console and any redirection.
    return "\n".join(parts).encode("ascii", "xmlcharrefreplace").decode() + "\n"
