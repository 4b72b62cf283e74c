"""The user's files: a line's text, and what the statement on it does."""

import ast
import contextlib
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from envdoctor.model.facts import Location
from envdoctor.sources.run.records import Place
from envdoctor.sources.scan import files
from envdoctor.sources.scan.source import LONGEST_QUOTE, Source, Unreadable, decode
from envdoctor.sources.scan.suppression import Suppressions

ADDING = {"append", "appendleft", "extend", "add", "insert", "update", "setdefault", "put"}
PRINTING = {"print", "write", "info", "set_description", "set_postfix"}
NOISE = {"rand", "randn", "rand_like", "randn_like", "normal", "normal_", "uniform", "uniform_", "standard_normal"}
LOOPS = (ast.For, ast.While)


def names(*nodes: ast.AST) -> set[str]:
    """Variables and attributes alike, since `self.batch` in one method is `batch` in the next."""
    found = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute))
    return {each.id if isinstance(each, ast.Name) else each.attr for each in found} - {"self"}


def _root(node: ast.AST) -> str | None:
    """What `log["loss"]`, `self.log` and `log.setdefault(k, [])` are all part of."""
    if isinstance(node, ast.Subscript):
        return _root(node.value)
    if isinstance(node, ast.Call):
        return _root(node.func.value) if isinstance(node.func, ast.Attribute) else None
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else None


def _targets(statement: ast.AST | None) -> list[ast.expr]:
    if isinstance(statement, ast.AnnAssign | ast.AugAssign):
        return [statement.target]
    return statement.targets if isinstance(statement, ast.Assign) else []


def _calls(node: ast.AST) -> Iterator[tuple[str | None, ast.Call]]:
    return ((_root(each.func), each) for each in ast.walk(node) if isinstance(each, ast.Call))


class File:
    """One that cannot be read has no lines and no statements."""

    def __init__(self, path: str) -> None:
        self.path, self.text = path, ""
        with contextlib.suppress(Unreadable):
            self.text = decode(files.read(path)) if os.path.isfile(path) else ""
        self._source = Source(path, self.text)
        self.lines = self._source.lines

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        try:
            return list(ast.walk(self._source.tree))
        except Unreadable:
            return []

    def silences(self, rule: str, line: int) -> bool:
        statement = self.statement(line)
        return statement is not None and Suppressions(self._source).silences(rule, statement)

    def around(self, line: int) -> list[ast.stmt]:
        """The statements that hold the line, from the outside in."""
        statements = (each for each in self._nodes if isinstance(each, ast.stmt))
        return [each for each in statements if each.lineno <= line <= (each.end_lineno or each.lineno)]

    def statement(self, line: int) -> ast.stmt | None:
        return next(reversed(self.around(line)), None)

    def function(self, line: int) -> ast.stmt | None:
        return next((each for each in reversed(self.around(line)) if isinstance(each, ast.FunctionDef)), None)

    def takes_next(self, line: int) -> bool:
        statement = self.statement(line)
        if isinstance(statement, ast.For):
            return line < statement.body[0].lineno
        return statement is not None and bool(_targets(statement)) and "next" in dict(_calls(statement))

    def draws_noise(self, line: int) -> bool:
        statement = self.statement(line)
        return statement is not None and not names(statement).isdisjoint(NOISE)

    def assigned(self, line: int) -> set[str]:
        return names(*_targets(self.statement(line)))

    def chooses(self, line: int) -> bool:
        """Whether what the line asks is acted on, and not merely printed or insisted on."""
        statement = self.statement(line)
        if isinstance(statement, ast.If):
            branches = (*statement.body, *statement.orelse)
            return any(not isinstance(each, ast.Expr | ast.Raise | ast.Pass) for each in branches)
        if isinstance(statement, ast.Expr):
            return not names(statement) & PRINTING
        return not isinstance(statement, ast.Assert)

    def ends_an_interval(self, line: int) -> bool:
        """Whether something is subtracted from the reading of a clock on this line."""
        kept = self.assigned(line)
        subtractions = [each for each in self._nodes if isinstance(each, ast.BinOp) and isinstance(each.op, ast.Sub)]
        return any(
            (isinstance(each.left, ast.Call) and each.left.lineno == line) or _root(each.left) in kept
            for each in subtractions
        )

    def additions(self, variable: str) -> list[int]:
        """The lines that make a variable hold more."""
        found = []
        for each in self._nodes:
            if isinstance(each, ast.Call) and isinstance(each.func, ast.Attribute):
                if each.func.attr in ADDING and _root(each.func.value) == variable:
                    found.append(each.lineno)
            elif isinstance(each, ast.Assign | ast.AugAssign):
                targets = [target for target in _targets(each) if _root(target) == variable]
                keyed = any(isinstance(target, ast.Subscript) for target in targets)
                if targets and (keyed or isinstance(each, ast.AugAssign) or variable in names(each.value)):
                    found.append(each.lineno)
        return sorted(found)

    def restarts(self, variable: str, line: int) -> bool:
        """Whether the loop or function that adds to a variable on this line also gives it a fresh value."""
        scope = self.loop(line) or self.function(line)
        assignments = [each for each in (ast.walk(scope) if scope else ()) if isinstance(each, ast.Assign)]
        return any(variable in names(*each.targets) - names(each.value) for each in assignments)

    def loop(self, line: int) -> ast.stmt | None:
        return next((each for each in reversed(self.around(line)) if isinstance(each, LOOPS)), None)

    def printing_beside(self, line: int) -> int | None:
        loop = self.loop(line)
        return min((call.lineno for name, call in _calls(loop) if name in PRINTING), default=None) if loop else None


class Sources:
    """The files of one process, whose relative paths start from `directory`. Paths are shown as seen from `home`."""

    def __init__(self, directory: str, home: str, known: dict[str, File]) -> None:
        self._directory, self._home, self._files = directory, home, known

    def file(self, name: str) -> File:
        path = name if name.startswith("<") else os.path.normpath(os.path.join(self._directory, name))
        if path not in self._files:
            self._files[path] = File(path)
        return self._files[path]

    def file_at(self, location: Location) -> File:
        return self.file(os.path.join(self._home, location.path))

    def locate(self, place: Place | None) -> Location | None:
        if place is None:
            return None
        file, line = self.file(place[0]), place[1]
        path = Path(file.path)
        shown = str(path.relative_to(self._home) if path.is_relative_to(self._home) else path)
        text = file.lines[line - 1].rstrip()[:LONGEST_QUOTE] if 0 < line <= len(file.lines) else ""
        return Location(shown.encode("utf-8", "replace").decode(), line, text=text or None)

    def name(self, place: Place | None) -> str:
        location = self.locate(place)
        return f"{location.path}:{location.line}" if location else "a line that was not seen"
