"""Questions about a piece of code that its syntax alone answers."""

import ast
from collections.abc import Iterator
from typing import TypeVar

# The fields of a node that hold statements, or clauses that hold statements.
BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Node = TypeVar("Node", bound=ast.AST)


def nodes_in(root: ast.AST, wanted: type[Node]) -> Iterator[Node]:
    """Gives the nodes of one type in a piece of code."""
    for node in ast.walk(root):
        if isinstance(node, wanted):
            yield node


def loaded_names(root: ast.AST) -> set[str]:
    return {name.id for name in nodes_in(root, ast.Name) if isinstance(name.ctx, ast.Load)}


def stored_names(root: ast.AST) -> set[str]:
    return {name.id for name in nodes_in(root, ast.Name) if isinstance(name.ctx, ast.Store)}


def first_line(node: ast.AST) -> int:
    """Gives the line on which a node starts, which for a definition is that of its first decorator."""
    if decorators := getattr(node, "decorator_list", None):
        node = decorators[0]
    line: int = getattr(node, "lineno", 0)
    return line


def last_line(node: ast.AST) -> int:
    if isinstance(node, ast.match_case):
        node = node.body[-1]
    line: int = getattr(node, "end_lineno", 0)
    return line


def lines_spanned(node: ast.AST) -> int:
    return last_line(node) - getattr(node, "lineno", 0) + 1


def header_end(statement: ast.stmt) -> int:
    """Gives the last line of a statement, without the block that it opens."""
    if body := getattr(statement, "body", None):
        return max(statement.lineno, first_line(body[0]) - 1)
    return last_line(statement)


def method_name(node: ast.AST) -> str | None:
    """Gives "to" for `x.to(device)`, and None for anything that is no call of an attribute."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.attr
    return None


def receiver(node: ast.AST) -> ast.expr | None:
    """Gives `x` for `x.to(device)`."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.value
    return None


def is_main_guard(statement: ast.AST) -> bool:
    """Tells whether a statement is `if __name__ == "__main__":`, or the like."""
    if not isinstance(statement, ast.If) or not isinstance(statement.test, ast.Compare):
        return False
    operands = (statement.test.left, *statement.test.comparators)
    return any(isinstance(operand, ast.Name) and operand.id == "__name__" for operand in operands)


def imported_names(root: ast.AST) -> set[str]:
    return {alias.asname or alias.name.partition(".")[0] for alias in nodes_in(root, ast.alias)}


def dotted(node: ast.AST) -> str | None:
    """Gives a name, or a chain of attributes such as `self.model.fc`, as text. Anything else gives None."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and (holder := dotted(node.value)):
        return f"{holder}.{node.attr}"
    return None


def dotted_nodes(root: ast.AST) -> Iterator[ast.AST]:
    """Gives the whole dotted names in a piece of code. Of `self.model.to(x)` they are `self.model` and `x`."""
    if dotted(root):
        yield root
        return
    for child in ast.iter_child_nodes(root):
        is_method = isinstance(root, ast.Call) and child is root.func
        yield from dotted_nodes(child.value if is_method and isinstance(child, ast.Attribute) else child)


def dotted_names(root: ast.AST) -> set[str]:
    return set(filter(None, map(dotted, dotted_nodes(root))))


def _root_name(node: ast.AST) -> str:
    """Gives `config` for `config.options["device"]` and for `config.load()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def shaped_names(statement: ast.AST) -> set[str]:
    """Gives the names that a statement at the top level binds, or whose objects it changes. A star import gives *."""
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {statement.name}
        case ast.Import() | ast.ImportFrom():
            return {alias.asname or alias.name.partition(".")[0] for alias in statement.names}
        case ast.Assign(targets=targets):
            return set(map(_root_name, targets)).union(*map(stored_names, targets))
        case ast.AnnAssign(target=node) | ast.AugAssign(target=node) | ast.Expr(value=node):
            return {_root_name(node)}
    names: set[str] = set()
    if not is_main_guard(statement):
        for block in BLOCKS:
            names.update(*map(shaped_names, getattr(statement, block, ())))
    return names
