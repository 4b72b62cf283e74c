"""Imports of the project's own modules.

A module that does something with a GPU as it is imported is followed there and then. Of any other, only the statements
that define a name are followed, when that name is first used.
"""

import ast
import builtins
import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envdoctor.sources.scan.codefile import CodeFile
from envdoctor.sources.scan.importer import Importer
from envdoctor.sources.scan.imports import Import
from envdoctor.sources.scan.interpreter.budget import Budget, Role
from envdoctor.sources.scan.interpreter.conditions import Decisions
from envdoctor.sources.scan.interpreter.statements import Statements
from envdoctor.sources.scan.library.table import FUNCTIONS, is_known
from envdoctor.sources.scan.model.events import Frame
from envdoctor.sources.scan.model.state import Jump
from envdoctor.sources.scan.model.things import ImportedName, Module
from envdoctor.sources.scan.model.values import Const, Function, Ref, Scope, Thing, Value
from envdoctor.sources.scan.project import ModulePath, ancestors
from envdoctor.sources.scan.source import Source
from envdoctor.sources.scan.syntax import Definition, dotted

BUILTINS = {name: Ref(f"builtins.{name}") for name in (*vars(builtins), "exit", "quit")}
# Statements to follow at the top level of one module, beyond which its calls are no longer entered.
EFFORT_OF_MODULE = 100


class Entry(NamedTuple):
    """The file that is followed as the program, and the way to the rest of its project."""

    file: CodeFile
    source: Source
    importer: Importer
    role: Role

    @property
    def is_script(self) -> bool:
        return self.role != "module"


