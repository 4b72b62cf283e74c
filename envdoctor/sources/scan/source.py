"""One file's code, and the way back from a node to its place in the file."""

import ast
import io
import tokenize
import warnings
from dataclasses import dataclass, field
from functools import cached_property

from envdoctor.model.facts import Location

LONGEST_QUOTE = 200


class Unreadable(Exception):
    """The message says why a file is skipped."""


def parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # invalid escapes and the like are not ours to report
        try:
            return ast.parse(text)
        except SyntaxError as error:
            raise Unreadable(f"line {error.lineno}: {error.msg}" if error.lineno else error.msg) from None
        except ValueError as error:
            raise Unreadable(str(error)) from None
        except (RecursionError, MemoryError):
            raise Unreadable("it is nested too deeply") from None


def decode(data: bytes) -> str:
    """As Python reads source, with its byte order mark, coding line and any line ending."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise Unreadable("it is UTF-16, which Python cannot run: save it as UTF-8")
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except (SyntaxError, UnicodeError, LookupError):
        raise Unreadable("it is not UTF-8, nor in an encoding that it declares") from None


@dataclass
class Source:
    """`text` is Python. For a notebook, `origins` gives each of its lines' cell, number there, and text as written.

    `problems` say which parts were skipped.
    """

    path: str
    text: str
    origins: list[tuple[int, int, str]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def tree(self) -> ast.Module:
        return parse(self.text)

    def written(self, line: int) -> str:
        return self.origins[line - 1][2] if self.origins else self.lines[line - 1]

    def column(self, line: int, offset: int) -> int:
        """The parser counts bytes, and editors count characters."""
        return len(self.lines[line - 1].encode()[:offset].decode(errors="ignore"))

    def span(self, node: ast.AST) -> tuple[int, int, int, int]:
        """The first line, the column there, the last line, and the column after it. Lines count from 1."""
        first, start, last, end = (
            getattr(node, name) for name in ("lineno", "col_offset", "end_lineno", "end_col_offset")
        )
        return first, self.column(first, start), last, self.column(last, end)

    def code(self, node: ast.AST) -> str:
        first, start, last, end = self.span(node)
        lines = self.lines[first - 1 : last]
        lines[-1] = lines[-1][:end]
        return "\n".join(lines)[start:]

    def quote(self, node: ast.AST) -> str:
        """On one line, for a sentence."""
        code = " ".join(self.code(node).split())
        return f"`{code if len(code) <= 60 else code[:57] + '...'}`"

    def location(self, node: ast.AST) -> Location:
        line, column, _, _ = self.span(node)
        cell, number, text = self.origins[line - 1] if self.origins else (None, line, self.lines[line - 1])
        column = column if text == self.lines[line - 1] else len(text) - len(text.lstrip())
        text = text if len(text) <= LONGEST_QUOTE else text[: LONGEST_QUOTE - 3] + "..."
        return Location(self.path, number, column + 1, cell, text)

    def place(self, node: ast.AST) -> str:
        """For a sentence about another line of the same file."""
        location = self.location(node)
        return f"cell {location.cell}, line {location.line}" if location.cell else f"line {location.line}"
