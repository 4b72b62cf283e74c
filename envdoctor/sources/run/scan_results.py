"""Adds what reading the code knows to what watching it saw: the changed lines, the silenced lines, and the timings."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from envdoctor.model.facts import Location, Observation
from envdoctor.sources import scan
from envdoctor.sources.run.code import Code, File
from envdoctor.sources.run.records import Place, Process

MOST_FILES = 20


def _lines_that_ran(process: Process) -> list[Place]:
    places = [place for stack in process.step_stacks.values() for place in stack]
    for stack in process.profile.stacks:
        places += stack.lines
    others = [site.place for site in process.uploads] + process.waiting_lines
    others.append(process.cuda_start.place if process.cuda_start else None)
    return places + [place for place in others if place]


class ScanResults:
    """What `scan` says of the files that a run went through. Each file is read once."""

    def __init__(self) -> None:
        self._by_path: dict[str, list[Observation]] = {}

    def _of(self, file: File, rule: str) -> Iterator[tuple[Observation, Location]]:
        if file.path not in self._by_path:
            self._by_path[file.path] = scan.observe(Path(file.path)) if file.text else []
        for observation in self._by_path[file.path]:
            if observation.rule == rule and observation.location:
                yield observation, observation.location

    def timings(self, process: Process, code: Code) -> Iterator[Observation]:
        """Yields the timings without a wait, in the functions that a process ran while it used a GPU.

        The watcher cannot see these itself, since it would have to replace the clocks.
        """
        if not process.allocations or any(switch.variable == "CUDA_LAUNCH_BLOCKING" for switch in process.switches):
            return
        lines_by_path: dict[str, set[int]] = {}
        for path, line in _lines_that_ran(process):
            if "-packages" not in path:
                lines_by_path.setdefault(path, set()).add(line)
        for path, lines in list(lines_by_path.items())[:MOST_FILES]:
            file = code.file(path)
            if "time" not in file.text:
                continue
            for observation, location in self._of(file, "unsynced-timing"):
                function = file.function(location.line)
                ran = function is None or any(file.function(line) is function for line in lines)
                if ran and observation.case == "no-wait":
                    yield replace(observation, location=code.locate((path, location.line)))

    def completed(self, seen: Observation, code: Code) -> Observation | None:
        """Returns an observation with the change that `scan` offers there, or None if the user has silenced it."""
        if seen.location is None:
            return seen
        file = code.file_at(seen.location)
        if file.silences(seen.rule, seen.location.line):
            return None
        statement = file.statement(seen.location.line)
        for observation, location in self._of(file, seen.rule):
            if file.statement(location.line) is statement:
                return replace(seen, change=observation.change)
        return seen
