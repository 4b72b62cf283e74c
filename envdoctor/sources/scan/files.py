"""Which files to read: Python and notebooks, less what git ignores and what is installed."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from envdoctor.base.errors import InputError
from envdoctor.model.facts.scan import Skipped
from envdoctor.sources.scan.source import Unreadable

SUFFIXES = (".py", ".pyw", ".ipynb")
NEVER_ENTERED = {".git", ".hg", ".svn", ".ipynb_checkpoints", "__pycache__", "node_modules", "site-packages"}
ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
LARGEST_CODE_MB = 5
LARGEST_NOTEBOOK_MB = 200


class File(NamedTuple):
    """A file to read. A `named` one was asked for itself, and not found in a folder."""

    path: str
    named: bool


class Ignore(NamedTuple):
    """The patterns of one .gitignore, and its folder as an absolute path that ends in a separator."""

    folder: str
    spec: GitIgnoreSpec


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def read(path: str) -> bytes:
    """Reads a whole file. Raises Unreadable if it cannot be read, or is too large."""
    limit = LARGEST_NOTEBOOK_MB if is_notebook(path) else LARGEST_CODE_MB
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            raise Unreadable("it is not a regular file")
        if status.st_size > limit * 10**6:
            raise Unreadable(f"it is over {limit} MB")
        with open(path, "rb") as file:
            return file.read(status.st_size)
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from None


def _ignore(folder: str, name: str = ".gitignore") -> list[Ignore]:
    """Reads the patterns of a folder, if it has any."""
    try:
        lines = read(os.path.join(folder, name)).decode("utf-8-sig", "surrogateescape").splitlines()
    except Unreadable:
        return []
    return [Ignore(os.path.join(folder, ""), GitIgnoreSpec.from_lines(filter(_is_pattern, lines)))]


def _is_pattern(line: str) -> bool:
    """Tells whether a line is well formed. git passes over one that is not, where pathspec raises."""
    try:
        GitIgnoreSpec.from_lines([line])
    except Exception:  # which one depends on pathspec's backend
        return False
    return True


def _is_ignored(path: str, is_folder: bool, ignores: list[Ignore]) -> bool:
    if is_folder:
        path += "/"
    for ignore in reversed(ignores):
        verdict = ignore.spec.check_file(path.removeprefix(ignore.folder)).include
        if verdict is not None:
            return verdict
    return False


def repository_root(folder: Path) -> Path | None:
    """Gives the top of the git repository that a folder is in."""
    for candidate in (folder, *folder.parents):
        if os.path.lexists(candidate / ".git"):
            return candidate
    return None


def _inherited(folder: Path) -> list[Ignore]:
    """Gives the patterns of the folders above. To ask for a folder that they exclude sets them aside."""
    root = repository_root(folder)
    if root is None:
        return []
    ignores = _ignore(str(root), ".git/info/exclude")
    current = root
    for name in folder.relative_to(root).parts:
        ignores += _ignore(str(current))
        current /= name
        if _is_ignored(str(current), True, ignores):
            return []
    return ignores


def _is_wanted(name: str, is_folder: bool) -> bool:
    if is_folder:
        return name not in NEVER_ENTERED
    return name.lower().endswith(SUFFIXES)


def _walk(top: str) -> Iterator[File | Skipped]:
    """Gives the files in a folder and below. Links to folders are not followed, as in git, so there are no loops."""
    real_top = os.path.realpath(top)
    waiting = [(top, real_top, _inherited(Path(real_top)))]
    while waiting:
        shown, folder, ignores = waiting.pop()
        try:
            with os.scandir(shown) as listing:
                entries = {entry.name: entry.is_dir(follow_symlinks=False) for entry in listing}
        except OSError as error:
            yield Skipped(shown, error.strerror or str(error))
            continue
        if shown != top and ENVIRONMENT_MARKS & entries.keys():
            continue
        if ".gitignore" in entries:
            ignores = ignores + _ignore(folder)
        below = []
        for name, is_folder in sorted(entries.items()):
            real_path = os.path.join(folder, name)
            if not _is_wanted(name, is_folder) or _is_ignored(real_path, is_folder, ignores):
                continue
            path = name if shown == "." else os.path.join(shown, name)
            if is_folder:
                below.append((path, real_path, ignores))
            else:
                yield File(path, named=False)
        waiting += reversed(below)


def find(paths: Sequence[str]) -> Iterator[File | Skipped]:
    """Gives each file once. One that is named is read whatever it is called, and even if git ignores it."""
    for path in paths:
        try:
            os.stat(path)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
    seen: set[str] = set()
    for path in paths:
        candidates = _walk(path) if os.path.isdir(path) else [File(path, named=True)]
        for found in candidates:
            absolute = os.path.abspath(found.path)
            if absolute not in seen:
                seen.add(absolute)
                yield found
