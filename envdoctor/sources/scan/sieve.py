"""Tells from words alone which code cannot matter. Most files are then not parsed, and most functions not followed."""

import ast
import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate

Words = tuple[str, ...]
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
# A function counts as having the words of those that it names, up to this many calls away.
FARTHEST = 2
# Each name is looked for in the whole text, which a generated file could make slow.
MOST_SEARCHES = 1000
PLAIN_START = re.compile(r"(?:(?:[\w =]|\\[.(])(?![?*]))+")


@cache
def _compiled(words: Words) -> list[tuple[str, re.Pattern[str]]]:
    """Each pattern with the plain text that it starts with."""
    starts = (PLAIN_START.match(word) for word in words)
    return [
        (start[0].replace("\\", "") if start else "", re.compile(word))
        for start, word in zip(starts, words, strict=True)
    ]


class Sieve:
    """Looking for plain text is several times faster than for a pattern, and most patterns start alike."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._contains = cache(text.__contains__)
        self._known: dict[Words, bool] = {}

    def offsets(self, words: Words) -> Iterator[int]:
        likely = (pattern for start, pattern in _compiled(words) if self._contains(start))
        return (match.start() for pattern in likely for match in pattern.finditer(self._text))

    def mentions(self, words: Words) -> bool:
        if words not in self._known:
            self._known[words] = next(self.offsets(words), None) is not None
        return self._known[words]


def _definitions(block: Sequence[ast.AST], around: ast.stmt | None) -> Iterator[tuple[ast.stmt, ast.stmt | None]]:
    """Each function and class, with the one that it is in."""
    for node in block:
        if hasattr(node, "body") or hasattr(node, "cases"):
            if isinstance(node, Definition):
                yield node, around
            for name in BLOCKS:
                yield from _definitions(getattr(node, name, ()), node if isinstance(node, Definition) else around)


def _bound_names(statement: ast.stmt) -> set[str]:
    """Special methods are reached through their class. That torch is imported says nothing of one function."""
    if isinstance(statement, Definition):
        return set() if statement.name.startswith("__") else {statement.name}
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names - {"torch"}


class Outline:
    """A file as its functions, classes and other top-level statements, and which of them name which."""

    def __init__(self, tree: ast.Module, text: str) -> None:
        self._text, self._sieve = text, Sieve(text)
        self._starts = list(accumulate((len(line) + 1 for line in text.split("\n")), initial=0))
        self._around = dict(_definitions(tree.body, None))
        self._innermost: list[ast.stmt | None] = [None] * (len(self._starts) + 1)
        for node in (*tree.body, *self._around):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            last = node.end_lineno or first
            self._innermost[first : last + 1] = [node] * (last + 1 - first)
        self._users: dict[ast.stmt, set[ast.stmt]] = {}
        self._reached: dict[Words, set[ast.stmt]] = {}

    def _holding(self, offsets: Iterator[int]) -> set[ast.stmt]:
        found: set[ast.stmt] = set()
        for offset in offsets:
            node = self._innermost[bisect(self._starts, offset)]
            while node and node not in found:
                found.add(node)
                node = self._around.get(node)
        return found

    def _occurrences(self, name: str) -> Iterator[int]:
        text, at = self._text, -1
        while (at := text.find(name, at + 1)) >= 0:
            before, after = text[at - 1 : at], text[at + len(name) : at + len(name) + 1]
            inside_word = (f"_{before}".isidentifier() and before) or (f"_{after}".isidentifier() and after)
            if not inside_word and not text.endswith(("def ", "class "), 0, at):
                yield at

    def users(self, node: ast.stmt) -> set[ast.stmt]:
        if node not in self._users:
            if len(self._users) >= MOST_SEARCHES:
                return set()
            offsets = (at for name in _bound_names(node) for at in self._occurrences(name))
            self._users[node] = self._holding(offsets) - {node}
        return self._users[node]

    def reaches(self, node: ast.AST, words: Words) -> bool:
        if words not in self._reached:
            reached = latest = self._holding(self._sieve.offsets(words))
            for _ in range(FARTHEST):
                latest = {user for each in latest for user in self.users(each)} - reached
                reached = reached | latest
            self._reached[words] = reached
        return node in self._reached[words]
