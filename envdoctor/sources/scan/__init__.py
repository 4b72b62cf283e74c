"""Finds GPU mistakes in source code, without running it. docs/scan.md describes how."""

from collections.abc import Sequence
from pathlib import Path

from envdoctor.base.errors import InputError
from envdoctor.model.facts import Observation
from envdoctor.model.facts.scan import Scan
from envdoctor.sources.scan.codefile import printable
from envdoctor.sources.scan.surveying import Survey

__all__ = ["observe", "survey"]


def survey(paths: Sequence[str]) -> tuple[Scan, list[Observation]]:
    """Scans files and folders. Raises InputError if one of them does not exist."""
    return Survey(paths).run()


def observe(path: Path) -> list[Observation]:
    """Gives the mistakes that are on lines of one script or notebook, and none if it cannot be read."""
    if not path.is_file():
        return []
    try:
        _, observations = survey([str(path)])
    except InputError:
        return []
    return [seen for seen in observations if seen.location and seen.location.path == printable(str(path))]
