"""A scan of many files: which of them to follow, and what to report of that."""

import gc
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from envdoctor.model.facts import Observation
from envdoctor.model.facts.scan import Scan, Skipped
from envdoctor.sources.scan import analysis, files
from envdoctor.sources.scan.checks import Mistake
from envdoctor.sources.scan.codefile import CodeFile, printable
from envdoctor.sources.scan.importer import Importer
from envdoctor.sources.scan.interpreter import Entry
from envdoctor.sources.scan.interpreter.budget import Role
from envdoctor.sources.scan.project import Project
from envdoctor.sources.scan.source import Span, Unreadable
from envdoctor.sources.scan.suppression import Suppressions

# Up to this many files, parsing them all takes no time worth saving, and names each one that is broken.
FEW_FILES = 200
# A script that leads to this many of its project's files mostly calls a library, which is scanned for itself.
FILES_OF_A_LIBRARY = 30


class Place(NamedTuple):
    """What makes two mistakes the same one."""

    path: str
    span: Span
    rule: str


class Found(NamedTuple):
    observation: Observation
    silenced: bool
    mild: bool


@contextmanager
def _collecting_only_when_asked() -> Iterator[None]:
    """Turns the garbage collector off. Looking for garbage among the syntax trees took a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Survey:
    """One scan of some files and folders."""

    def __init__(self, paths: Sequence[str]) -> None:
        """Raises InputError if one of the paths does not exist."""
        listed = list(files.find(paths))
        self._project = Project(paths)
        self._importers: dict[tuple[str, ...], Importer] = {}
        self._skipped: dict[Skipped, None] = {}
        self._found: dict[Place, Found] = {}
        self._suppressions: dict[str, Suppressions] = {}
        self._partly_followed: list[str] = []
        self._parse_all = len(listed) <= FEW_FILES
        self._named: list[CodeFile] = []
        # The files that were asked for and could be read, by the path that is shown.
        self._scanned: dict[str, CodeFile] = {}
        self._order = {printable(file.path): number for number, file in enumerate(listed)}
        for file in listed:
            if isinstance(file, Skipped):
                self._skip(file.path, file.reason)
            else:
                self._open(file)

    def _skip(self, path: str, reason: str) -> None:
        self._skipped[Skipped(printable(path), reason)] = None

    def _open(self, listed: files.File) -> None:
        try:
            file = self._project.open(listed.path)
        except Unreadable as error:
            self._skip(listed.path, str(error))
            return
        self._scanned[file.shown] = file
        if listed.named:
            self._named.append(file)

    def _importer(self, file: CodeFile) -> Importer:
        roots = self._project.roots(file)
        if roots not in self._importers:
            self._importers[roots] = Importer(self._project, roots)
        return self._importers[roots]

    def _callers(self) -> list[CodeFile]:
        """Finds the scripts beside and above the named files that import one of them."""
        one_in_each_folder = {file.folder: file for file in self._named}
        callers = []
        for file in one_in_each_folder.values():
            for script in filter(self._project.is_script, self._project.neighbours(file)):
                is_new = script.shown not in self._scanned and script not in callers
                if is_new and not set(self._named).isdisjoint(self._importer(script).reachable(script)):
                    callers.append(script)
        self._project.unreadable.clear()  # what only the other neighbours import is of no concern
        return callers

    def _role(self, file: CodeFile) -> Role:
        importer = self._importer(file)
        if importer.joins_a_trainer(file):
            return "script"
        if not self._project.is_script(file):
            return "module"
        # One that is asked for by name is worth the time, however much it imports.
        is_one_of_many = not self._parse_all and file not in self._named
        if is_one_of_many and len(importer.reachable(file)) >= FILES_OF_A_LIBRARY:
            return "script of a library"
        return "script"

    def _follow(self, file: CodeFile) -> None:
        importer = self._importer(file)
        role = self._role(file)
        together = [file] if role == "module" else importer.reachable(file)
        checks = analysis.relevant([member.sieve for member in together])
        if not checks and not self._parse_all and file not in self._named:
            return
        result = analysis.analyse(Entry(file, self._project.parsed(file), importer, role), checks)
        for mistake in result.mistakes:
            self._note(mistake, file)
        if file.shown in self._scanned:
            for problem in result.problems:
                self._skip(file.shown, problem)
            if result.passed_over_calls:
                self._partly_followed.append(file.shown)

    def _note(self, mistake: Mistake, entry: CodeFile) -> None:
        """Keeps a mistake if a scanned file takes part in it, or brings together the files that do."""
        paths = mistake.paths()
        if len(paths) > 1:
            paths.add(entry.shown)
        source = mistake.at.source
        place = Place(source.path, source.span(mistake.at.node), mistake.rule)
        earlier = self._found.get(place)
        if self._scanned.keys().isdisjoint(paths) or (earlier and (mistake.mild or not earlier.mild)):
            return
        if source.path not in self._suppressions:
            self._suppressions[source.path] = Suppressions(source)
        silenced = self._suppressions[source.path].silences(mistake.rule, mistake.at.statement)
        location = source.location(mistake.at.node)
        observation = Observation(mistake.rule, mistake.case, location, mistake.described(), mistake.change())
        self._found[place] = Found(observation, silenced, mistake.mild)

    def _follow_or_skip(self, file: CodeFile) -> None:
        try:
            self._follow(file)
        except Unreadable as error:
            self._skip(file.shown, str(error))
        except RecursionError:
            self._skip(file.shown, "it is nested too deeply")
        except Exception as error:  # one odd file must not cost the findings in all the others
            self._skip(file.shown, f"a fault in envdoctor, please report it: {error!r}")

    @_collecting_only_when_asked()
    def run(self) -> tuple[Scan, list[Observation]]:
        """Follows the files, and gives what was read and the mistakes in the order of their places."""
        for file in (*self._scanned.values(), *self._callers()):
            self._follow_or_skip(file)
            self._project.free_memory()
            gc.collect(0)
        for path, reason in self._project.unreadable.items():
            self._skip(path, reason)
        places = sorted(self._found, key=lambda place: (self._position(place.path), place.path, place.span))
        observations = [self._found[place].observation for place in places if not self._found[place].silenced]
        return self._summary(suppressed=len(places) - len(observations)), observations

    def _position(self, path: str) -> int:
        return self._order.get(path, len(self._order))

    def _summary(self, suppressed: int) -> Scan:
        outside: Counter[str] = Counter()
        for file in self._scanned.values():
            outside.update(sorted(self._importer(file).outside_packages(file)))
        return Scan(
            files=len(self._scanned),
            lines=sum(file.lines for file in self._scanned.values()),
            skipped=sorted(self._skipped, key=lambda skipped: self._position(skipped.path)),
            suppressed=suppressed,
            unfollowed_packages=[name for name, _ in outside.most_common()],
            partly_followed=self._partly_followed,
        )
