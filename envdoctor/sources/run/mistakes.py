"""The mistakes on a line of code that a process's record shows, as cases of the rules that `scan` shares."""

import re
from collections.abc import Callable, Iterator
from statistics import median

from envdoctor.model.facts import Observation
from envdoctor.sources.run import loops
from envdoctor.sources.run.records import Place, Process
from envdoctor.sources.run.source import Sources

FEWEST_REPEATS = 3
SMALLEST_SHARE = 0.01
LARGE_UPLOAD = 1 << 18
IDLE_SHARE = 0.02
LONGEST_INTERVAL_S = 5
MUCH_OUTPUT, SOME_OUTPUT = 1_000_000, 100_000
NO_CUDA = re.compile(
    "not compiled with CUDA|Found no NVIDIA driver|No CUDA GPUs are available|has no attribute '_cuda_"
    "|instantiate dummy base class|Expected a cuda device, but got: cpu|Cannot access accelerator device"
    "|without ATen_cuda|not linked with support for cuda|from the 'CUDA' backend"
)

Observations = Iterator[Observation]


def figure(value: float) -> str:
    """To two significant digits or the whole number, and never with an exponent."""
    return f"{value:.0f}" if value >= 9.95 else f"{value:.6f}" if value < 1e-4 else f"{value:.2g}"


