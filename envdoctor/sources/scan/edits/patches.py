"""Changes to the lines of a file, and how they are shown. A patch holds only the lines that change."""

import ast
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from envdoctor.sources.scan.edits.blocks import position_of
from envdoctor.sources.scan.source import Source, Span
from envdoctor.sources.scan.syntax import last_line, lines_spanned, nodes_in

LONGEST_CHANGE = 2000


class Patch(NamedTuple):
    """New `lines` in place of those from `first` to `last`. To insert, `last` is `first` - 1."""

    source: Source
    first: int
    last: int
    lines: list[str]


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def indentation(source: Source, statement: ast.stmt) -> str | None:
    """Gives a statement's indentation, or None if another statement cannot be put before it."""
    span = source.span(statement)
    line = source.lines[span.first - 1]
    is_elif = isinstance(statement, ast.If) and line[span.start :].startswith("elif")
    if is_elif or line[: span.start].strip() or getattr(statement, "decorator_list", None):
        return None
    return line[: span.start]


def stands_alone(source: Source, statement: ast.stmt) -> bool:
    """Tells whether a statement shares its lines with no other."""
    span = source.span(statement)
    rest = source.lines[span.last - 1][span.end :].strip()
    return indentation(source, statement) is not None and (not rest or rest.startswith("#"))


def written(source: Source, statement: ast.stmt) -> list[str]:
    return [source.written(line) for line in range(statement.lineno, last_line(statement) + 1)]


def insert_before(source: Source, statement: ast.stmt, lines: Iterable[str]) -> list[Patch]:
    indent = indentation(source, statement)
    if indent is None:
        return []
    return [Patch(source, statement.lineno, statement.lineno - 1, [indent + line for line in lines])]


def remove(source: Source, statement: ast.stmt) -> list[Patch]:
    position = position_of(source, statement)
    if position is None:
        return []
    is_needed = len(position.block) == 1 and position.holder is not source.tree
    if is_needed or not stands_alone(source, statement):
        return replace_node(source, statement, "pass")
    return [Patch(source, statement.lineno, last_line(statement), [])]


def move_to(source: Source, statement: ast.stmt, line: int) -> list[Patch]:
    """Puts a statement before a line of its own block."""
    if not stands_alone(source, statement):
        return []
    return together([Patch(source, line, line - 1, written(source, statement))], remove(source, statement))


def under_condition(source: Source, statement: ast.stmt, condition: str, code: str | None = None) -> list[Patch]:
    """Puts a statement, or other `code` in its place, into an `if` of its own."""
    indent = indentation(source, statement)
    has_long_string = any(lines_spanned(node) > 1 for node in nodes_in(statement, ast.Constant))
    if indent is None or has_long_string or not stands_alone(source, statement):
        return []
    step = "\t" if "\t" in indent else "    "
    body = [indent + code] if code else written(source, statement)
    lines = [f"{indent}if {condition}:"] + [step + line for line in body]
    return [Patch(source, statement.lineno, last_line(statement), lines)]


def replace_span(source: Source, span: Span, code: str) -> list[Patch]:
    if source.is_magic(span.first):
        return []
    old = source.lines[span.first - 1 : span.last]
    new = (old[0][: span.start] + code + old[-1][span.end :]).split("\n")
    first = span.first
    while len(old) > 1 and len(new) > 1 and old[0] == new[0]:
        old, new, first = old[1:], new[1:], first + 1
    while len(old) > 1 and len(new) > 1 and old[-1] == new[-1]:
        old, new = old[:-1], new[:-1]
    return [Patch(source, first, first + len(old) - 1, new)]


def replace_node(source: Source, node: ast.AST, code: str) -> list[Patch]:
    return replace_span(source, source.span(node), code)


def replace_both(source: Source, one: ast.AST, other: ast.AST, code: str) -> list[Patch]:
    """Puts the same code in place of two nodes, which may share a line."""
    left, right = sorted((source.span(one), source.span(other)))
    if left.last != right.first:
        return together(replace_span(source, left, code), replace_span(source, right, code))
    between = source.lines[left.last - 1][left.end : right.start]
    return replace_span(source, Span(left.first, left.start, right.last, right.end), code + between + code)


def with_argument(source: Source, call: ast.Call, name: str, code: str, position: int | None = None) -> list[Patch]:
    """Gives an argument another value, or adds it. A call that spreads its arguments may have it already."""
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    if name in keywords:
        return replace_node(source, keywords[name], code)
    if None in keywords or any(isinstance(argument, ast.Starred) for argument in call.args):
        return []
    if position is not None and position < len(call.args):
        return replace_node(source, call.args[position], code)
    if not call.args and not call.keywords:
        argument = code if position == 0 else f"{name}={code}"
        return replace_node(source, call, f"{source.code(call.func)}({argument})")
    last = max([*call.args, *call.keywords], key=source.span)
    closing = source.code(call).rpartition(source.code(last))[2]
    if closing.count(")") != 1 or isinstance(last, ast.GeneratorExp):
        return []  # the last argument has brackets of its own, inside which nothing can be added
    return replace_node(source, last, f"{source.code(last)}, {name}={code}")


def with_import(source: Source, module: str, patches: list[Patch]) -> list[Patch]:
    """Adds an import before the file's first, which a `from __future__` must stay ahead of."""
    for statement in source.tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom) and getattr(statement, "module", "") != "__future__":
            return together(insert_before(source, statement, [f"import {module}"]), patches)
    return []


def together(*groups: list[Patch]) -> list[Patch]:
    """Gives all of the changes, or none if one is impossible or two touch the same line."""
    patches = [patch for group in groups for patch in group]
    patches.sort(key=lambda patch: (patch.first, patch.last))
    apart = all(one.source is other.source and one.last < other.first for one, other in pairwise(patches))
    return patches if all(groups) and apart else []


def _lines_named(patch: Patch) -> str:
    first = str(patch.source.origin(patch.first))
    if patch.last <= patch.first:
        return first
    return f"{first.replace('line', 'lines')} to {patch.source.origin(patch.last).line}"


def _point_named(patch: Patch) -> str:
    if patch.first > len(patch.source.lines):
        return "at the end"
    return f"before {patch.source.origin(patch.first)}"


def _old_lines(patch: Patch) -> list[str]:
    return [patch.source.written(line) for line in range(patch.first, patch.last + 1)]


def _described(patch: Patch) -> list[str]:
    """Gives a patch's lines under a comment that says where they go."""
    if not patch.lines:
        return [f"{indent_of(_old_lines(patch)[0])}# Remove {_lines_named(patch)}."]
    indent = indent_of(patch.lines[0])
    if patch.last < patch.first:
        return [f"{indent}# Add {_point_named(patch)}:", *patch.lines]
    return [f"{indent}# Replace {_lines_named(patch)} with:", *patch.lines]


def shown(patches: Sequence[Patch], quoted_line: int) -> list[str]:
    """Gives an edit as a reader sees it. One that only replaces the line that the finding quotes needs no comment."""
    lines: list[str] = []
    match sorted(patches, key=lambda patch: len(patch.lines)):
        case [only] if only.lines and only.first == only.last == quoted_line:
            lines = only.lines
        case [removed, added] if not removed.lines and added.lines == _old_lines(removed):
            comment = f"# Remove {_lines_named(removed)}, and add {_point_named(added)}:"
            lines = [indent_of(added.lines[0]) + comment, *added.lines]
        case _:
            for patch in patches:
                lines += _described(patch)
    return lines if sum(map(len, lines)) <= LONGEST_CHANGE else []
