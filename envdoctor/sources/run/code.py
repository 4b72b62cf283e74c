"""Reads the user's files: the text of a line, and what the statement on it does."""

import ast
import contextlib
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from envdoctor.model.facts import Location
from envdoctor.redact import secrets
from envdoctor.sources.run.records import Place
from envdoctor.sources.scan import files
from envdoctor.sources.scan.source import LONGEST_QUOTE, Source, Unreadable, decode
from envdoctor.sources.scan.suppression import Suppressions

ADDING = {"append", "appendleft", "extend", "add", "insert", "update", "setdefault", "put"}
PRINTING = {"print", "write", "info", "set_description", "set_postfix"}
NOISE = {"rand", "randn", "rand_like", "randn_like", "normal", "normal_", "uniform", "uniform_", "standard_normal"}
A_DEVICE = re.compile(r"cpu|cuda(:\d*)?")
NAMED_AFTER_A_DEVICE = re.compile(r"(?i)device|cuda|gpu|accel")


def quotable(text: str, longest: int) -> str:
    """Returns text of the program's that a report can hold. Secrets go before the cut, which could disguise them."""
    return secrets.remove(text.encode("utf-8", "replace").decode())[:longest]


def names(*nodes: ast.AST) -> set[str]:
    """Returns variables and attributes alike, since `self.batch` in one method is `batch` in the next."""
    found = set()
    for node in nodes:
        for part in ast.walk(node):
            if isinstance(part, ast.Name):
                found.add(part.id)
            elif isinstance(part, ast.Attribute):
                found.add(part.attr)
    return found - {"self"}


