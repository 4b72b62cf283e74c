"""The lines that describe what a scan read."""

from envdoctor.base.text import counted
from envdoctor.model.facts.scan import Scan


def overview(scan: Scan, most_skipped: int | None = None) -> list[tuple[str, str]]:
    skipped = [f"{each.path}: {each.reason}" for each in scan.skipped]
    if most_skipped and len(skipped) > most_skipped + 1:
        skipped[most_skipped:] = [f"and {len(skipped) - most_skipped:,} more"]
    return [
        ("Read", f"{counted(scan.files, 'file')}, {counted(scan.lines, 'line')}"),
        *(("" if at else "Skipped", line) for at, line in enumerate(skipped)),
        *([("Silenced", f"{counted(scan.suppressed, 'finding')}, by comments")] if scan.suppressed else []),
    ]
