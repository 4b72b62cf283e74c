"""What reading the code adds to watching it: the changed lines, the comments that silence a finding, and timings."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from envdoctor.model.facts import Location, Observation
from envdoctor.sources import scan
from envdoctor.sources.run.records import Process
from envdoctor.sources.run.source import File, Sources

Values = dict[str, str | int | float]


class Review:
    def __init__(self) -> None:
        self._read: dict[str, list[Observation]] = {}

    def _same(self, rule: str, file: File, location: Location) -> Observation | None:
        """What `scan` says of this rule in the statement on this line."""
        if file.path not in self._read:
            self._read[file.path] = scan.observe(Path(file.path)) if file.text else []
        statement = file.statement(location.line)
        found = (each for each in self._read[file.path] if each.rule == rule and each.location)
        return next((each for each in found if each.location and file.statement(each.location.line) is statement), None)

    def timings(self, process: Process, sources: Sources) -> Iterator[Observation]:
        """A GPU that happened to finish in time does not make a timing right: with a larger model it will not."""
        for each in process.intervals:
            location = sources.locate(each.place)
            if location and self._same("unsynced-timing", sources.file(each.place[0]), location):
                yield Observation("unsynced-timing", "no-wait", location, {"start": sources.name(each.start)})
                if each.busy:
                    figures: Values = {"busy": each.busy, "readings": each.readings}
                    yield Observation("unsynced-timing", "measured", location, figures)

    def completed(self, seen: Observation, sources: Sources) -> Observation | None:
        """None if the user has silenced it."""
        if seen.location is None:
            return seen
        file = sources.file_at(seen.location)
        if file.silences(seen.rule, seen.location.line):
            return None
        read = None if seen.case == "measured" else self._same(seen.rule, file, seen.location)
        return replace(seen, change=read.change) if read else seen
