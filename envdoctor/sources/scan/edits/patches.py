"""Changes to a file that remove a finding, and how they are shown."""

import ast
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from envdoctor.sources.scan.source import Source
from envdoctor.sources.scan.syntax import BLOCKS, header_end

# Unchanged lines between two changes are shown up to this many.
LONGEST_GAP = 2
LONGEST_CHANGE = 2000


class Patch(NamedTuple):
    """`lines` take the place of those from `first` to `last`. To insert, `last` is `first` - 1."""

    first: int
    last: int
    lines: list[str]


def indentation(source: Source, statement: ast.stmt) -> str | None:
    """None unless the statement starts its line, and so can have another put before it."""
    first, column, _, _ = source.span(statement)
    before = source.lines[first - 1][:column]
    is_elif = source.lines[first - 1][column:].startswith("elif") and isinstance(statement, ast.If)
    return None if before.strip() or is_elif else before


def stands_alone(source: Source, statement: ast.stmt) -> bool:
    _, _, last, end = source.span(statement)
    rest = source.lines[last - 1][end:].strip()
    return indentation(source, statement) is not None and (not rest or rest.startswith("#"))


def written(source: Source, statement: ast.stmt) -> list[str]:
    return [source.written(line) for line in range(statement.lineno, header_end(statement) + 1)]


def insert_before(source: Source, statement: ast.stmt, lines: Iterable[str]) -> list[Patch]:
    """The statement is a part of the patch, so that a reader sees where the lines go."""
    indent = indentation(source, statement)
    if indent is None or getattr(statement, "decorator_list", None):
        return []
    added = [indent + line for line in lines]
    return [Patch(statement.lineno, header_end(statement), added + written(source, statement))]


def replace(source: Source, node: ast.AST, code: str) -> list[Patch]:
    first, start, last, end = source.span(node)
    if source.written(first) != source.lines[first - 1]:  # a magic in a notebook
        return []
    return [Patch(first, last, (source.lines[first - 1][:start] + code + source.lines[last - 1][end:]).split("\n"))]


def replace_all(source: Source, nodes: Sequence[ast.AST], code: str) -> list[Patch]:
    """The nodes are in order, and may share a line."""
    spans = [source.span(node) for node in nodes]
    if any(first != spans[0][0] or last != first for first, _, last, _ in spans):
        return together(*(replace(source, node, code) for node in nodes))
    line = source.lines[spans[0][0] - 1]
    for _, start, _, end in reversed(spans):
        line = line[:start] + code + line[end:]
    return [Patch(spans[0][0], spans[0][0], [line])]


def with_argument(source: Source, call: ast.Call, name: str, code: str, position: int | None = None) -> list[Patch]:
    """Gives an argument another value, or adds it. With a `position`, it is added without its name where it can be."""
    old = next((each.value for each in call.keywords if each.arg == name), None)
    if old := old or (call.args[position] if position is not None and position < len(call.args) else None):
        return replace(source, old, code)
    if not call.args and not call.keywords:
        return replace(source, call, f"{source.code(call.func)}({code if position == 0 else f'{name}={code}'})")
    last = max([*call.args, *call.keywords], key=source.span)
    return replace(source, last, f"{source.code(last)}, {name}={code}") if _bare(source, last, call) else []


def _bare(source: Source, argument: ast.AST, call: ast.Call) -> bool:
    """Whether the last argument has no brackets of its own, inside which nothing can be added."""
    return source.code(call).rpartition(source.code(argument))[2].count(")") == 1


def block_of(source: Source, statement: ast.stmt) -> list[ast.stmt]:
    """The statement and those beside it."""
    holder: ast.AST = source.tree
    line = statement.lineno
    while True:
        blocks: list[list[ast.stmt]] = [getattr(holder, name, []) for name in BLOCKS]
        if found := next((each for each in blocks if statement in each), None):
            return found
        inner = (each for block in blocks for each in block if _last_line(each) >= line)
        holder = min(inner, key=_last_line, default=holder)
        if not any(holder in block for block in blocks):
            return [statement]


def _last_line(node: ast.AST) -> int:
    return _last_line(node.body[-1]) if isinstance(node, ast.match_case) else getattr(node, "end_lineno", 0)


def move_after(source: Source, statement: ast.stmt, other: ast.stmt) -> list[Patch]:
    """One patch if the two are close, and else the statement is left behind as a comment."""
    if not stands_alone(source, statement) or not stands_alone(source, other) or hasattr(statement, "body"):
        return []
    first, last = header_end(statement) + 1, _last_line(other)
    if last - first <= LONGEST_GAP:
        passed = [source.written(line) for line in range(first, last + 1)]
        return [Patch(statement.lineno, last, passed + written(source, statement))]
    return [*comment_out(source, statement), Patch(last, last, [source.written(last), *written(source, statement)])]


def comment_out(source: Source, statement: ast.stmt) -> list[Patch]:
    if not stands_alone(source, statement):
        return replace(source, statement, "pass")
    indent = indentation(source, statement) or ""
    lines = [f"{indent}# {line.removeprefix(indent)}" for line in written(source, statement)]
    if indent and len(block_of(source, statement)) == 1:
        lines.append(f"{indent}pass")
    return [Patch(statement.lineno, header_end(statement), lines)]


def together(*groups: list[Patch]) -> list[Patch]:
    """All of the changes, or none if one is impossible or two touch the same line."""
    patches = sorted(patch for group in groups for patch in group)
    apart = all(one.last < other.first for one, other in pairwise(patches))
    return patches if all(groups) and apart else []


def shown(source: Source, patches: Sequence[Patch]) -> list[str]:
    """The changed lines as they should stand, with `...` for a longer stretch that stays as it is."""
    lines: list[str] = []
    for at, patch in enumerate(patches):
        gap = [source.written(line) for line in range(patches[at - 1].last + 1, patch.first)] if at else []
        following = patch.lines[0] if patch.lines else ""
        lines += gap if len(gap) <= LONGEST_GAP else [following[: len(following) - len(following.lstrip())] + "..."]
        lines += patch.lines
    return lines if sum(map(len, lines)) <= LONGEST_CHANGE else []


def with_import(source: Source, module: str, patches: list[Patch]) -> list[Patch]:
    """Adds an import before the file's first, which a `from __future__` must stay ahead of."""
    imports = (each for each in source.tree.body if isinstance(each, ast.Import | ast.ImportFrom))
    first = next((each for each in imports if getattr(each, "module", "") != "__future__"), None)
    return together(insert_before(source, first, [f"import {module}"]), patches) if first else []
