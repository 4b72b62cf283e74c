"""conda holds every later install to the versions that were asked for earlier, as its history file lists them.

An undo asks for exact builds. So it takes its own entries, and the repair's, out of that file again.
"""

from pathlib import Path

from envdoctor.model.facts import Python


def _file(python: Python) -> Path:
    return Path(python.prefix or "", "conda-meta", "history")


def size(python: Python) -> int | None:
    return _file(python).stat().st_size if python.conda and _file(python).is_file() else None


def forget(python: Python, repair_start: int, repair_end: int, undo_start: int) -> None:
    text = _file(python).read_bytes()
    _file(python).write_bytes(text[:repair_start] + text[repair_end:undo_start])
