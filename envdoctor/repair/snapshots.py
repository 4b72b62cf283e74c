"""What was installed before a repair, kept on disk so that the repair can be undone."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import filelock
import msgspec

from envdoctor.base.errors import InputError
from envdoctor.model.facts import Python
from envdoctor.model.plan import Step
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
    """What was installed before a repair.

    `files` are the project's, by name, with None for one that was absent.

    `touched` holds the keys of the packages that the repair changed. It is None if the repair was cut off.
    The repair's entries in conda's history lie from `history_start` to `history_end`, in bytes.
    `unfinished` holds the repair's steps until all of them have run.
    """

    schema: Literal["envdoctor.snapshot/1"]
    packages: list[Installed]
    files: dict[str, str | None]
    touched: list[str] | None = None
    history_start: int | None = None
    history_end: int | None = None
    unfinished: list[Step] = []
    taken_at: float | None = None


def inventory(python: Python) -> list[Installed]:
    """Lists the installed packages. Of two with one name, it gives the first on sys.path."""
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
    history = conda_history.size(python)
    return Snapshot("envdoctor.snapshot/1", inventory(python), files, history_start=history, taken_at=time.time())


def restore_files(snapshot: Snapshot, python: Python) -> None:
    for path in project_files(python):
        if (text := snapshot.files.get(path.name)) is not None:
            path.write_bytes(text.encode())
        elif path.name in snapshot.files:
            path.unlink(missing_ok=True)


def folder(python: Python) -> Path:
    """Returns where records are kept: inside the environment, which has room for downloads and takes them along."""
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


class Record(NamedTuple):
    """A snapshot on disk."""

    path: Path
    snapshot: Snapshot


def latest(python: Python) -> Record | None:
    """Returns the record of the last repair that has not been undone."""
    path = max(folder(python).glob("before-*.json"), default=None)
    if path is None:
        return None
    try:
        return Record(path, msgspec.json.decode(path.read_bytes(), type=Snapshot))
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def unfinished(python: Python) -> Record | None:
    """Returns the record of the last repair, if that was interrupted."""
    with contextlib.suppress(InputError):  # only an undo has to have it
        record = latest(python)
        if record and record.snapshot.unfinished:
            return record
    return None


@contextlib.contextmanager
def locked(python: Python) -> Iterator[None]:
    """Keeps any other repair of this environment out. The system drops the lock however the process ends."""
    lock = filelock.FileLock(folder(python) / "lock", timeout=0)
    try:
        folder(python).mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another repair of {python.prefix} is running. Wait for it to end") from None
    except OSError as error:
        raise InputError(f"cannot record what is installed in {folder(python)}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
