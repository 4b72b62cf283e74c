"""What a scan read, and its findings as a listing for a terminal."""

from collections import Counter

from msgspec.structs import replace

from envdoctor.base.text import counted
from envdoctor.model.facts.scan import Scan
from envdoctor.model.findings import SEVERITIES, Finding
from envdoctor.model.report import Report
from envdoctor.render.document import Audience, Block, Document, Quote, Rows, Section
from envdoctor.render.views import findings, footer
from envdoctor.render.views.machine import Row, under

MOST_IN_FULL = 3
MOST_LISTED = 10
MOST_NAMED = 4


def _some(names: list[str], in_brief: bool) -> str:
    if in_brief and len(names) > MOST_NAMED + 1:
        return f"{', '.join(names[:MOST_NAMED])} and {len(names) - MOST_NAMED:,} more"
    return ", ".join(names)


def _unfollowed(scan: Scan, in_brief: bool) -> list[str]:
    """Says which code a scan knows nothing of, so that its silence is not taken for more than it is."""
    lines = []
    if scan.unfollowed_packages:
        lines.append(f"calls into {_some(scan.unfollowed_packages, in_brief)}")
    if scan.partly_followed:
        lines.append(f"the furthest calls of {_some(scan.partly_followed, in_brief)}")
    return lines


def overview(scan: Scan, most_skipped: int | None = None) -> list[Row]:
    """Gives the rows that say what was read, and what was not. With `most_skipped`, long lists are cut short."""
    skipped = [f"{file.path}: {file.reason}" for file in scan.skipped]
    if most_skipped and len(skipped) > most_skipped + 1:
        skipped[most_skipped:] = [f"and {len(skipped) - most_skipped:,} more"]
    rows = [("Read", f"{counted(scan.files, 'file')}, {counted(scan.lines, 'line')}"), *under("Skipped", skipped)]
    rows += under("Not followed", _unfollowed(scan, in_brief=most_skipped is not None))
    if scan.suppressed:
        rows.append(("Silenced", f"{counted(scan.suppressed, 'finding')}, by comments"))
    return rows


def _group(group: list[Finding], verbose: bool) -> Section:
    """Gives the first few findings of one rule in full, and lists the places of the rest."""
    in_full = 1 if group[0].severity == "info" else MOST_IN_FULL
    if verbose:
        in_full = len(group)
    blocks = findings.details(group[0], None, close=True)
    for finding in group[1:in_full]:
        # The other ways to fix it are the same each time.
        blocks.append(Section(findings.details(replace(finding, fixes=finding.fixes[:1]), None, close=True)))
    if rest := group[in_full:]:
        places = [findings.place(finding.location) for finding in rest[:MOST_LISTED] if finding.location]
        if len(rest) > MOST_LISTED:
            places.append(f"and {len(rest) - MOST_LISTED:,} more")
        blocks.append(Section([Quote(line) for line in ("Also at:", *places)]))
    return findings.section(group, blocks)


def listing(report: Report, scan: Scan, audience: Audience) -> Document:
    rows = overview(scan, None if audience.verbose else MOST_LISTED)
    last_lines = [footer.with_hint(footer.of_report(report), audience)]
    if report.findings:
        counts = Counter(finding.severity for finding in report.findings)
        rows.append(("Found", ", ".join(counted(counts[kind], kind) for kind in SEVERITIES if counts[kind])))
        last_lines.insert(0, f"To silence one, end its line with: # envdoctor: ignore[{report.findings[0].id}]")
    blocks: list[Block] = [Section([Rows(rows)])]
    blocks += [_group(group, audience.verbose) for group in findings.grouped(report.findings)]
    return Document(report.headline, report.verdict, blocks, last_lines)