class Mistakes:
    """`ended` says that this process's error was what ended the command."""

    def __init__(self, process: Process, sources: Sources, ended: bool) -> None:
        self._process, self._sources = process, sources
        self._failure = process.failure if ended else None
        self._start = sources.name(process.cuda_start.place if process.cuda_start else None)

    def _at(self, rule: str, place: Place | None) -> Callable[..., Observation]:
        return lambda case, **values: Observation(rule, case, self._sources.locate(place), values)

    def __iter__(self) -> Observations:
        yield from self._forks()
        yield from self._unguarded()
        yield from self._optimizers()
        yield from self._waits()
        yield from self._late()
        yield from self._switches()
        yield from self._uploads()
        yield from self._timings()
        yield from self._captured()

    def _forks(self) -> Observations:
        process = self._process
        # A child that uses a tensor of its parent's gets past torch's own check, and the driver refuses it.
        by_driver = self._failure and re.search("CUDA error: initialization error", self._failure.text)
        seen = self._at("fork-after-cuda", process.fork)
        if process.fork and (refused := process.refused):
            case = "in-workers" if refused.in_worker else "in-code"
            yield seen(case, start=self._start, use=self._sources.name(refused.place))
        elif process.fork and by_driver:
            yield seen("forked", start=self._start)

    def _unguarded(self) -> Observations:
        process, failure = self._process, self._failure
        if not failure or not failure.place or not NO_CUDA.search(failure.error):
            return
        helper = (failure.called or "").startswith(("torch.cuda.", "torch._utils.")) and "_lazy" not in str(
            failure.called
        )
        chosen = (each for each in process.unavailable if self._sources.file(each[0]).chooses(each[1]))
        # A program that never thought of the CPU is right to fail, and then it is the machine that needs a look.
        if fallback := next(chosen, process.cpu_forward if helper else None):
            seen = self._at("unguarded-cuda", failure.place)
            call = f"{failure.called}()" if helper and "<" not in str(failure.called) else "this line"
            call = "this line" if "__" in call or "._" in call else call
            yield seen("fallback", fallback=self._sources.name(fallback), call=call)
            yield seen("raised", raised=failure.error.splitlines()[0].partition(". ")[0])

    def _optimizers(self) -> Observations:
        for each in self._process.moved:
            seen = self._at("optimizer-before-move", each.place)
            yield seen(each.case, optimizer=each.optimizer, move=self._sources.name(each.move))
            if each.device:
                yield seen("measured", tensors=each.tensors, device=each.device)

    def _waits(self) -> Observations:
        work = {each.ordinal: each.allocations for each in self._process.devices}
        working = sorted(
            (each for each in work if work[each] > IDLE_SHARE * max(work.values())), key=lambda d: -work[d]
        )
        covered = any(set(each.targets) & set(working) for each in self._process.waits)
        for each in self._process.waits if working else []:
            if not set(each.targets) & set(working) and not (each.named and covered):
                works, calls = working[0], each.calls
            elif each.missed >= 2 and each.elsewhere is not None:
                works, calls = each.elsewhere, each.missed
            else:
                continue
            seen = self._at("wrong-device-sync", each.place)
            waits = next((target for target in each.targets if target != works), 0)
            yield seen("other-device", call=each.call, waits=f"cuda:{waits}", works=f"cuda:{works}")
            yield seen("measured", calls=calls, seconds=figure(each.seconds * calls / each.calls))

    def _late(self) -> Observations:
        late, start = self._process.late, self._process.cuda_start
        if late and start:
            seen = self._at("late-visible-devices", late.place)
            yield seen("late", start=self._start)
            yield seen("measured", wanted=f'"{late.wanted}"', visible=start.count)

    def _switches(self) -> Observations:
        own, anomaly = loops.windows(self._process), self._process.anomaly
        found = [(each.variable, each.place, each.variable) for each in self._process.switches]
        if own and anomaly and (anomaly.on or 2 * anomaly.times >= own[-1].count):
            found.append(("Anomaly detection", anomaly.place, "anomaly"))
        for variable, place, case in found:
            seen = self._at("launch-blocking", place)
            yield seen(case, variable=variable)
            if place and case != "anomaly":
                yield seen("in-code", variable=variable)
            if own:
                milliseconds = figure(1000 * median(window.median for window in own))
                yield seen("measured", steps=own[-1].count, milliseconds=milliseconds)

    def _uploads(self) -> Observations:
        for each in self._process.uploads:
            share = each.seconds / max(self._process.seconds, each.seconds, 1e-9)
            matters = share >= SMALLEST_SHARE or each.bytes >= LARGE_UPLOAD * each.repeats
            if each.repeats >= FEWEST_REPEATS and not each.refuted:
                seen = self._at("repeated-transfer", each.place)
                first = "" if each.first == each.place else f", first uploaded at {self._sources.name(each.first)},"
                yield seen("unchanged" if matters else "small", data=f"A tensor of shape {each.shape}{first}")
                yield seen(
                    "measured",
                    repeats=each.repeats,
                    uploads=each.uploads,
                    megabytes=figure(each.bytes / 1e6),
                    seconds=figure(each.seconds),
                    percent=figure(100 * share),
                )

    def _timings(self) -> Observations:
        for each in self._process.intervals:
            # Over whole steps, many batches or a long time, what is left in the queue is a small error or cancels out.
            brief = (
                not each.steps and each.batches <= each.readings and each.seconds < LONGEST_INTERVAL_S * each.readings
            )
            file = self._sources.file(each.place[0])
            if brief and 2 * each.busy >= each.readings and file.ends_an_interval(each.place[1]):
                seen = self._at("unsynced-timing", each.place)
                yield seen("no-wait", start=self._sources.name(each.start))
                yield seen("measured", busy=each.busy, readings=each.readings)

    def _captured(self) -> Observations:
        process, captured = self._process, self._process.captured
        if not captured or not process.seconds:
            return
        costly = captured.seconds >= 2 * SMALLEST_SHARE * process.seconds and captured.characters >= SOME_OUTPUT
        if costly or captured.characters >= MUCH_OUTPUT:
            steps = [place for stack in process.step_stacks.values() for place in stack]
            printing = [(path, at) for path, line in steps if (at := self._sources.file(path).printing_beside(line))]
            seen = self._at("captured-output", captured.filter or next(iter(printing), captured.made))
            yield seen("filter" if captured.filter else "kept" if costly else "unfiltered", tracker="Sacred")
            yield seen("measured", megabytes=figure(captured.characters / 1e6), seconds=figure(captured.seconds))
