"""Whether statements can change places: what each of them reads, and what it may change."""

import ast
from collections.abc import Iterable
from itertools import product

from envdoctor.sources.scan.model.things import ImportedName, Module
from envdoctor.sources.scan.model.values import Class, Const, Device, Function, Ref, Scope
from envdoctor.sources.scan.syntax import Definition, dotted, imported_names, loaded_names, nodes_in, receiver

JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue, ast.Yield, ast.Assert)


def overlap(some: Iterable[str], others: Iterable[str]) -> bool:
    """Tells whether two sets of dotted names share an object: `self.net` is part of `self`, and has `self.net.fc`."""
    for one, other in product(some, others):
        if f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}."):
            return True
    return False


def set_by(statements: Iterable[ast.AST]) -> set[str]:
    """Gives the names and attributes that statements may assign, delete, import or define."""
    names: set[str] = set()
    for statement in statements:
        names |= imported_names(statement)
        for node in ast.walk(statement):
            if isinstance(node, Definition):
                names.add(node.name)
            elif isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
                target = node.value if isinstance(node, ast.Subscript) else node
                names.add(dotted(target) or "")
    return names - {""}


def handed_on(statements: Iterable[ast.AST], scope: Scope) -> set[str]:
    """Gives the objects that the calls in statements may change: their arguments, and those whose method they are."""
    names: set[str] = set()
    for statement in statements:
        for call in nodes_in(statement, ast.Call):
            for node in (receiver(call), *call.args, *(keyword.value for keyword in call.keywords)):
                name = node and dotted(node)
                if name and not isinstance(scope.find(name.partition(".")[0]), Ref | Const | Device):
                    names.add(name)
    return names


def calls_own_code(statements: Iterable[ast.AST], scope: Scope) -> bool:
    """Tells whether statements name one of the program's functions, which may use any global variable."""
    for statement in statements:
        if any(
            isinstance(scope.find(name), Function | Class | Module | ImportedName) for name in loaded_names(statement)
        ):
            return True
    return False


def may_jump(statements: Iterable[ast.AST]) -> bool:
    return any(isinstance(node, JUMPS) for statement in statements for node in ast.walk(statement))
