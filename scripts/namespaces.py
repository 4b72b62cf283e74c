"""Reads which names each module of a wheel has, from its sources and stubs. Nothing is imported."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from zipfile import ZipFile

SOURCE = re.compile(r"([\w/]+?)(/__init__)?\.pyi?")
EXTENSION = re.compile(r"((?:\w+/)*\w+)(?:\.[\w-]+)?\.(?:so|pyd)")


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yields what runs at a module's top level, on every branch."""
    for statement in body:
        yield statement
        if isinstance(statement, ast.If | ast.Try | ast.With):
            for part in ("body", "orelse", "finalbody"):
                yield from _statements(getattr(statement, part, []))
            for handler in getattr(statement, "handlers", []):
                yield from _statements(handler.body)


def _assigned(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        return [name.id for name in names if isinstance(name.ctx, ast.Store)]
    return []


def _listed_in_all(statements: list[ast.stmt]) -> set[str] | None:
    """Returns the names in `__all__`, if it is one plain list."""
    mentions = [statement for statement in statements if "__all__" in _assigned(statement)]
    extended = any(isinstance(statement, ast.AugAssign) for statement in statements)
    value = getattr(mentions[0], "value", None) if len(mentions) == 1 and not extended else None
    if isinstance(value, ast.List | ast.Tuple) and all(isinstance(item, ast.Constant) for item in value.elts):
        return {str(ast.literal_eval(item)) for item in value.elts}
    return None


class Namespaces:
    """The modules of one top-level package in a wheel."""

    def __init__(self, archive: ZipFile, package: str) -> None:
        self._archive, self._package = archive, package
        self._files: dict[str, list[str]] = {}
        self._children: dict[str, set[str]] = {}
        for member in archive.namelist():
            match = SOURCE.fullmatch(member) or EXTENSION.fullmatch(member)
            if not match or not member.startswith(f"{package}/"):
                continue
            parts = match[1].split("/")
            if match.re is SOURCE:
                self._files.setdefault(".".join(parts), []).append(member)
            for end in range(1, len(parts)):
                self._children.setdefault(".".join(parts[:end]), set()).add(parts[end])
        self._parsed = lru_cache(maxsize=32)(self._parse)
        self._names: dict[str, set[str]] = {}

    @property
    def modules(self) -> set[str]:
        return {*self._files, *self._children}

    def submodules(self, module: str) -> set[str]:
        return self._children.get(module, set())

    def _parse(self, member: str) -> list[ast.stmt]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about escapes in old docstrings
            try:
                return list(_statements(ast.parse(self._archive.read(member)).body))
            except SyntaxError:  # a template, or a file for a newer Python
                return []

    def _origin(self, statement: ast.ImportFrom, member: str) -> str:
        """Returns the full name of the module that a statement imports from."""
        if not statement.level:
            return statement.module or ""
        parents = member.split("/")[: -statement.level]
        return ".".join([*parents, *filter(None, [statement.module])])

    def _imported(self, statement: ast.ImportFrom, member: str) -> set[str]:
        origin = self._origin(statement, member)
        if origin.partition(".")[0] != self._package:
            return set()  # what it takes from typing or numpy is not its own
        if statement.names[0].name != "*":
            return {alias.asname or alias.name for alias in statement.names}
        sources = [self._parsed(file) for file in self._files.get(origin, [])]
        listed = _listed_in_all(sources[0]) if len(sources) == 1 else None
        return listed or {name for name in self.names(origin) if not name.startswith("_")}

    def names(self, module: str) -> set[str]:
        """Returns what a module defines, or imports from its own package."""
        if module in self._names:
            return self._names[module]
        # Stored before it is filled, because modules import each other.
        found = self._names[module] = set()
        for member in self._files.get(module, []):
            for statement in self._parsed(member):
                names = set(_assigned(statement))
                if isinstance(statement, ast.ImportFrom):
                    names |= self._imported(statement, member)
                found.update(name for name in names if not name.startswith("__"))
        return found

    def statements(self, module: str) -> list[ast.stmt]:
        """Returns what runs at a module's top level."""
        return [statement for member in self._files.get(module, []) for statement in self._parsed(member)]
