"""Finds the mistakes on a line of code that a process's record shows, as cases of the rules that `scan` shares."""

import re
from collections.abc import Callable, Iterator
from statistics import median

from envdoctor.model.facts import Observation
from envdoctor.sources.run import loops
from envdoctor.sources.run.code import Code, quotable
from envdoctor.sources.run.records import Place, Process, Raised, Uploads, Wait

FEWEST_REPEATS = 3
SMALLEST_SHARE = 0.01
LARGE_UPLOAD = 1 << 18
IDLE_SHARE = 0.02
MUCH_OUTPUT, SOME_OUTPUT = 1_000_000, 100_000
LONGEST_ERROR = 300
NO_CUDA = re.compile(
    "not compiled with CUDA|Found no NVIDIA driver|No CUDA GPUs are available|has no attribute '_cuda_"
    "|instantiate dummy base class|Expected a cuda device, but got: cpu|Cannot access accelerator device"
    "|without ATen_cuda|not linked with support for cuda|from the 'CUDA' backend"
)

Observations = Iterator[Observation]


def figure(value: float) -> str:
    """Gives a number to two significant digits or as a whole number, and never with an exponent."""
    if value >= 9.95:
        return f"{value:.0f}"
    if value < 1e-4:
        return f"{value:.6f}"
    return f"{value:.2g}"


def _public_helper(failure: Raised) -> str | None:
    """Returns the function of torch.cuda that the user's line called, if that is what failed."""
    called = failure.called or ""
    if called.startswith(("torch.cuda.", "torch._utils.")) and "_lazy" not in called:
        return called
    return None


