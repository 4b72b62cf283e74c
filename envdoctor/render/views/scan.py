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


def overview(scan: Scan, most_skipped: int | None = None) -> list[Row]:
    skipped = [f"{file.path}: {file.reason}" for file in scan.skipped]
    if most_skipped and len(skipped) > most_skipped + 1:
        skipped[most_skipped:] = [f"and {len(skipped) - most_skipped:,} more"]
    rows = [("Read", f"{counted(scan.files, 'file')}, {counted(scan.lines, 'line')}"), *under("Skipped", skipped)]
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
