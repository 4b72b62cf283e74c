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
LARGEST_MB = {"code": 5, "notebook": 200}


class File(NamedTuple):
    """A `named` file was asked for itself, and not found in a folder."""

    path: str
    named: bool


class Ignore(NamedTuple):
    """The patterns of one .gitignore, and its folder as an absolute path that ends in a separator."""

    folder: str
    spec: GitIgnoreSpec


def read(path: str) -> bytes:
    limit = LARGEST_MB["notebook" if path.lower().endswith(".ipynb") else "code"]
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            raise Unreadable("it is not a regular file")
        if status.st_size > limit * 10**6:
            raise Unreadable(f"it is over {limit} MB")
        with open(path, "rb") as file:
            return file.read(limit * 10**6)
    except OSError as error:
        raise Unreadable(error.strerror or str(error)) from None


def _ignore(folder: str, name: str = ".gitignore") -> list[Ignore]:
    try:
        lines = os.fsdecode(read(os.path.join(folder, name)).removeprefix(b"\xef\xbb\xbf")).splitlines()
    except (Unreadable, UnicodeError):
        return []
    return [Ignore(os.path.join(folder, ""), GitIgnoreSpec.from_lines(filter(_is_pattern, lines)))]


def _is_pattern(line: str) -> bool:
    """git passes over a malformed line, where pathspec raises."""
    try:
        GitIgnoreSpec.from_lines([line])
    except Exception:  # which one depends on pathspec's backend
        return False
    return True


def _is_ignored(path: str, folder: bool, ignores: list[Ignore]) -> bool:
    for ignore in reversed(ignores):
        verdict = ignore.spec.check_file(path[len(ignore.folder) :] + ("/" if folder else "")).include
        if verdict is not None:
            return verdict
    return False


def _inherited(folder: str) -> list[Ignore]:
    """The patterns from the repository's root down. To ask for a folder that they exclude sets them aside."""
    above = [Path(folder), *Path(folder).parents]
    root = next((at for at, each in enumerate(above) if os.path.lexists(each / ".git")), None)
    if root is None:
        return []
    ignores = _ignore(str(above[root]), ".git/info/exclude")
    for at in range(root, 0, -1):
        ignores += _ignore(str(above[at]))
        if _is_ignored(str(above[at - 1]), True, ignores):
            return []
    return ignores


def _walk(top: str) -> Iterator[File | Skipped]:
    """Links to folders are not followed, as in git, so there are no loops."""
    real = os.path.realpath(top)
    waiting = [(top, real, _inherited(real))]
    while waiting:
        shown, folder, ignores = waiting.pop()
        try:
            with os.scandir(shown) as listing:
                entries = {each.name: each.is_dir(follow_symlinks=False) for each in listing}
        except OSError as error:
            yield Skipped(shown, error.strerror or str(error))
            continue
        if shown != top and ENVIRONMENT_MARKS & entries.keys():
            continue
        ignores = ignores + (_ignore(folder) if ".gitignore" in entries else [])
        below = []
        for name, is_folder in sorted(entries.items()):
            wanted = name not in NEVER_ENTERED if is_folder else name.lower().endswith(SUFFIXES)
            if wanted and not _is_ignored(os.path.join(folder, name), is_folder, ignores):
                path = name if shown == "." else os.path.join(shown, name)
                if is_folder:
                    below.append((path, os.path.join(folder, name), ignores))
                else:
                    yield File(path, named=False)
        waiting += reversed(below)


def find(paths: Sequence[str]) -> Iterator[File | Skipped]:
    """Each file once. One that is named is read whatever it is called, and even if git ignores it."""
    for path in paths:
        try:
            os.stat(path)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
    seen: set[str] = set()
    for path in paths:
        for found in _walk(path) if os.path.isdir(path) else [File(path, named=True)]:
            if (absolute := os.path.abspath(found.path)) not in seen:
                seen.add(absolute)
                yield found