class Modules(Statements):
    """The layer that follows imports."""

    def __init__(self, entry: Entry, with_gpu: bool, effort: int, decided_with_gpu: Decisions) -> None:
        super().__init__(entry.source, with_gpu, effort, decided_with_gpu)
        self.entry = entry
        self.scope.slots["__name__"] = Const("__main__")
        self._modules: dict[ModulePath, Module] = {}
        self._scopes: dict[CodeFile, Scope] = {entry.file: self.scope}
        self._files: dict[Source, CodeFile] = {entry.source: entry.file}
        self._loading_late = False
        self._unfollowed: dict[Scope, set[ast.stmt]] = {}
        self.budget = Budget(entry.role)

    def _module(self, path: ModulePath) -> Module:
        if path not in self._modules:
            self._modules[path] = Module("namespace", path=path)
        return self._modules[path]

    def _import(self, name: str, statement: ast.stmt, members: Sequence[str] = ()) -> Value:
        """Gives the module of this name: one of the project, a library that scan knows, or unseen code."""
        if is_known(name):
            return Ref(name)
        importer, within = self.entry.importer, self._files[self.scope.source]
        path = importer.resolve(name, within)
        if path is None:
            return Thing("imported")
        if self.entry.is_script and not self._loading_late:
            for file in importer.acting_on_import(Import(name, list(members), at_top=True), within):
                self._follow_now(file, statement)
        return self._module(path)

    def on_import(self, node: ast.Import) -> None:
        for alias in node.names:
            module = self._import(alias.name, node)
            package, *below = alias.name.split(".")
            if alias.asname or not below:
                self.bind_name(alias.asname or package, module)
            elif isinstance(module, Module):
                root = ancestors(module.path.stem)[len(below) + 1]
                top = self.entry.importer.project.module_in(root, package)
                self.bind_name(package, self._module(top) if top else Thing("imported"))
            else:
                self.bind_name(package, Ref(package) if isinstance(module, Ref) else module)

    def on_importfrom(self, node: ast.ImportFrom) -> None:
        module = self._import("." * node.level + (node.module or ""), node, [alias.name for alias in node.names])
        for alias in node.names:
            value: Value = Thing("imported")
            if alias.name == "*":
                self.scope.outermost.starred.append(module)
                continue
            if isinstance(module, Ref):
                value = Ref(f"{module.name}.{alias.name}")
            elif isinstance(module, Module):
                value = ImportedName("imported", module=module, member=alias.name)
            self.bind_name(alias.asname or alias.name, value)

    def is_from_another_file(self, node: ast.expr) -> bool:
        """Tells whether a dotted name leads to another file of the project, without loading that."""
        name = (dotted(node) or "").partition(".")[0]
        if self.scope.find(name) is None:
            self._follow_late(self.scope.outermost, name)
        value = self.scope.find(name)
        if isinstance(value, Function):
            return value.scope.source is not self.scope.source
        return isinstance(value, ImportedName | Module)

    def look_up(self, scope: Scope, name: str) -> Value:
        """Gives a name that a scope has imported, or has not bound at all."""
        # Modules such as torch often arrive with the names of a file that is not at hand.
        unknown = Ref(name) if name in ("torch", "os") else Thing("imported")
        found = self._find(scope, name, with_stars=name not in BUILTINS) or BUILTINS.get(name) or unknown
        scope.slots[name] = found
        return found

    def _find(self, scope: Scope, name: str, with_stars: bool = True) -> Value | None:
        if name not in scope.slots:
            self._follow_late(scope, name)
        found = scope.slots.get(name)
        if isinstance(found, ImportedName):
            del scope.slots[name]  # so that a circle of imports ends
            scope.slots[name] = found = self.member(found.module, found.member)
        if found or not with_stars:
            return found
        self._follow_late(scope, "*")
        starred, scope.starred = scope.starred, []  # likewise
        try:
            return self._find_starred(starred, name)
        finally:
            scope.starred = starred

    def _find_starred(self, modules: list[Value], name: str) -> Value | None:
        for module in reversed(modules):
            if isinstance(module, Ref) and f"{module.name}.{name}" in FUNCTIONS:
                return Ref(f"{module.name}.{name}")
            if isinstance(module, Module) and (found := self._defined_in(module, name)):
                return found
        return None

    def _defined_in(self, module: Module, name: str) -> Value | None:
        file = self.entry.importer.project.read(module.path.file)
        if file is None or (name not in file.text and "import *" not in file.text and file not in self._scopes):
            return None
        scope = self.load(module)
        return self._find(scope, name) if scope else None

    def member(self, module: Module, name: str) -> Value:
        """Gives an attribute of a module: what its code defines, or else a submodule."""
        if found := self._defined_in(module, name):
            return found
        if submodule := self.entry.importer.project.module_in(module.path.stem, name):
            return self._module(submodule)
        return module.slots.setdefault(name, Thing("imported"))

    def _new_scope(self, file: CodeFile) -> Scope | None:
        source = self.entry.importer.project.parsed_import(file) if self.budget.may_load(file) else None
        if source is None:
            return None
        self._files[source] = file
        scope = self._scopes[file] = Scope(source, slots={"__name__": Const(Path(file.path).stem)})
        return scope

    def load(self, module: Module) -> Scope | None:
        """Gives a module's variables, which are filled in as they are asked for."""
        file = self.entry.importer.project.read(module.path.file)
        if file is None:
            return None
        if file not in self._scopes and (scope := self._new_scope(file)):
            self._unfollowed[scope] = set(scope.source.tree.body)
        return self._scopes.get(file)

    def _follow_late(self, scope: Scope, name: str) -> None:
        """Follows the statements that define a name. They really ran long ago, so their events are dropped."""
        unfollowed = self._unfollowed.get(scope)
        if not unfollowed:
            return
        statements = [found for found in scope.source.statements_by_name.get(name, ()) if found in unfollowed]
        unfollowed.difference_update(statements)
        saved = self.events, self.guards, self.callers, self._loading_late
        self.events, self.guards, self.callers, self._loading_late = [], (), (), True
        try:
            self._follow_top_level(scope, statements)
        finally:
            self.events, self.guards, self.callers, self._loading_late = saved

    def _follow_now(self, file: CodeFile, statement: ast.stmt) -> None:
        """Follows a module where it is imported. Only its functions and classes wait until they are used."""
        if file not in self._scopes and (scope := self._new_scope(file)):
            body = scope.source.tree.body
            waiting = self._unfollowed[scope] = {node for node in body if isinstance(node, Definition)}
            saved = self.guards, self.callers
            self.callers = (*self.callers, Frame(statement, statement, self.scope))
            try:
                self._follow_top_level(scope, [node for node in body if node not in waiting])
            finally:
                self.guards, self.callers = saved

    def _follow_top_level(self, scope: Scope, statements: list[ast.stmt]) -> None:
        saved = self.scope, self.loops, self.varies, self.rehearsing, self.effort, self.gave_up_at
        self.scope, self.loops, self.varies, self.rehearsing = scope, (), frozenset(), False
        self.effort = EFFORT_OF_MODULE
        mark = len(self.journal)
        try:
            with contextlib.suppress(Jump):
                self.run(statements)
        finally:
            self.scope, self.loops, self.varies, self.rehearsing, self.effort, self.gave_up_at = saved
            # What a module defines stays, whichever branch first used it.
            self.journal[mark:] = [entry for entry in self.journal[mark:] if entry[0] is self.process]
