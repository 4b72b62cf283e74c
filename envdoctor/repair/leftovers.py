"""Clears what a repair that was killed has left behind: our downloads, and the installer's half-done work."""

import shutil
from pathlib import Path

from envdoctor.fixes import operations
from envdoctor.model.facts import Python
from envdoctor.repair import snapshots
from envdoctor.repair.snapshots import Record


def _sites(python: Python) -> list[Path]:
    prefix = Path(python.prefix or "")
    return [*prefix.glob("lib/python*/site-packages"), *prefix.glob("Lib/site-packages")] if python.prefix else []


def _is_owned(folder: Path) -> bool:
    """Whether any distribution lists a file in this folder."""
    records = [*folder.parent.glob("*.dist-info/RECORD"), *folder.parent.glob("*.egg-info/top_level.txt")]
    for record in records:
        if any(line.partition("/")[0] == folder.name for line in record.read_text("utf-8", "replace").splitlines()):
            return True
    return False


def _remove_if_newer(folder: Path, since: float) -> None:
    if folder.is_dir() and not folder.is_symlink() and folder.stat().st_ctime >= since:
        shutil.rmtree(folder, ignore_errors=True)


def clear(record: Record, python: Python) -> None:
    """Removes only what has changed since the repair began. Call it under the lock."""
    for downloads in snapshots.folder(python).glob("*.downloads"):
        shutil.rmtree(downloads, ignore_errors=True)
    if record.snapshot.touched is not None and not record.snapshot.unfinished:  # it ran to its end
        return
    began = record.snapshot.taken_at or record.path.stat().st_mtime
    wanted = [operation for step in record.snapshot.unfinished for operation in step.fix.operations]
    names = [name for operation in wanted if operation.kind == "pip" for name in operations.names(operation)]
    for site in _sites(python):
        # pip renames a package to ~orch while it replaces it.
        for folder in [*site.glob("~*"), *site.glob("nvidia/~*"), *site.glob("nvidia/*/~*")]:
            _remove_if_newer(folder, began)
        # The RECORD is written last, and without it pip can neither use a package nor remove it.
        for metadata in site.glob("*.dist-info"):
            if not (metadata / "RECORD").exists():
                _remove_if_newer(metadata, began)
        for name in names:
            unpacked = site / name.replace("-", "_")
            if name[:1].isalnum() and unpacked.is_dir() and not _is_owned(unpacked):
                _remove_if_newer(unpacked, began)
