"""What a scan read."""

from envdoctor.model.facts.record import Record


class Skipped(Record, frozen=True):
    """A file that could not be read."""

    path: str
    reason: str


class Scan(Record, frozen=True):
    """`suppressed` counts the findings that a comment silenced."""

    files: int
    lines: int
    skipped: list[Skipped] = []
    suppressed: int = 0
