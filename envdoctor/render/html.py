"""The report as one page that loads nothing and runs nothing."""

import html
import json
import re
from collections.abc import Iterable, Iterator

from envdoctor.base.text import inert
from envdoctor.model.benchmark import Benchmark
from envdoctor.model.facts import Run
from envdoctor.model.findings import Finding, Fix
from envdoctor.model.report import Report
from envdoctor.render import figures, groups, summary, svg, timeline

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


def _code(lines: Iterable[str]) -> str:
    text = "\n".join(map(_text, lines))
    return f"<pre>{text}</pre>" if text else ""


def table(rows: Iterable[Iterable[str]]) -> str:
    lines = (
        f"<tr><th>{_text(head)}</th>{''.join(f'<td>{_text(c)}</td>' for c in cells)}</tr>" for head, *cells in rows
    )
    return f"<table>{''.join(lines)}</table>"


def _group(group: list[Finding]) -> Iterator[str]:
    first = group[0]
    yield f'<section class="finding {first.severity}">'
    yield f"<h2>{first.severity.capitalize()} <code>{_text(first.id)}</code>: {prose(groups.title(group))}</h2>"
    for finding in group:
        yield "" if finding is first else "<hr>"
        yield from _finding(finding)
    yield "</section>"


def _finding(finding: Finding) -> Iterator[str]:
    if location := finding.location:
        yield f"<p><code>{_text(summary.place(location))}</code></p>{_code([(location.text or '').strip()])}"
    yield f"<ul>{''.join(f'<li>{prose(line)}</li>' for line in finding.evidence)}</ul>"
    yield from fixes(finding.fixes)


def fixes(found: list[Fix], later: str = "Or") -> Iterator[str]:
    for index, fix in enumerate(found):
        yield f"<p><b>{later if index else 'Fix'}:</b> {prose(fix.title)}.</p>"
        yield f"<p>In {_text(fix.edit.path)}:</p>{_code(fix.edit.lines)}" if fix.edit else ""
        yield _code(fix.commands)
        yield f'<p class="note">{prose(fix.note)}</p>' if fix.note else ""


def _benchmark(result: Benchmark) -> Iterator[str]:
    yield f"<h2>{_text(figures.title(result))}</h2>"
    yield svg.bars("The time of each phase", figures.phases(result))
    yield from (f"<p>{_text(line)}</p>" for line in (*figures.reading(result), *result.notes))
    if result.curves:
        yield f"<h3>{_text(figures.bandwidth_title(result))}</h3>{svg.chart(result)}"
        yield f"<details><summary>As a table, with the latency</summary>{table(figures.table(result))}</details>"
    if line := figures.peers(result):
        yield f"<p>{_text(line)}</p>"
    if bars := figures.alternatives(result):
        verdict, code = figures.advice(result)
        yield f"<h3>Other ways to move it</h3>{svg.bars('The time of each way', bars)}"
        yield f"<p>{_text(verdict)}</p>{_code(code)}"


def _run(run: Run) -> Iterator[str]:
    found = timeline.series(run)
    for series in found:
        yield f"<h3>{_text(series.label)}: {_text(series.span)}</h3>{svg.over_time(series, timeline.length(found))}"


def page(headline: str, verdict: str, content: Iterable[str], footer: str) -> str:
    parts = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>envdoctor: {_text(headline)}</title><style>{STYLE}</style></head><body>",
        f'<h1 class="{verdict}">{prose(headline)}</h1>',
        *content,
        f"<footer>{_text(footer)}</footer></body></html>",
    ]
    # As ASCII, it survives any console and any redirection.
    return "\n".join(filter(None, parts)).encode("ascii", "xmlcharrefreplace").decode() + "\n"


def body(report: Report) -> list[str]:
    step = report.next_step
    return [
        table(summary.overview(report.facts) + summary.system(report.facts)),
        f"<p>{prose(summary.candidates(step))} The output of this would settle it:</p>{_code([step.command])}"
        if step
        else "",
        *(part for group in groups.grouped(report.findings) for part in _group(group)),
        *(part for result in report.benchmarks for part in _benchmark(result)),
        *(_run(report.facts.run) if report.facts.run else ()),
    ]


def render(report: Report, before: Iterable[str] = ()) -> str:
    facts = [
        f"<details><summary>All facts{'' if report.redacted else ' (not redacted)'}</summary>",
        _code(json.dumps(report.ticket(), indent=1).splitlines()) + "</details>",
    ]
    return page(report.headline, report.verdict, [*before, *body(report), *facts], summary.footer(report))
