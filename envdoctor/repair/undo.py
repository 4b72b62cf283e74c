"""Goes back to the packages from before the last repair."""

from envdoctor.base.errors import InputError
from envdoctor.fixes.commands import Commands
from envdoctor.machine import Patient
from envdoctor.model.findings import Operation
from envdoctor.repair import conda_history, leftovers, reversal, snapshots
from envdoctor.repair.transaction import Outcome, Starting, Transaction


class Undo:
    """The way back. Making one only clears a killed repair's leftovers. Raises InputError if there is no repair."""

    def __init__(self, patient: Patient) -> None:
        self._python = patient.facts.python
        record = snapshots.latest(self._python)
        if record is None:
            raise InputError(f"there is no repair to undo for {self._python.executable}")
        leftovers.clear(record, self._python)
        self._record, self._then = record
        self._now = snapshots.take(self._python)
        self.files = [name for name, text in self._then.files.items() if self._now.files.get(name, text) != text]

        operations = reversal.way_back(self._then, self._now.packages)
        commands = Commands(patient)
        if operations and commands.tools.installer == "pixi":  # it installs nothing but what its files say
            operations = [Operation("pip", "sync", [])]
            commands.operate(operations[0])
        else:
            for operation in operations:
                commands.run(*commands.tools.direct(operation))
        self.commands = commands.lines
        # The record of an undo keeps what the undo overwrites, and is not itself undone.
        own_record = snapshots.Record(snapshots.new_path(self._python, ".undo"), self._now)
        self.transaction = Transaction(operations, patient, own_record, undoing=True)

    @property
    def needed(self) -> bool:
        return bool(self.commands or self.files)

    def run(self, starting: Starting) -> Outcome:
        """Carries out the undo. If it fails, the record of the repair is kept for another try."""
        self.transaction.record()
        snapshots.restore_files(self._then, self._python)
        outcome = self.transaction.run(starting)
        if outcome.ok:
            repair_start, undo_start = self._then.history_start, self._now.history_start
            if repair_start is not None and undo_start is not None:
                conda_history.forget(self._python, repair_start, self._then.history_end or undo_start, undo_start)
            self.retire_record()
        return outcome

    def retire_record(self) -> None:
        """Marks the repair as undone, so that the next undo goes back one further."""
        self._record.rename(self._record.with_suffix(".undone"))
