"""Where a statement stands in its file, and which names are certain to be set there."""

import ast
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from envdoctor.sources.scan.source import Source
from envdoctor.sources.scan.syntax import (
    BLOCKS,
    dotted,
    dotted_names,
    imported_names,
    last_line,
    nodes_in,
    stored_names,
)

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Position(NamedTuple):
    """A statement or a clause in a block, which belongs to `holder`."""

    holder: ast.AST
    block: list[ast.stmt]
    number: int


def _next_step(holder: ast.AST, statement: ast.stmt) -> Position | None:
    """Finds the member of a holder's blocks that is the statement, or has it inside."""
    for name in BLOCKS:
        block = getattr(holder, name, [])
        if statement in block:
            return Position(holder, block, block.index(statement))
    for name in BLOCKS:
        block = getattr(holder, name, [])
        for number, member in enumerate(block):
            if last_line(member) >= statement.lineno:
                return Position(holder, block, number)
    return None


def path_to(source: Source, statement: ast.stmt) -> list[Position]:
    """Gives the position of a statement, and then those of the statements around it. It is empty if there is none."""
    path = []
    holder: ast.AST = source.tree
    while holder is not statement:
        position = _next_step(holder, statement)
        if position is None:
            return []
        path.append(position)
        holder = position.block[position.number]
    return path[::-1]


def position_of(source: Source, statement: ast.stmt) -> Position | None:
    path = path_to(source, statement)
    return path[0] if path else None


def position_beside(source: Source, statement: ast.stmt, block: list[ast.stmt]) -> int | None:
    """Gives the number of the statement in a block that is this one, or has it inside."""
    for position in path_to(source, statement):
        if position.block is block:
            return position.number
    return None


def _assigned(targets: Iterable[ast.expr | None]) -> set[str]:
    names: set[str] = set()
    for target in targets:
        if isinstance(target, ast.Tuple | ast.List):
            names |= _assigned(target.elts)
        elif target and (name := dotted(target)):
            names.add(name)
    return names


def set_on_entry(holder: ast.AST) -> set[str]:
    """Gives the names that a statement sets for its own body."""
    if isinstance(holder, FUNCTIONS):
        return {parameter.arg for parameter in nodes_in(holder.args, ast.arg)}
    if isinstance(holder, ast.For):
        return _assigned([holder.target])
    if isinstance(holder, ast.With):
        return _assigned(item.optional_vars for item in holder.items)
    return set()


def surely_set(block: Sequence[ast.stmt]) -> set[str]:
    """Gives the names and attributes that every way through a block sets."""
    names: set[str] = set()
    for statement in block:
        match statement:
            case ast.Assign(targets=targets):
                names |= _assigned(targets)
            case ast.AnnAssign(target=target, value=ast.expr()):
                names |= _assigned([target])
            case ast.Import() | ast.ImportFrom():
                names |= imported_names(statement)
            case ast.With(body=body):
                names |= set_on_entry(statement) | surely_set(body)
            case ast.If(body=body, orelse=orelse):
                names |= surely_set(body) & surely_set(orelse)
    return names


def _is_variable_set(path: list[Position], name: str) -> bool:
    in_function = False
    for holder, block, number in path:
        if in_function and isinstance(holder, ast.ClassDef):
            continue  # a method does not see the names of its class's body
        # A function runs later, so that what stands below it may be set too.
        earlier = block if in_function else block[:number]
        if name in surely_set(earlier) or (block is getattr(holder, "body", None) and name in set_on_entry(holder)):
            return True
        if isinstance(holder, FUNCTIONS):
            if name in stored_names(holder) | imported_names(holder):
                return False  # it is a local variable, which hides any other
            in_function = True
    return False


def _is_attribute_set(path: list[Position], name: str) -> bool:
    """Tells whether an attribute is used on the way to a statement, or is set by the __init__ of its class."""
    function = ""
    for holder, block, number in path:
        if isinstance(holder, ast.ClassDef):
            initialisers = [member for member in block if getattr(member, "name", "") == "__init__" != function]
            return any(isinstance(member, FUNCTIONS) and name in surely_set(member.body) for member in initialisers)
        earlier = block[:number]
        simple = [statement for statement in earlier if not hasattr(statement, "body")]
        if name in surely_set(earlier) or any(name in dotted_names(statement) for statement in simple):
            return True
        if isinstance(holder, FUNCTIONS):
            function = holder.name
    return False


def is_set(source: Source, statement: ast.stmt, name: str) -> bool:
    """Tells whether a name, such as `device` or `self.device`, has a value on every way to a statement."""
    path = path_to(source, statement)
    variable, _, attribute = name.partition(".")
    if not _is_variable_set(path, variable) or re.search(rf"\bdel .*\b{re.escape(name)}\b", source.text):
        return False
    return not attribute or _is_attribute_set(path, name)
