"""Writes a document as the output of a notebook's cell, in the notebook's own fonts and colours."""

from envdoctor.render.document import Document
from envdoctor.render.formats import html

# Every rule is scoped, since a style in one cell applies to the whole notebook.
STYLE = """
.envdoctor { max-width: 52rem; overflow-wrap: anywhere }
.envdoctor h2 { font-size: 1.1em; margin: .8em 0 .4em } .envdoctor h3 { font-size: 1em }
.envdoctor > h2.headline, .envdoctor .finding { border-left: .3rem solid var(--mark, gray); padding-left: .8rem }
.envdoctor .ok { --mark: #009e73 } .envdoctor .error { --mark: #d1242f }
.envdoctor .warning, .envdoctor .unknown { --mark: #e69f00 }
.envdoctor table { margin-left: 0 } .envdoctor table th, .envdoctor table td { text-align: left }
.envdoctor pre { background: #8882; padding: .6em; white-space: pre; overflow-x: auto }
.envdoctor svg { width: 100%; font-size: 13px } .envdoctor .note { opacity: .75 }
"""


def write(document: Document) -> str:
    parts = [
        f'<div class="envdoctor"><style>{STYLE}</style>',
        f'<h2 class="headline {document.verdict}">{html.prose(document.headline)}</h2>',
        html.body(document.blocks),
        f'<p class="note">{html.prose(" ".join(document.footer))}</p></div>',
    ]
    return "\n".join(parts)
