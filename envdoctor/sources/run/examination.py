"""Decides whether a run calls for facts about the machine, and gets them from the probes that `check` uses."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from envdoctor.base.errors import InputError
from envdoctor.base.limits import DEFAULT_TIMEOUT_S
from envdoctor.knowledge import patterns
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.machine.hardware import NVIDIA
from envdoctor.model.facts import Facts, Run
from envdoctor.sources.probing import kit, transcript
from envdoctor.sources.probing.interpreter import Interpreter
from envdoctor.sources.probing.processes import Progress
from envdoctor.sources.probing.survey import Survey
from envdoctor.sources.run.gauges import Gauges
from envdoctor.sources.run.records import Process, Raised

ABOUT_THE_MACHINE = re.compile(
    r"CUDA|CUDNN|cuDNN|CUBLAS|NCCL|NVIDIA|NVML|\bGPUs?\b|torch\._C|torch(vision|audio)::|shared memory|Bus error"
    r"|No module named 'torch'|undefined symbol|shared object file|DLL load failed|\.dll\b|Illegal instruction"
    r"|\b(cuda|nccl)[A-Z]"
)
WHILE_STARTING = re.compile(r'[/\\]torch(vision|audio)?([/\\]__init__)?\.py", line \d+,? in <module>|in _lazy_init')


class Abandoned(Exception):
    """The user would rather have the report than wait for the probes."""


def has_nvidia(gauges: Gauges) -> bool:
    """Tells whether there is an NVIDIA GPU, as far as NVML and the bus show one."""
    return bool(gauges.gpus) or any(device.vendor == NVIDIA for device in gauges.machine.pci or [])


def hides_the_gpus(process: Process) -> bool:
    """Tells whether the GPUs were turned off in the way that people do on purpose."""
    return process.environment.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def error_calls_for_it(failure: Raised, book: Rulebook) -> bool:
    """Tells whether the machine may be why a program failed. If not, whatever is odd about it is beside the point."""
    for case in [*book.rules["not-environment"].case, *book.rules["fork-after-cuda"].case]:
        if any(patterns.search(pattern, failure.error) for pattern in case.patterns):
            return False
    return bool(ABOUT_THE_MACHINE.search(failure.error) or WHILE_STARTING.search(failure.text))


def cpu_calls_for_it(run: Run, gauges: Gauges) -> bool:
    """Tells whether a model ran on the CPU beside a GPU, so that it matters whether that GPU works."""
    if run.loop_on_cpu is None or run.gpus_hidden or not has_nvidia(gauges):
        return False
    return run.found_no_gpu is not None or not gauges.all_taken()


@contextlib.contextmanager
def _variables_of(process: Process, folder: Path) -> Iterator[None]:
    """Gives the probes the program's variables, which a wrapper or the program itself may have set."""
    variables = process.environment
    paths = variables.get("PYTHONPATH", "").split(os.pathsep)
    paths = [os.path.join(process.directory, path) for path in paths if path and path != str(folder)]
    before = dict(os.environ)
    if "CUDA_VISIBLE_DEVICES" not in variables:
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    os.environ.update(variables, PYTHONPATH=os.pathsep.join(paths))
    if not paths:
        del os.environ["PYTHONPATH"]
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


class Examiner:
    """Runs the probes on a program's interpreter, which `interrupted` can break off.

    `folder` is the watcher's, and `progress` is a context that shows what is being waited for.
    """

    def __init__(
        self,
        folder: Path,
        interrupted: Callable[[], bool],
        progress: Callable[[float], contextlib.AbstractContextManager[Progress | None]],
    ) -> None:
        self._folder = folder
        self._interrupted = interrupted
        self._progress = progress

    def examine(self, process: Process, quick: bool) -> Facts | None:
        """Returns the facts that `check` would find, or None if they cannot be had."""
        if not process.python.executable:
            return None
        interpreter = Interpreter(process.python.executable, "the program's")
        survey = Survey(interpreter, {"quick": quick, "timeout": DEFAULT_TIMEOUT_S}, kit.installed())
        survey.watch = self._check_for_an_interrupt
        try:
            with _variables_of(process, self._folder), self._progress(DEFAULT_TIMEOUT_S) as show:
                survey.begin()
                return transcript.facts_of(survey.finish(show))
        except (InputError, Abandoned):  # uv, for one, deletes the environment that it made for a script
            return None
        finally:
            survey.stop()

    def _check_for_an_interrupt(self) -> None:
        if self._interrupted():
            raise Abandoned