class Mistakes:
    """The observations of one process. `failure` is its error, if that is what ended the command."""

    def __init__(self, process: Process, code: Code, failure: Raised | None) -> None:
        self._process = process
        self._code = code
        self._failure = failure
        self._cuda_started_at = code.name(process.cuda_start.place if process.cuda_start else None)

    def __iter__(self) -> Observations:
        yield from self._forks()
        yield from self._unguarded()
        yield from self._optimizers()
        yield from self._waits()
        yield from self._late()
        yield from self._switches()
        for site in self._process.uploads:
            yield from self._repeats(site)
        yield from self._captured()

    def _at(self, rule: str, place: Place | None) -> Callable[..., Observation]:
        """Returns a function that makes observations of a rule on one line, from a case and its values."""
        return lambda case, **values: Observation(rule, case, self._code.locate(place), values)

    def _forks(self) -> Observations:
        process = self._process
        if not process.fork:
            return
        seen = self._at("fork-after-cuda", process.fork)
        if refused := process.refused:
            case = "in-workers" if refused.in_worker else "in-code"
            yield seen(case, start=self._cuda_started_at, use=self._code.name(refused.place))
        elif self._failure and "CUDA error: initialization error" in self._failure.text:
            # A child that uses a tensor of its parent's gets past torch's own check, and the driver refuses it.
            yield seen("forked", start=self._cuda_started_at)

    def _fallback(self, failure: Raised) -> Place | None:
        """Returns the line at which the program settled for the CPU."""
        for path, line in self._process.unavailable:
            if self._code.file(path).chooses_the_device(line):
                return path, line
        return self._process.cpu_forward if _public_helper(failure) else None

    def _unguarded(self) -> Observations:
        failure = self._failure
        if not failure or not failure.place or not NO_CUDA.search(failure.error):
            return
        fallback = self._fallback(failure)
        if fallback is None:  # a program that never thought of the CPU is right to fail: the machine needs a look
            return
        helper = _public_helper(failure)
        call = f"{helper}()" if helper and not re.search(r"<|\._", helper) else "this line"
        seen = self._at("unguarded-cuda", failure.place)
        yield seen("fallback", fallback=self._code.name(fallback), call=call)
        yield seen("raised", raised=quotable(failure.error.splitlines()[0], LONGEST_ERROR).partition(". ")[0])

    def _optimizers(self) -> Observations:
        for moved in self._process.moved:
            seen = self._at("optimizer-before-move", moved.place)
            yield seen(moved.case, optimizer=moved.optimizer, move=self._code.name(moved.move))
            if moved.device:
                yield seen("measured", tensors=moved.tensors, device=moved.device)

    def _working_gpus(self) -> list[int]:
        """Returns the GPUs that have had a fair part of the work, the busiest first."""
        devices = sorted(self._process.devices, key=lambda device: -device.allocations)
        return [device.ordinal for device in devices if device.allocations > IDLE_SHARE * devices[0].allocations]

    def _waits(self) -> Observations:
        working = self._working_gpus()
        if not working:
            return
        work_is_waited_for = any(set(wait.targets) & set(working) for wait in self._process.waits)
        for wait in self._process.waits:
            on_purpose = wait.named and work_is_waited_for
            if set(wait.targets).isdisjoint(working) and not on_purpose:
                yield from self._wrong_wait(wait, working[0], wait.calls)
            elif wait.missed >= 2 and wait.elsewhere is not None:
                yield from self._wrong_wait(wait, wait.elsewhere, wait.missed)

    def _wrong_wait(self, wait: Wait, working: int, calls: int) -> Observations:
        seen = self._at("wrong-device-sync", wait.place)
        idle = next((target for target in wait.targets if target != working), 0)
        yield seen("other-device", call=wait.call, waits=f"cuda:{idle}", works=f"cuda:{working}")
        yield seen("measured", calls=calls, seconds=figure(wait.seconds * calls / wait.calls))

    def _late(self) -> Observations:
        late, start = self._process.late, self._process.cuda_start
        if late and start:
            seen = self._at("late-visible-devices", late.place)
            yield seen("late", start=self._cuda_started_at)
            yield seen("measured", wanted=f'"{late.wanted}"', visible=start.count)

    def _switches(self) -> Observations:
        windows = loops.windows(self._process)
        for switch in self._process.switches:
            seen = self._at("launch-blocking", switch.place)
            yield seen(switch.variable, variable=switch.variable)
            if switch.place:
                yield seen("in-code", variable=switch.variable)
            yield from self._steps_with_a_switch(seen)
        anomaly = self._process.anomaly
        if windows and anomaly and (anomaly.on or 2 * anomaly.times >= windows[-1].count):
            seen = self._at("launch-blocking", anomaly.place)
            yield seen("anomaly", variable="Anomaly detection")
            yield from self._steps_with_a_switch(seen)

    def _steps_with_a_switch(self, seen: Callable[..., Observation]) -> Observations:
        if windows := loops.windows(self._process):
            milliseconds = figure(1000 * median(window.median for window in windows))
            yield seen("measured", steps=windows[-1].count, milliseconds=milliseconds)

    def _repeats(self, site: Uploads) -> Observations:
        if site.repeats < FEWEST_REPEATS or site.refuted:
            return
        has_steps = self._process.examined_seconds > 0
        share = self._process.share_of_steps(site.seconds) if has_steps else 0
        matters = share >= SMALLEST_SHARE or site.bytes >= LARGE_UPLOAD * site.repeats
        data = f"A tensor of shape {site.shape}"
        if site.first != site.place:
            data += f", first uploaded at {self._code.name(site.first)},"
        seen = self._at("repeated-transfer", site.place)
        yield seen("unchanged" if matters else "small", data=data)
        yield seen(
            "examined", repeats=site.repeats, uploads=site.uploads, megabytes=figure(site.bytes / site.repeats / 1e6)
        )
        if has_steps:
            yield seen("share", percent=figure(100 * share))
        if len(site.callers) > 1:
            innermost, *callers = map(self._code.name, site.callers)
            yield seen("callers", upload=innermost, callers=", and that from ".join(callers))

    def _captured(self) -> Observations:
        process, captured = self._process, self._process.captured
        if not captured or not process.seconds:
            return
        costly = captured.seconds >= 2 * SMALLEST_SHARE * process.seconds and captured.characters >= SOME_OUTPUT
        if not costly and captured.characters < MUCH_OUTPUT:
            return
        if captured.filtered:
            case, place = "filter", self._filter_line(captured.made)
        else:
            case, place = "kept" if costly else "unfiltered", self._printing_line()
        seen = self._at("captured-output", place or captured.made)
        yield seen(case, tracker="Sacred")
        yield seen("measured", megabytes=figure(captured.characters / 1e6), seconds=figure(captured.seconds))

    def _step_lines(self) -> list[Place]:
        return [place for stack in self._process.step_stacks.values() for place in stack]

    def _filter_line(self, made: Place | None) -> Place | None:
        for path, _ in filter(None, [made, *self._step_lines()]):
            if line := self._code.file(path).assignment_to("captured_out_filter"):
                return path, line
        return None

    def _printing_line(self) -> Place | None:
        for path, step_line in self._step_lines():
            if line := self._code.file(path).printing_beside(step_line):
                return path, line
        return None
