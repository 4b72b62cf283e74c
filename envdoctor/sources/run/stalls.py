"""Finds the processes that have stopped making steps, for the report and for a notice while the command still runs."""

import time
from collections.abc import Callable
from pathlib import Path

from envdoctor.model.facts.run import Stall
from envdoctor.sources.run import job, records
from envdoctor.sources.run.code import Code
from envdoctor.sources.run.records import Process

# A living process writes its record at least every 5 s.
RECENTLY_S = 7
NOTICE_AFTER_S = 60
MOST_NOTICES = 8


def stall_of(process: Process, moment: float, code: Code) -> Stall | None:
    """Returns how long a process had got nowhere, if it was still there at a moment of the wall clock."""
    stall = process.stall
    if stall is None or process.written < moment - RECENTLY_S or stall.stack.doing == "compiling":
        return None
    return Stall(
        location=code.locate(stall.stack.lines[0] if stall.stack.lines else None),
        seconds=round(stall.seconds, 1),
        steps=stall.steps,
        share=round(stall.share, 2),
        longest_before=round(stall.longest_before, 2),
        called=stall.stack.called or None,
        rank=process.rank,
    )


class Notices:
    """Tells the user of trouble while the command runs, and not only in a report that may be hours away."""

    def __init__(self, folder: Path, home: str, say: Callable[[str], None]) -> None:
        self._folder = folder
        self._home = home
        self._say = say
        self._said: set[object] = set()

    def look(self) -> None:
        if not job.started(self._folder):
            doubt = "no Python has loaded the watcher so far. Does the command replace PYTHONPATH, or use python -I?"
            self._once("unwatched", doubt)
        for process in records.load(self._folder, with_windows=False):
            stall = stall_of(process, time.time(), Code(process.directory, self._home, {}))
            if stall and stall.stuck and stall.location and stall.seconds >= NOTICE_AFTER_S:
                who = "the program" if stall.rank is None else f"rank {stall.rank}"
                where = f"{stall.location.path}:{stall.location.line}"
                self._once((process.pid, where), f"{who} has made no step for {stall.seconds:.0f} s, and is at {where}")

    def _once(self, subject: object, message: str) -> None:
        if subject not in self._said and len(self._said) < MOST_NOTICES:
            self._said.add(subject)
            self._say(message)
