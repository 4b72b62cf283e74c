"""Which file of the project an import means."""

from collections.abc import Iterator

from envdoctor.sources.scan.codefile import CodeFile
from envdoctor.sources.scan.imports import Import
from envdoctor.sources.scan.library.table import is_known
from envdoctor.sources.scan.project import ModulePath, Project, ancestors

# The imports of a script are followed into this many files, nearest first.
MOST_IMPORTED = 40


class Importer:
    """The imports of a project, as they work with the folders in `roots` at the start of sys.path."""

    def __init__(self, project: Project, roots: tuple[str, ...]) -> None:
        self.project = project
        self._roots = roots
        self._resolved: dict[tuple[str, CodeFile], ModulePath | None] = {}
        self._acting: dict[CodeFile, list[CodeFile]] = {}
        self._imported: dict[CodeFile, list[tuple[CodeFile, bool]]] = {}

    def resolve(self, module: str, within: CodeFile) -> ModulePath | None:
        """Finds the module that an import in a file means, if it is one of the project's."""
        if (module, within) not in self._resolved:
            self._resolved[module, within] = self._search(module, within)
        return self._resolved[module, within]

    def _search(self, module: str, within: CodeFile) -> ModulePath | None:
        name = module.lstrip(".")
        if name != module:
            levels_up = len(module) - len(name) - 1
            folders = ancestors(within.folder)[levels_up : levels_up + 1]
            return self.project.module_in(folders[0], name) if folders else None
        if is_known(name):
            return None
        only_a_folder = None
        for root in dict.fromkeys((*self._roots, *self.project.roots(within))):
            found = self.project.module_in(root, name)
            if found and found.file and found.file != within.path:
                return found
            if found and not found.file and self.project.holds_code(found.stem):
                only_a_folder = only_a_folder or found
        return only_a_folder

    def _files_of(self, statement: Import, within: CodeFile) -> Iterator[CodeFile]:
        module = self.resolve(statement.module, within)
        if module is None:
            return
        modules: list[ModulePath | None] = [module]
        if module.is_package:
            modules += [self.project.module_in(module.stem, name) for name in statement.names]
        for found in filter(None, modules):
            if file := self.project.read(found.file):
                yield file

    def _imported_by(self, file: CodeFile) -> list[tuple[CodeFile, bool]]:
        """Gives each file that one imports, and whether it does so at its top level."""
        if file not in self._imported:
            self._imported[file] = []
            for statement in file.imports:
                self._imported[file] += [(found, statement.at_top) for found in self._files_of(statement, file)]
        return self._imported[file]

    def reachable(self, start: CodeFile, only_at_top: bool = False) -> list[CodeFile]:
        """Gives a file, those that it imports, those that they import, and so on."""
        found, seen = [start], {start}
        for file in found:
            if len(found) >= MOST_IMPORTED:
                break
            for imported, at_top in self._imported_by(file):
                if imported not in seen and (at_top or not only_at_top):
                    seen.add(imported)
                    found.append(imported)
        return found

    def joins_a_trainer(self, file: CodeFile) -> bool:
        """Tells whether a file may put a trainer together from mixins, one of which leaves methods to the others."""
        if not file.may_join_mixins:
            return False
        return any(imported.is_abstract_trainer for imported, _ in self._imported_by(file))

    def acting_on_import(self, statement: Import, within: CodeFile) -> Iterator[CodeFile]:
        """Gives the files that an import runs whose top level does something that matters."""
        for file in self._files_of(statement, within):
            if file not in self._acting:
                self._acting[file] = [run for run in self.reachable(file, only_at_top=True) if run.acts_on_import]
            yield from self._acting[file]

    def outside_packages(self, file: CodeFile) -> set[str]:
        """Gives what a file imports from neither the project nor a library that scan knows."""
        names = set()
        for statement in file.imports:
            if statement.at_top and not is_known(statement.module) and not self.resolve(statement.module, file):
                names.add(statement.module.partition(".")[0] or statement.module)
        return names
