"""The files of the scanned project. Each is read once, and parsed only when it is needed."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from envdoctor.sources.scan import files
from envdoctor.sources.scan.codefile import CodeFile, printable
from envdoctor.sources.scan.imports import added_to_path
from envdoctor.sources.scan.source import Source, Unreadable

# Syntax trees are kept for the files that were used last, up to this many lines.
LINES_KEPT_PARSED = 100_000
MOST_NEIGHBOURS = 200


class ModulePath(NamedTuple):
    """A module of the project. `stem` is its path without ".py". A package that is only a folder has no `file`."""

    stem: str
    file: str | None

    @property
    def is_package(self) -> bool:
        return self.file != f"{self.stem}.py"


@lru_cache(maxsize=4096)
def ancestors(folder: str) -> tuple[str, ...]:
    """Gives a folder, and then those above it."""
    return (folder, *map(str, Path(folder).parents))


class Project:
    """The files that are scanned, and those around them that they may import."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._relative = not any(map(os.path.isabs, paths))
        self._listings: dict[str, frozenset[str]] = {}
        self._files: dict[str, CodeFile | Unreadable] = {}
        # The lines of each file that is parsed, with the file that was used last at the end.
        self._parsed: dict[CodeFile, int] = {}
        self._lines_parsed = 0
        self._modules: dict[tuple[str, str], ModulePath | None] = {}
        self._roots: dict[CodeFile, tuple[str, ...]] = {}
        self._tops = {self._top(path) for path in paths}
        # Why a file that is imported could not be followed, by its path as it is shown.
        self.unreadable: dict[str, str] = {}

    def _top(self, path: str) -> str:
        """Gives the folder that holds the project of a scanned path. No import is followed out of it."""
        named = Path(os.path.abspath(path))
        folder = named if os.path.isdir(path) else named.parent
        for ancestor in (folder, *folder.parents):
            if ancestor.parent.name in ("site-packages", "dist-packages"):
                return str(ancestor)
        if root := files.repository_root(folder):
            return str(root)
        while self.is_package(str(folder)) and self.is_package(str(folder.parent)) and folder != folder.parent:
            folder = folder.parent
        if self._relative and not path.startswith(".."):
            return min(os.getcwd(), str(folder), key=len)
        return str(folder)

    def _listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = frozenset(os.listdir(folder))
            except OSError:
                self._listings[folder] = frozenset()
        return self._listings[folder]

    def is_package(self, folder: str) -> bool:
        return "__init__.py" in self._listing(folder)

    def _is_inside(self, path: str) -> bool:
        return not self._tops.isdisjoint(ancestors(path))

    def open(self, path: str) -> CodeFile:
        """Reads a file, once. It is shown by the path under which it is first asked for. Raises Unreadable."""
        absolute = os.path.abspath(path)
        if absolute not in self._files:
            try:
                self._files[absolute] = CodeFile(path, files.read(path))
            except Unreadable as error:
                self._files[absolute] = error
        found = self._files[absolute]
        if isinstance(found, Unreadable):
            raise found
        return found

    def _shown(self, path: str) -> str:
        return os.path.relpath(path) if self._relative else path

    def read(self, path: str | None) -> CodeFile | None:
        """Gives a file that is imported, or None if it cannot be read."""
        if path is None:
            return None
        known = self._files.get(path)
        if isinstance(known, CodeFile):
            return known
        try:
            return self.open(self._shown(path))
        except Unreadable as error:
            self.unreadable[printable(self._shown(path))] = str(error)
            return None

    def parsed(self, file: CodeFile) -> Source:
        """Gives a file's code, parsed. Raises Unreadable."""
        self._lines_parsed += file.lines - self._parsed.pop(file, 0)
        self._parsed[file] = file.lines
        _ = file.source.tree
        return file.source

    def parsed_import(self, file: CodeFile) -> Source | None:
        """Gives the code of a file that is imported, or None if it does not parse."""
        if file.shown in self.unreadable:
            return None
        try:
            return self.parsed(file)
        except Unreadable as error:
            self.unreadable[file.shown] = str(error)
            return None

    def free_memory(self) -> None:
        """Drops the syntax trees that have gone unused the longest. It is for between two scripts."""
        while self._lines_parsed > LINES_KEPT_PARSED:
            file = next(iter(self._parsed))
            file.forget_syntax()
            self._lines_parsed -= self._parsed.pop(file)

    def is_script(self, file: CodeFile) -> bool:
        """Tells whether a file may be run, and is not only imported."""
        if file.is_marked_as_script:
            return True
        return not self.is_package(file.folder) and not os.path.basename(file.path).startswith("test_")

    def module_in(self, folder: str, dotted_name: str) -> ModulePath | None:
        """Finds a module below a folder. The name "" stands for the folder's own package."""
        if (folder, dotted_name) not in self._modules:
            self._modules[folder, dotted_name] = self._find_module(folder, dotted_name)
        return self._modules[folder, dotted_name]

    def _find_module(self, folder: str, dotted_name: str) -> ModulePath | None:
        stem = folder
        for name in filter(None, dotted_name.split(".")):
            folder, stem = stem, os.path.join(stem, name)
            if self._listing(folder).isdisjoint((name, f"{name}.py")):
                return None
        if not self._is_inside(stem):
            return None
        if self.is_package(stem):
            return ModulePath(stem, os.path.join(stem, "__init__.py"))
        if dotted_name and f"{os.path.basename(stem)}.py" in self._listing(folder):
            return ModulePath(stem, f"{stem}.py")
        return ModulePath(stem, None) if self._listing(stem) else None

    def holds_code(self, folder: str) -> bool:
        return any(name.endswith(".py") for name in self._listing(folder))

    def roots(self, file: CodeFile) -> tuple[str, ...]:
        """Gives the folders that may be on sys.path when a file is used, the likeliest first."""
        if file not in self._roots:
            self._roots[file] = tuple(dict.fromkeys(filter(self._listing, self._possible_roots(file))))
        return self._roots[file]

    def _possible_roots(self, file: CodeFile) -> Iterator[str]:
        if file.is_marked_as_script:
            yield file.folder
        added = added_to_path(file.text) if self.is_script(file) else []
        for folder in ancestors(file.folder):
            # Many a repository has a stray __init__.py at its top.
            if not self.is_package(folder) or ".git" in self._listing(folder):
                yield folder
            if not self._is_inside(folder):
                return
            for name in (*added, "src"):
                yield os.path.normpath(os.path.join(folder, name))

    def neighbours(self, file: CodeFile) -> Iterator[CodeFile]:
        """Gives the other Python files in a file's folder and in the folders above it, within the project."""
        paths = []
        for folder in filter(self._is_inside, ancestors(file.folder)):
            paths += [os.path.join(folder, name) for name in sorted(self._listing(folder)) if name.endswith(".py")]
        for path in paths[:MOST_NEIGHBOURS]:
            with contextlib.suppress(Unreadable):
                if path != file.path:
                    yield self.open(self._shown(path))
