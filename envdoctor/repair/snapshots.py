"""What was installed before a repair, kept on disk so that the repair can be undone."""

import os
import time
from pathlib import Path
from typing import Literal

import msgspec

from envdoctor.base.errors import InputError
from envdoctor.model.facts import Python
from envdoctor.repair import conda_history
from envdoctor.sources.probing.processes import Probes

INVENTORY_TIMEOUT_S = 60


class Installed(msgspec.Struct, frozen=True, omit_defaults=True):
    """A conda package's `version` ends in its build, after an equals sign."""

    name: str
    version: str
    url: str | None = None
    conda: bool = False

    @property
    def key(self) -> str:
        return f"{'conda' if self.conda else 'pip'}:{self.name}"


class Snapshot(msgspec.Struct, frozen=True):
    """`files` are the project's, by name, with None for one that was absent.

    `touched` holds the keys of the packages that the repair changed. It is None if the repair was cut off.
    The repair's entries in conda's history lie from `history_start` to `history_end`, in bytes.
    """

    schema: Literal["envdoctor.snapshot/1"]
    packages: list[Installed]
    files: dict[str, str | None]
    touched: list[str] | None = None
    history_start: int | None = None
    history_end: int | None = None


def inventory(python: Python) -> list[Installed]:
    """Of two with one name, the first on sys.path."""
    probes = Probes(INVENTORY_TIMEOUT_S)
    try:
        probes.start(python.executable or "", ["inventory"], {"timeout": INVENTORY_TIMEOUT_S})
        probes.wait()
    finally:
        probes.stop()
    for _, event in probes.children["inventory"].events:
        if isinstance(event, dict) and event.get("event") == "facts":
            found = msgspec.convert(event["facts"]["inventory"], list[Installed])
            return sorted(
                {package.key: package for package in reversed(found)}.values(), key=lambda package: package.key
            )
    raise InputError(f"cannot list the packages of {python.executable}")


def project_files(python: Python) -> list[Path]:
    project = python.project
    return (
        [Path(project.file), Path(project.file).with_name(f"{project.tool}.lock")] if project and project.file else []
    )


def take(python: Python) -> Snapshot:
    files = {path.name: path.read_bytes().decode() if path.exists() else None for path in project_files(python)}
    return Snapshot("envdoctor.snapshot/1", inventory(python), files, history_start=conda_history.size(python))


def restore_files(snapshot: Snapshot, python: Python) -> None:
    for path in project_files(python):
        if (text := snapshot.files.get(path.name)) is not None:
            path.write_bytes(text.encode())
        elif path.name in snapshot.files:
            path.unlink(missing_ok=True)


def folder(python: Python) -> Path:
    """Inside the environment: it has room for downloads, and the records go when it does."""
    prefix = Path(python.prefix or "")
    if python.kind != "system" and os.access(prefix, os.W_OK):
        return prefix / ".envdoctor"
    state = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.local/state"
    return Path(state).expanduser() / "envdoctor" / "-".join(part.strip("/\\:") for part in prefix.parts).strip("-")


def new_path(python: Python, suffix: str = ".json") -> Path:
    return (
        folder(python) / f"before-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{time.time_ns() % 10**9:09}{suffix}"
    )


def save(snapshot: Snapshot, path: Path) -> None:
    partial = path.with_suffix(".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch(0o600)  # a package's URL can hold a token
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(snapshot)))
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot record what is installed in {path.parent}: {error.strerror}") from None


def latest(python: Python) -> tuple[Path, Snapshot]:
    path = max(folder(python).glob("before-*.json"), default=None)
    if path is None:
        raise InputError(f"there is no repair to undo for {python.executable}")
    try:
        return path, msgspec.json.decode(path.read_bytes(), type=Snapshot)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
