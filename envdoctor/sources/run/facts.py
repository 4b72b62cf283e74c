"""Puts together all that is known of a run, as facts."""

import os
import re
import signal
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.facts import Facts, Machine, Observation, Python
from envdoctor.model.facts.run import Compilation, Failure, Load, Loop, Run, Stall
from envdoctor.sources.probing import user_shell
from envdoctor.sources.probing.processes import ending
from envdoctor.sources.run import costs, devices, examination, failures, loops, records
from envdoctor.sources.run.code import Code, File, quotable
from envdoctor.sources.run.gauges import Gauges
from envdoctor.sources.run.job import Ending, started
from envdoctor.sources.run.mistakes import LONGEST_ERROR, Mistakes
from envdoctor.sources.run.records import Process, Raised
from envdoctor.sources.run.scan_results import ScanResults
from envdoctor.sources.run.stalls import stall_of
from envdoctor.sources.texts import with_error

TRACEBACK = "the traceback"
# What redaction needs to know, and what a report says of the system.
IDENTITY = ("os", "name", "arch", "hostname", "user", "other_users", "home")
GAVE_UP_WAITING = re.compile(r"(?i)time(d )?out")
BRIEF_ERROR, LONGEST_TRACEBACK = 130, 100_000


def _program(command: Sequence[str]) -> str:
    """Names a command by its program and its script or module, without the arguments."""
    words = [os.path.basename(command[0])]
    scripts = [word for word in command[1:] if re.fullmatch(r"[^=\n]*\.(py|sh)", word)]
    modules = [name for flag, name in pairwise(command) if flag == "-m"]
    if scripts:
        words += [scripts[0]] if command[1] == scripts[0] else ["...", scripts[0]]
    elif modules:
        words += ["-m", modules[0]]
    return " ".join(words).encode("utf-8", "replace").decode()


def _first_sentences(error: str) -> str:
    """Returns the start of an error's message. TorchScript's begin on their second line."""
    first_line = re.sub(r":\s*\n\s*", ": ", error, count=1).strip().partition("\n")[0]
    text = quotable(first_line, LONGEST_ERROR)
    end = text.rfind(". ", 0, BRIEF_ERROR)
    return text[: end + 1] if len(text) > BRIEF_ERROR and end > 0 else text


