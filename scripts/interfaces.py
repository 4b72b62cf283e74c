"""Reads the keywords that a package's functions take, and the attributes that its classes have."""

import ast
from collections.abc import Iterable, Iterator

ANY_KEYWORD = "**"
Function = ast.FunctionDef | ast.AsyncFunctionDef


def _keywords(function: Function) -> set[str]:
    arguments = function.args
    found = {argument.arg for argument in (*arguments.args, *arguments.kwonlyargs)} - {"self", "cls"}
    # A decorator such as deprecate_kwarg("tokenizer") goes on accepting an old name.
    for decorator in function.decorator_list:
        if isinstance(decorator, ast.Call):
            found.update(str(old.value) for old in decorator.args[:1] if isinstance(old, ast.Constant))
    return found | {ANY_KEYWORD} if arguments.kwarg else found


def _own_fields(cls: ast.ClassDef) -> set[str]:
    return {
        line.target.id for line in cls.body if isinstance(line, ast.AnnAssign) and isinstance(line.target, ast.Name)
    }


def _fields(cls: ast.ClassDef, classes: dict[str, ast.ClassDef]) -> set[str]:
    """Returns the fields of a dataclass, with those that it inherits from the given classes."""
    found = _own_fields(cls)
    for base in map(ast.unparse, cls.bases):
        parent = classes.get(base.rpartition(".")[2])
        if parent and parent is not cls:
            found |= _fields(parent, classes)
    return found


def _callables(statements: list[ast.stmt], classes: dict[str, ast.ClassDef]) -> Iterator[tuple[str, set[str]]]:
    for statement in statements:
        if isinstance(statement, Function):
            yield statement.name, _keywords(statement)
        elif isinstance(statement, ast.ClassDef):
            for name, taken in _callables(statement.body, classes):
                yield f"{statement.name}.{name}", taken
            if any("dataclass" in ast.unparse(decorator) for decorator in statement.decorator_list):
                yield f"{statement.name}.__init__", _fields(statement, classes)


def keywords(statements: list[ast.stmt], inherited: Iterable[ast.stmt] = ()) -> dict[str, set[str]]:
    """Returns the keywords of each function and method, by the name that Python gives it in a TypeError."""
    classes = {cls.name: cls for cls in (*inherited, *statements) if isinstance(cls, ast.ClassDef)}
    found: dict[str, set[str]] = {}
    for name, taken in _callables(statements, classes):
        found.setdefault(name, set()).update(taken)
    return found


def attributes(statements: list[ast.stmt]) -> set[str]:
    """Returns the methods and attributes of all classes together, so that one which moves to a base class stays."""
    found = set()
    for cls in statements:
        if not isinstance(cls, ast.ClassDef):
            continue
        for member in cls.body:
            if isinstance(member, Function):
                found.add(member.name)
            for node in ast.walk(member):
                if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                    found.add(node.attr)
                elif (
                    isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and not isinstance(member, Function)
                ):
                    found.add(node.id)
    return found
