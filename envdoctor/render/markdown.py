"""The report as a ticket. It ends with the facts, so that it can be diagnosed again elsewhere."""

import json
import re
from collections.abc import Iterator, Sequence

from envdoctor.base.text import inert
from envdoctor.model.benchmark import Benchmark
from envdoctor.model.findings import Finding, Fix
from envdoctor.model.report import Report
from envdoctor.render import charts, figures, groups, summary

LANGUAGES = {"powershell": "powershell", "cmd": "bat", "fish": "fish"}


def _escaped(text: str) -> str:
    """Also keeps a forum from taking @name for a mention. An underscore inside a word means nothing."""
    text = re.sub(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", inert(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace("@", "@<!---->")


def prose(text: str) -> str:
    """What stands in backticks stays code, inside which nothing is active."""
    parts = re.split(r"(`[^`]+`)", text)
    return "".join(inert(part) if index % 2 else _escaped(part) for index, part in enumerate(parts))


def _fenced(lines: list[str], language: str) -> list[str]:
    longest = max((len(run) for line in lines for run in re.findall("`+", line)), default=0)
    fence = "`" * max(3, longest + 1)
    return [fence + language, *map(inert, lines), fence, ""]


def _group(group: list[Finding], language: str) -> Iterator[str]:
    yield from (f"#### {group[0].severity.capitalize()} `{group[0].id}`: {prose(groups.title(group))}", "")
    for finding in group:
        yield from _finding(finding, language)


def _finding(finding: Finding, language: str) -> Iterator[str]:
    if location := finding.location:
        yield from (_escaped(summary.place(location)), "")
        yield from _fenced([location.text.strip()], "python") if location.text else ()
    yield from (f"- {prose(line)}" for line in finding.evidence)
    yield ""
    yield from fixes(finding.fixes, language)


def fixes(found: list[Fix], language: str, later: str = "Or") -> Iterator[str]:
    for index, fix in enumerate(found):
        yield from (f"**{later if index else 'Fix'}:** {prose(fix.title)}. {prose(fix.note or '')}".rstrip(), "")
        if fix.edit:
            yield from (f"In {_escaped(fix.edit.path)}:", "", *_fenced(fix.edit.lines, fix.edit.language))
        yield from _fenced(fix.commands, language) if fix.commands else ()


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    heading, *body = (f"| {' | '.join(map(_escaped, row))} |" for row in rows)
    return [heading, "|---" * len(rows[0]) + "|", *body, ""]


def _benchmark(result: Benchmark) -> Iterator[str]:
    yield from (f"#### {_escaped(figures.title(result))}", "")
    yield from table([("Phase", "Time"), *((bar.label, bar.text) for bar in figures.phases(result))])
    for line in filter(None, (*figures.reading(result), *result.notes, figures.peers(result))):
        yield from (_escaped(line), "")
    if result.curves:
        yield from (_escaped(figures.bandwidth_title(result)) + ":", "", *table(figures.table(result)))
    if bars := figures.alternatives(result):
        verdict, code = figures.advice(result)
        yield from (*table([("Way", "Time"), *((bar.label, bar.text) for bar in bars)]), _escaped(verdict), "")
        yield from _fenced(code, "python") if code else ()


def render(report: Report) -> str:
    """A machine's own report is a ticket, and ends with its facts. One made from a paste is a reply."""
    facts = report.facts
    rows = summary.overview(facts) + summary.system(facts)
    lines = [f"### {prose(report.headline)}", "", *(table([("", ""), *rows]) if rows else [])]
    if step := report.next_step:
        lines += [
            f"{prose(summary.candidates(step))} Could you post the output of this?",
            "",
            *_fenced([step.command], "sh"),
        ]
    for group in groups.grouped(report.findings):
        lines += _group(group, LANGUAGES.get(facts.options.shell or "", "sh"))
    for result in report.benchmarks:
        lines += _benchmark(result)
    if facts.run and (chart := charts.run_lines(facts.run, unicode=True)):
        lines += _fenced(chart, "text")
    if facts.source != "paste":
        lines += [f"<details><summary>All facts{'' if report.redacted else ' (not redacted)'}</summary>", ""]
        lines += [*_fenced([json.dumps(report.ticket(), separators=(",", ":"))], "json"), "</details>", ""]
    return "\n".join([*lines, _escaped(summary.footer(report))]) + "\n"
