"""Tells from words alone which code cannot matter. Most files are then not parsed, and most functions not followed."""

import ast
import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from envdoctor.sources.scan.syntax import BLOCKS, Definition, first_line, last_line

Words = tuple[str, ...]
# A function counts as having the words of those that it names, up to this many calls away.
FARTHEST = 2
# Each name is looked for in the whole text, which a generated file could make slow.
MOST_SEARCHES = 1000
PLAIN_START = re.compile(r"(?:(?:[\w =]|\\[.(])(?![?*]))+")


@cache
def _compiled(words: Words) -> list[tuple[str, re.Pattern[str]]]:
    """Gives each pattern with the plain text that it starts with."""
    compiled = []
    for word in words:
        start = PLAIN_START.match(word)
        plain_text = start[0].replace("\\", "") if start else ""
        compiled.append((plain_text, re.compile(word)))
    return compiled


class Need(NamedTuple):
    """What a check needs: one pattern of each group of `words`, and perhaps a function of one name."""

    words: tuple[Words, ...]
    only_in: str = ""


class Sieve:
    """A text in which groups of words are looked for.

    Looking for plain text is several times faster than for a pattern, so a pattern's plain start is tried first.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self._contains = cache(text.__contains__)
        self._known: dict[Words, bool] = {}

    def offsets(self, words: Words) -> Iterator[int]:
        for start, pattern in _compiled(words):
            if self._contains(start):
                for match in pattern.finditer(self.text):
                    yield match.start()

    def mentions(self, words: Words) -> bool:
        if words not in self._known:
            self._known[words] = next(self.offsets(words), None) is not None
        return self._known[words]


def _definitions(block: Sequence[ast.AST], around: ast.stmt | None) -> Iterator[tuple[ast.stmt, ast.stmt | None]]:
    """Gives each function and class, with the one that it is in."""
    for node in block:
        if isinstance(node, Definition):
            yield node, around
            yield from _definitions(node.body, node)
        elif hasattr(node, "body") or hasattr(node, "cases"):
            for name in BLOCKS:
                yield from _definitions(getattr(node, name, ()), around)


def _bound_names(statement: ast.stmt) -> set[str]:
    """Gives the names through which other code reaches what a statement defines."""
    if isinstance(statement, Definition):
        if statement.name.endswith("__"):
            return set()  # a special method is reached through its class
        return {statement.name}
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names - {"torch"}  # that torch is imported says nothing of one function


def _is_letter(character: str) -> bool:
    return character != "" and f"_{character}".isidentifier()


class Outline:
    """A file as its functions, classes and other top-level statements, and which of them name which."""

    def __init__(self, tree: ast.Module, text: str) -> None:
        self._text = text
        self._sieve = Sieve(text)
        self._line_starts = list(accumulate((len(line) + 1 for line in text.split("\n")), initial=0))
        self._around = dict(_definitions(tree.body, None))
        self._innermost: list[ast.stmt | None] = [None] * (len(self._line_starts) + 1)
        for node in (*tree.body, *self._around):
            first, last = first_line(node), last_line(node)
            self._innermost[first : last + 1] = [node] * (last + 1 - first)
        self._users: dict[ast.stmt, set[ast.stmt]] = {}
        self._reached: dict[Words, set[ast.stmt]] = {}

    def _holding(self, offsets: Iterator[int]) -> set[ast.stmt]:
        """Gives the definitions and top-level statements that hold these places of the text."""
        found: set[ast.stmt] = set()
        for offset in offsets:
            node = self._innermost[bisect(self._line_starts, offset)]
            while node and node not in found:
                found.add(node)
                node = self._around.get(node)
        return found

    def _uses(self, name: str) -> Iterator[int]:
        """Gives the places where a name stands as a whole word, but for its definition."""
        text, offset = self._text, -1
        while (offset := text.find(name, offset + 1)) >= 0:
            end = offset + len(name)
            inside_word = _is_letter(text[offset - 1 : offset]) or _is_letter(text[end : end + 1])
            if not inside_word and not text.endswith(("def ", "class "), 0, offset):
                yield offset

    def users(self, node: ast.stmt) -> set[ast.stmt]:
        """Gives the definitions and top-level statements that name what a statement defines."""
        if node not in self._users:
            if len(self._users) >= MOST_SEARCHES:
                return set()
            found: set[ast.stmt] = set()
            for name in _bound_names(node):
                found |= self._holding(self._uses(name))
            self._users[node] = found - {node}
        return self._users[node]

    def mentions(self, words: Words) -> bool:
        return self._sieve.mentions(words)

    def reaches(self, node: ast.AST, words: Words) -> bool:
        """Tells whether a definition has one of the words, or names something that has."""
        if words not in self._reached:
            reached = latest = self._holding(self._sieve.offsets(words))
            for _ in range(FARTHEST):
                latest = set().union(*map(self.users, latest)) - reached
                reached = reached | latest
            self._reached[words] = reached
        return node in self._reached[words]
