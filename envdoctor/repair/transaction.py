"""One change to an environment, from the record of what was there to how it ended."""

import shutil
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from envdoctor.base.errors import InputError
from envdoctor.machine import Patient
from envdoctor.model.findings import Operation
from envdoctor.repair import execution, leftovers, reversal, snapshots, staging
from envdoctor.repair.execution import Failure
from envdoctor.repair.snapshots import Record
from envdoctor.repair.staging import Action

# Called before each action, with its number from 1 and the number of them all.
Starting = Callable[[Action, int, int], None]


class Outcome(NamedTuple):
    """How it ended. `interrupted` is the signal's exit status, and `changed` whether there is anything to undo."""

    failure: Failure | None
    interrupted: int | None
    changed: bool

    @property
    def ok(self) -> bool:
        return not self.failure and not self.interrupted


class Transaction:
    """Some operations, ready to run. Making one changes nothing, and refuses what could not be carried out."""

    def __init__(
        self, operations: Sequence[Operation], patient: Patient, record: Record, undoing: bool = False
    ) -> None:
        self._python = patient.facts.python
        self.path, self.before = record
        self._downloads = Path(f"{self.path}.downloads")
        self.actions = execution.located(staging.stage(operations, patient, self._downloads, record=not undoing))

    def record(self) -> None:
        snapshots.save(replace(self.before, touched=None), self.path)

    def run(self, starting: Starting) -> Outcome:
        begun: list[Action] = []

        def note(number: int, action: Action) -> None:
            begun.append(action)
            starting(action, number, len(self.actions))

        failure, interrupted = None, None
        try:
            failure = execution.run(self.actions, self._python, note)
        except KeyboardInterrupt:
            interrupted = 128 + signal.SIGINT
        except SystemExit:  # how SIGTERM arrives
            interrupted = 128 + signal.SIGTERM
        finally:
            shutil.rmtree(self._downloads, ignore_errors=True)
        finished = not failure and not interrupted
        return Outcome(failure, interrupted, self._settle(finished, any(action.phase == "change" for action in begun)))

    def _settle(self, finished: bool, began_to_change: bool) -> bool:
        """Brings the record up to date, and returns whether there is anything to undo."""
        if not finished and began_to_change:
            leftovers.clear(Record(self.path, self.before), self._python)
        try:
            now = snapshots.take(self._python)
        except InputError:
            return True
        touched = reversal.touched(self.before.packages, now.packages)
        if not finished and not (began_to_change and touched) and now.files != self.before.files:
            snapshots.restore_files(self.before, self._python)
            now = replace(now, files=self.before.files)
        changed = bool(touched) or now.files != self.before.files
        if changed or finished:
            left = [] if finished else self.before.unfinished
            snapshots.save(
                replace(self.before, touched=touched, history_end=now.history_start, unfinished=left), self.path
            )
        else:
            self.path.unlink(missing_ok=True)
        return changed