class Recording:
    """The records of a command that has ended. `home` is the folder from which paths are shown."""

    def __init__(self, command: Sequence[str], folder: Path, home: str, outcome: Ending, gauges: Gauges) -> None:
        self._command = command
        self._folder = folder
        self._home = home
        self._outcome = outcome
        self._gauges = gauges
        self._files: dict[str, File] = {}
        self._processes = records.load(folder)
        self._stepping = loops.stepping(self._processes)
        self._culprit: Process | None = None
        self._failure: Raised | None = None
        if outcome.status != 0 and not outcome.stopped_by:
            self._culprit = failures.culprit(self._processes)
        if self._culprit and self._culprit.failure:
            self._failure = failures.without_arguments(self._culprit.failure, command)
        with_torch = [process for process in self._processes if process.torch]
        self._main = next(filter(None, [*self._stepping, self._culprit, *with_torch]), None)

    def facts(self, ignored: list[str], book: Rulebook, examiner: examination.Examiner) -> Facts:
        """Returns the facts of the run, and those of the machine if the run calls for them."""
        run = self._run()
        observations = self._observations()
        facts = self._of_the_machine(run, observations, book, examiner)
        options = replace(facts.options, ignore=ignored, shell=user_shell.detect())
        return replace(facts, options=options, observations=observations, run=run, source="run")

    def _code(self, process: Process) -> Code:
        return Code(process.directory, self._home, self._files)

    def _run(self) -> Run:
        outcome, main, stepping = self._outcome, self._main, self._stepping
        run = Run(
            seconds=round(outcome.seconds, 2),
            program=_program(self._command),
            status=128 - outcome.status if outcome.status < 0 else outcome.status,
            signal=None if 0 <= outcome.status <= 255 else ending(outcome.status),
            stopped_by=outcome.stopped_by or ("signal" if outcome.status == -signal.SIGINT else None),
            reached="python" if started(self._folder) else "nothing",
            failure=self._described_failure(),
            loops=[loops.loop(process, stepping, outcome.began, self._code(process)) for process in stepping],
            evaluations=self._evaluations(),
            loads=self._loads(),
            compilations=self._compilations(),
            threads=costs.threads(stepping),
            faults=list(dict.fromkeys(fault for process in self._processes for fault in process.faults)),
        )
        if main and main.torch:
            run = replace(
                run,
                reached="torch",
                torch=main.torch,
                found_no_gpu=self._code(main).locate(main.unavailable[0] if main.unavailable else None),
                gpus_hidden=examination.hides_the_gpus(main) and examination.has_nvidia(self._gauges),
            )
        return replace(run, stalls=self._stalls(run))

    def _described_failure(self) -> Failure | None:
        if not self._culprit or not self._failure:
            return None
        code = self._code(self._culprit)
        error = _first_sentences(self._failure.error)
        return Failure(error, code.locate(self._failure.place), code.locate(self._culprit.needless_graphs))

    def _evaluations(self) -> list[Loop]:
        found = []
        for process in self._stepping:
            if process.evaluation:
                found.append(loops.evaluation(process, len(self._stepping), self._outcome.began, self._code(process)))
        return found

    def _compilations(self) -> list[Compilation]:
        """Ranks compile alike, so the first process that compiled anything again stands for all."""
        for process in [*self._stepping, *self._processes]:
            if found := costs.compilations(process, self._code(process)):
                return found
        return []

    def _stalls(self, run: Run) -> list[Stall]:
        """Finds where the processes were stuck.

        A program that came to its own end was not stuck, however long its last line took.
        """
        moment = self._outcome.stopped_at or self._outcome.began + self._outcome.seconds
        if self._failure and GAVE_UP_WAITING.search(self._failure.error):
            moment = self._failure.at
        elif not run.stopped_by and not run.signal and not (run.failed and len(self._stepping) > 1):
            return []
        found = [stall_of(process, moment, self._code(process)) for process in self._stepping or self._processes]
        return [stall for stall in found if stall]

    def _loads(self) -> list[Load]:
        """Returns what NVML saw of each GPU that had work, under the name that the program has for it."""
        loads: dict[int, Load] = {}
        for process in self._stepping:
            windows = loops.windows(process)
            first, last = windows[0].end - windows[0].seconds, windows[-1].end
            for device in process.devices:
                index = self._gauges.index_of(device, process)
                if index is None or index in loads or not device.allocations:
                    continue
                if readings := self._gauges.readings(index, first, last, self._outcome.began):
                    loads[index] = Load(index, readings, f"cuda:{device.ordinal}", device.name, device.capability)
        found = [loads[index] for index in sorted(loads)]
        if len({load.label for load in found}) < len(found):  # each rank has a cuda:0 of its own
            return [replace(load, label=None) for load in found]
        return found

    def _seen_in(self, process: Process, scanned: ScanResults) -> Iterator[Observation]:
        code = self._code(process)
        failure = self._failure if process is self._culprit else None
        for seen in Mistakes(process, code, failure):
            if completed := scanned.completed(seen, code):
                yield completed
        yield from scanned.timings(process, code)
        if failure:
            yield from devices.left_behind(failure, code)

    def _observations(self) -> list[Observation]:
        """Ranks make the same mistakes on the same lines, and the first one's figures stand for all."""
        scanned = ScanResults()
        stepping_first = {id(process): process for process in [*self._stepping, *self._processes]}
        found: dict[object, Observation] = {}
        for process in stepping_first.values():
            for seen in self._seen_in(process, scanned):
                subject = seen.values.get("variable") or seen.values.get("tensor")
                found.setdefault((seen.rule, seen.case, seen.location, subject), seen)
        return list(found.values())

    def _needed_no_gpu(self, observations: list[Observation]) -> bool:
        """Tells whether a program that is meant to run on the CPU too has failed where it was given no GPU."""
        if not self._culprit or not any(seen.rule == "unguarded-cuda" for seen in observations):
            return False
        return not examination.has_nvidia(self._gauges) or examination.hides_the_gpus(self._culprit)

    def _process_to_examine(self, run: Run, failure: Raised | None, book: Rulebook) -> Process | None:
        """Returns the process whose trouble may be the machine's doing, if there is one."""
        if not run.failed:
            return self._main if examination.cpu_calls_for_it(run, self._gauges) else None
        if failure and examination.error_calls_for_it(failure, book):
            return self._culprit
        return next((process for process in self._processes if process.importing_torch), None)

    def _of_the_machine(
        self, run: Run, observations: list[Observation], book: Rulebook, examiner: examination.Examiner
    ) -> Facts:
        failure = None if self._needed_no_gpu(observations) else self._failure
        patient = self._process_to_examine(run, failure, book)
        # Whoever sent a signal wants an end, and a scheduler will soon insist.
        probed = examiner.examine(patient, quick=self._outcome.stopped_by == "signal") if patient else None
        facts = probed or self._unprobed()
        if failure is None:
            return facts
        explained = with_error(facts, TRACEBACK, quotable(failure.text, LONGEST_TRACEBACK), book)
        # An error that no rule knows, such as a KeyError, says nothing about the machine.
        return explained if probed or explained.messages else facts

    def _unprobed(self) -> Facts:
        """Returns the little that is known without the probes."""
        machine = Machine(**{name: getattr(self._gauges.machine, name) for name in IDENTITY})
        if self._main is None:
            return Facts(machine=machine)
        return Facts(machine=machine, python=Python(self._main.python.executable, version=self._main.python.version))
