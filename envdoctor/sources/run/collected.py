"""All that is known of a run, as facts."""

import os
import re
import signal
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.facts import Facts, Machine, Observation, Python
from envdoctor.model.facts.run import Failure, Load, Run
from envdoctor.sources.probing import user_shell
from envdoctor.sources.probing.processes import ending
from envdoctor.sources.run import loops, records
from envdoctor.sources.run.gauges import Gauges
from envdoctor.sources.run.job import Ending, started
from envdoctor.sources.run.mistakes import Mistakes
from envdoctor.sources.run.records import Process
from envdoctor.sources.run.scan_results import Review
from envdoctor.sources.run.source import File, Sources
from envdoctor.sources.texts import describe

TRACEBACK = "the traceback"
IDENTITY = ("os", "name", "arch", "hostname", "user", "other_users", "home")
OF_THE_MACHINE = re.compile(r"CUDA|CUDNN|cuDNN|CUBLAS|NCCL|NVIDIA|GPU|ImportError|ModuleNotFound|OSError|torchvision")
LONGEST_ERROR = 300
SAME_FAILURE_S = 60


def _program(command: Sequence[str]) -> str:
    script = next((word for word in command[1:] if word.endswith((".py", ".sh"))), None)
    modules = (f"-m {name}" for flag, name in pairwise(command) if flag == "-m")
    omitted = "..." if script and command[1] != script else None
    words = filter(None, (os.path.basename(command[0]), omitted, script or next(modules, None)))
    return " ".join(words).encode("utf-8", "replace").decode()


def _culprit(processes: list[Process]) -> Process | None:
    """The first to fail at the end: after it, the other ranks fail for want of it, and then their launcher."""
    failures = sorted(((each.failure.at, at) for at, each in enumerate(processes) if each.failure))
    last = [processes[index] for at, index in failures if at > failures[-1][0] - SAME_FAILURE_S]
    # A rank that was killed has no error of its own, and the launcher's is then the only one.
    return next((each for each in last if each.torch), last[-1] if last else None)


def _mistakes(process: Process, sources: Sources, ended: bool, review: Review) -> Iterator[Observation]:
    seen = (*Mistakes(process, sources, ended), *review.timings(process, sources))
    return filter(None, (review.completed(each, sources) for each in seen))


def _merged(seen: Iterator[Observation]) -> list[Observation]:
    """Ranks make the same mistakes on the same lines, and the first one's figures stand for all."""
    found: dict[object, Observation] = {}
    for each in seen:
        found.setdefault((each.rule, each.case, each.location, each.values.get("variable")), each)
    return list(found.values())


def _loads(stepping: list[Process], gauges: Gauges, began: float) -> Iterator[Load]:
    users = {index: process for process in reversed(stepping) for index in gauges.used_by(process)}
    for index, process in sorted(users.items()):
        own = loops.windows(process)
        if (load := gauges.load(index, own[0].end - own[0].seconds, own[-1].end, began)).readings:
            yield load


def _identity(gauges: Gauges) -> Machine:
    return Machine(**{name: getattr(gauges.machine, name) for name in IDENTITY})


def _as_pasted(process: Process, gauges: Gauges, book: Rulebook) -> Facts:
    """What `explain` makes of the traceback, with what someone would be asked to paste beside it."""
    assert process.failure
    text = process.failure.text.encode("utf-8", "replace").decode().replace("envdoctor.report/", "")
    facts = describe([(TRACEBACK, text)], book).facts
    facts = replace(
        facts,
        machine=_identity(gauges),
        messages=[replace(each, file=TRACEBACK) for each in facts.messages],
        origins={path: replace(each, file=TRACEBACK) for path, each in facts.origins.items()},
    )
    # Whatever else is odd about the machine is not why a program failed, if the error is not of that kind.
    if not OF_THE_MACHINE.search(process.failure.error) or (process.devices and process.windows):
        return facts
    if build := process.torch:
        torch = replace(facts.torch, installed=True, version=build.version, cuda=build.cuda, hip=build.hip)
        plain = "xpu" if "+xpu" in build.version else "cpu"
        facts = replace(facts, torch=replace(torch, backend="rocm" if build.hip else "cuda" if build.cuda else plain))
    if gauges.listing.gpus:
        facts = replace(facts, gpus=gauges.listing.gpus, driver=replace(facts.driver, version=gauges.listing.driver))
    chosen = {name: value for name, value in process.variables.items() if re.search("VISIBLE|ORDER", name)}
    # A container or a small /dev/shm would turn a vague error into a verdict that only `check` can support.
    machine = replace(gauges.machine, container=None, shm_mib=None)
    return replace(
        facts, environment=chosen, machine=machine if facts.options.require_gpu else replace(machine, pci=None)
    )


def _of_the_machine(culprit: Process | None, seen: list[Observation], gauges: Gauges, book: Rulebook) -> Facts:
    """Rules about the machine get facts only when an error calls for them."""
    # A program that is meant to run on the CPU too needs no GPU, and none that was hidden from it.
    excused = any(each.rule == "unguarded-cuda" for each in seen)
    if culprit and not (excused and (not gauges.listing.gpus or "CUDA_VISIBLE_DEVICES" in culprit.variables)):
        return _as_pasted(culprit, gauges, book)
    return Facts(machine=_identity(gauges))


def facts_of(
    command: Sequence[str], folder: Path, outcome: Ending, gauges: Gauges, ignored: list[str], book: Rulebook
) -> Facts:
    processes, files = records.load(folder), dict[str, File]()
    directory = os.getcwd()

    def sources(process: Process) -> Sources:
        return Sources(process.directory, directory, files)

    stepping = loops.stepping(processes)
    culprit = _culprit(processes) if outcome.status != 0 and not outcome.stopped_by else None
    main = next(iter([*stepping, *filter(None, [culprit]), *(each for each in processes if each.torch)]), None)
    failure = None
    if culprit and (raised := culprit.failure):
        error = raised.error.strip().partition("\n")[0][:LONGEST_ERROR].encode("utf-8", "replace").decode()
        failure = Failure(error, sources(culprit).locate(raised.place))
    by_signal = outcome.status < 0 or outcome.status > 255
    run = Run(
        seconds=round(outcome.seconds, 2),
        program=_program(command),
        status=128 - outcome.status if outcome.status < 0 else outcome.status,
        signal=ending(outcome.status) if by_signal else None,
        stopped_by=outcome.stopped_by or ("signal" if outcome.status == -signal.SIGINT else None),
        reached="torch" if main and main.torch else "python" if started(folder) else "nothing",
        torch=main.torch.version if main and main.torch else None,
        failure=failure,
        loops=[loops.loop(each, stepping, outcome.began, sources(each)) for each in stepping],
        loads=list(_loads(stepping, gauges, outcome.began)),
        faults=list(dict.fromkeys(fault for each in processes for fault in each.faults)),
    )
    ordered = [*stepping, *(each for each in processes if not any(each is other for other in stepping))]
    review = Review()
    seen = _merged(found for each in ordered for found in _mistakes(each, sources(each), each is culprit, review))
    facts = _of_the_machine(culprit, seen, gauges, book)
    return replace(
        facts,
        options=replace(facts.options, ignore=ignored, shell=user_shell.detect()),
        python=Python(main.python.executable, version=main.python.version) if main else Python(),
        observations=seen,
        run=run,
        source="run",
    )
