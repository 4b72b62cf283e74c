"""One file's code, and the way back from a node to its place in the file."""

import ast
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import decode_source
from typing import NamedTuple

from envdoctor.model.facts import Location
from envdoctor.redact import secrets
from envdoctor.sources.scan.sieve import Outline
from envdoctor.sources.scan.syntax import shaped_names

LONGEST_QUOTE = 200
LONGEST_PHRASE = 60


class Unreadable(Exception):
    """A file cannot be read. The message says why."""


def parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # invalid escapes and the like are not ours to report
        try:
            return ast.parse(text)
        except SyntaxError as error:
            where = f"line {error.lineno}: " if error.lineno else ""
            raise Unreadable(where + error.msg) from None
        except ValueError as error:
            raise Unreadable(str(error)) from None
        except (RecursionError, MemoryError):
            raise Unreadable("it is nested too deeply") from None


def decode(data: bytes) -> str:
    """Turns a file into text as Python does, by its byte order mark or coding line."""
    try:
        return decode_source(data)
    except (SyntaxError, UnicodeError, LookupError):
        raise Unreadable("it is not UTF-8, nor in an encoding that it declares") from None


def shortened(code: str, longest: int) -> str:
    """Cuts code to a length. Secrets go first, since redaction would no longer know a part of one."""
    if len(code) > longest:
        code = secrets.remove(code)
    if len(code) <= longest:
        return code
    return code[: longest - 3] + "..."


class Origin(NamedTuple):
    """A line as the user sees it: its cell if it is in a notebook, its number there, and its text as written."""

    cell: int | None
    line: int
    text: str

    def __str__(self) -> str:
        return f"cell {self.cell}, line {self.line}" if self.cell else f"line {self.line}"


class Span(NamedTuple):
    """Where a node starts and ends. Lines count from 1, and columns count characters from 0."""

    first: int
    start: int
    last: int
    end: int


@dataclass(eq=False)
class Source:
    """The code of one file. `text` is Python, and for a notebook `origins` says where each line of it came from.

    `problems` say which parts were skipped.
    """

    path: str
    text: str
    origins: list[Origin] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def tree(self) -> ast.Module:
        return parse(self.text)

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.tree, self.text)

    @cached_property
    def statements_by_name(self) -> dict[str, list[ast.stmt]]:
        """The statements at the top level that give each name its value."""
        found: dict[str, list[ast.stmt]] = {}
        for statement in self.tree.body:
            for name in shaped_names(statement):
                found.setdefault(name, []).append(statement)
        return found

    def origin(self, line: int) -> Origin:
        if self.origins:
            return self.origins[line - 1]
        return Origin(None, line, self.lines[line - 1])

    def written(self, line: int) -> str:
        return self.origin(line).text

    def is_magic(self, line: int) -> bool:
        """Tells whether a line of a notebook is written in IPython's own syntax."""
        return self.written(line) != self.lines[line - 1]

    def _column(self, line: int, offset: int) -> int:
        # The parser counts bytes, and editors count characters.
        return len(self.lines[line - 1].encode()[:offset].decode(errors="ignore"))

    def span(self, node: ast.AST) -> Span:
        position = vars(node)
        first, last = position["lineno"], position["end_lineno"]
        start = self._column(first, position["col_offset"])
        end = self._column(last, position["end_col_offset"])
        return Span(first, start, last, end)

    def code(self, node: ast.AST) -> str:
        span = self.span(node)
        lines = self.lines[span.first - 1 : span.last]
        lines[-1] = lines[-1][: span.end]
        return "\n".join(lines)[span.start :]

    def quote(self, node: ast.AST) -> str:
        """Gives a node's code on one line, for a sentence."""
        code = " ".join(self.code(node).split())
        return f"`{shortened(code, LONGEST_PHRASE)}`"

    def location(self, node: ast.AST) -> Location:
        span = self.span(node)
        cell, line, text = self.origin(span.first)
        column = span.start
        if self.is_magic(span.first):
            column = len(text) - len(text.lstrip())
        return Location(self.path, line, column + 1, cell, shortened(text, LONGEST_QUOTE))

    def place(self, node: ast.AST, seen_from: "Source") -> str:
        """Names a node's line, for a sentence about a line of this file or of another."""
        origin = self.origin(self.span(node).first)
        if seen_from is self:
            return str(origin)
        return f"{self.path}, {origin}" if origin.cell else f"{self.path}:{origin.line}"
