"""What a scan read, and what it could not follow."""

from envdoctor.model.facts.record import Record


class Skipped(Record, frozen=True):
    """A file that could not be read."""

    path: str
    reason: str


class Scan(Record, frozen=True):
    """The extent of a scan. `suppressed` counts the findings that a comment silenced.

    `unfollowed_packages` are imported from outside the project, the most used first. `partly_followed` are the files
    whose calls went deeper or on for longer than scan follows.
    """

    files: int
    lines: int
    skipped: list[Skipped] = []
    suppressed: int = 0
    unfollowed_packages: list[str] = []
    partly_followed: list[str] = []