def _root(node: ast.AST) -> str | None:
    """Returns the name that `log["loss"]`, `self.log` and `log.setdefault(k, [])` are all part of."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Subscript):
        return _root(node.value)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return _root(node.func.value)
    return None


def _targets(statement: ast.AST | None) -> list[ast.expr]:
    if isinstance(statement, ast.AnnAssign | ast.AugAssign):
        return [statement.target]
    if isinstance(statement, ast.Assign):
        return statement.targets
    return []


def _calls(node: ast.AST) -> Iterator[tuple[str | None, ast.Call]]:
    """Yields each call within a node, with the name of what is called."""
    for part in ast.walk(node):
        if isinstance(part, ast.Call):
            yield _root(part.func), part


def _adds_to(node: ast.AST, variable: str) -> bool:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.attr in ADDING and _root(node.func.value) == variable
    targets = [target for target in _targets(node) if _root(target) == variable]
    if not targets or not isinstance(node, ast.Assign | ast.AugAssign):
        return False
    keyed = any(isinstance(target, ast.Subscript) for target in targets)
    return keyed or isinstance(node, ast.AugAssign) or variable in names(node.value)


def _picks_a_device(*nodes: ast.AST) -> bool:
    """Tells whether code names a device or moves something to a GPU."""
    for node in nodes:
        if any(name == "cuda" for name, _ in _calls(node)):
            return True
        for part in ast.walk(node):
            if isinstance(part, ast.Constant) and isinstance(part.value, str) and A_DEVICE.fullmatch(part.value):
                return True
    return False


class File:
    """One of the user's files. One that cannot be read has no lines and no statements."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.text = ""
        if os.path.isfile(path):
            with contextlib.suppress(Unreadable):
                self.text = decode(files.read(path))
        self._source = Source(path, self.text)
        self.lines = self._source.lines

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        try:
            return list(ast.walk(self._source.tree))
        except Unreadable:
            return []

    @cached_property
    def _statements(self) -> list[ast.stmt]:
        return [node for node in self._nodes if isinstance(node, ast.stmt)]

    def around(self, line: int) -> list[ast.stmt]:
        """Returns the statements that hold a line, from the outside in."""
        return [node for node in self._statements if node.lineno <= line <= (node.end_lineno or node.lineno)]

    def _innermost(self, line: int, *kinds: type[ast.stmt]) -> ast.stmt | None:
        for statement in reversed(self.around(line)):
            if isinstance(statement, kinds):
                return statement
        return None

    def statement(self, line: int) -> ast.stmt | None:
        return self._innermost(line, ast.stmt)

    def function(self, line: int) -> ast.stmt | None:
        return self._innermost(line, ast.FunctionDef)

    def loop(self, line: int) -> ast.stmt | None:
        return self._innermost(line, ast.For, ast.While)

    def silences(self, rule: str, line: int) -> bool:
        """Tells whether a comment asks for a rule to be ignored on a line."""
        statement = self.statement(line)
        return statement is not None and Suppressions(self._source).silences(rule, statement)

    def takes_next(self, line: int) -> bool:
        """Tells whether a line takes the next item of an iterator."""
        statement = self.statement(line)
        if isinstance(statement, ast.For):
            return line < statement.body[0].lineno
        return statement is not None and bool(_targets(statement)) and "next" in dict(_calls(statement))

    def draws_noise(self, line: int) -> bool:
        statement = self.statement(line)
        return statement is not None and not names(statement).isdisjoint(NOISE)

    def assigned(self, line: int) -> set[str]:
        return names(*_targets(self.statement(line)))

    def assignment_to(self, variable: str) -> int | None:
        """Returns the last line that gives a variable or an attribute a value."""
        lines = [node.lineno for node in self._statements if variable in names(*_targets(node))]
        return max(lines, default=None)

    def expressions(self, line: int) -> set[str]:
        """Returns the variables, attributes and items that are read on a line, as code."""
        statement = self.statement(line)
        found = set()
        for part in ast.walk(statement) if statement else ():
            if isinstance(part, ast.Name | ast.Attribute | ast.Subscript):
                updated = isinstance(statement, ast.AugAssign) and part is statement.target
                in_the_body = hasattr(statement, "body") and part.lineno != line
                if (updated or isinstance(part.ctx, ast.Load)) and not in_the_body:
                    found.add(ast.unparse(part))
        return found

    def chooses_the_device(self, line: int) -> bool:
        """Tells whether the question for a GPU on a line decides the device, and not a data type or a message."""
        statement = self.statement(line)
        if isinstance(statement, ast.If):
            return _picks_a_device(*statement.body, *statement.orelse) or self._sets_a_device(statement)
        if statement is None or isinstance(statement, ast.Assert) or names(statement) & PRINTING:
            return False
        for part in ast.walk(statement):
            if isinstance(part, ast.IfExp) and _picks_a_device(part.body, part.orelse):
                return True
        return self._sets_a_device(statement)

    @staticmethod
    def _sets_a_device(statement: ast.stmt) -> bool:
        """Tells whether a statement keeps its answer under a name such as `device` or `use_cuda`."""
        for part in ast.walk(statement):
            if any(NAMED_AFTER_A_DEVICE.search(_root(target) or "") for target in _targets(part)):
                return True
        return False

    def additions(self, variable: str) -> list[int]:
        """Returns the lines that make a variable hold more."""
        nodes = [node for node in self._nodes if isinstance(node, ast.stmt | ast.Call)]
        return sorted(node.lineno for node in nodes if _adds_to(node, variable))

    def restarts(self, variable: str, line: int) -> bool:
        """Tells whether the loop or function that adds to a variable on this line also gives it a fresh value."""
        scope = self.loop(line) or self.function(line)
        for node in ast.walk(scope) if scope else ():
            if isinstance(node, ast.Assign) and variable in names(*node.targets) - names(node.value):
                return True
        return False

    def printing_beside(self, line: int) -> int | None:
        """Returns the first line that prints in the loop around a line."""
        loop = self.loop(line)
        if loop is None:
            return None
        return min((call.lineno for name, call in _calls(loop) if name in PRINTING), default=None)


class Code:
    """The files of one process, whose relative paths start from `directory`. Paths are shown as seen from `home`."""

    def __init__(self, directory: str, home: str, known: dict[str, File]) -> None:
        self._directory = directory
        self._home = home
        self._files = known

    def file(self, name: str) -> File:
        path = name if name.startswith("<") else os.path.normpath(os.path.join(self._directory, name))
        if path not in self._files:
            self._files[path] = File(path)
        return self._files[path]

    def file_at(self, location: Location) -> File:
        return self.file(os.path.join(self._home, location.path))

    def silences(self, rule: str, place: Place | None) -> bool:
        return place is not None and self.file(place[0]).silences(rule, place[1])

    def locate(self, place: Place | None) -> Location | None:
        if place is None:
            return None
        file, line = self.file(place[0]), place[1]
        path = Path(file.path)
        if path.is_relative_to(self._home):
            path = path.relative_to(self._home)
        text = None
        if 0 < line <= len(file.lines):
            text = quotable(file.lines[line - 1].rstrip(), LONGEST_QUOTE) or None
        return Location(str(path).encode("utf-8", "replace").decode(), line, text=text)

    def name(self, place: Place | None) -> str:
        """Returns a place as a sentence names it."""
        location = self.locate(place)
        return f"{location.path}:{location.line}" if location else "a line that was not seen"
