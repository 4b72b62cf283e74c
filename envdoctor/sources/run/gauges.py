"""Samples the GPUs while the command runs, in a probe of its own, since NVML can hang or crash."""

import contextlib
import sys
import time
from collections.abc import Iterator
from itertools import groupby

import msgspec
from msgspec import Struct

from envdoctor.machine.hardware import Hardware
from envdoctor.model.facts import Facts, Gpu, Machine
from envdoctor.model.facts.run import Load, Reading
from envdoctor.sources.probing import kit
from envdoctor.sources.probing.processes import Child
from envdoctor.sources.probing.transcript import encodable
from envdoctor.sources.run.records import Process

IDLE_PERCENT, BUSY_PERCENT = 35, 65
MOST_READINGS = 120
LONGEST_START_S = 20
A_YEAR_S = 365 * 86_400


class Tally(Struct):
    index: int
    readings: int
    total: int
    idle: int
    busy: int
    swings: int
    memory_mib: int


class Host(Struct, tag_field="event", tag="host"):
    machine: Machine


class Listing(Struct, tag_field="event", tag="gpus"):
    gpus: list[Gpu]
    driver: str | None


class Period(Struct, tag_field="event", tag="period"):
    end: float
    gpus: list[Tally]


class Gauges:
    """Filled in when the sampling ends. Without NVML it has only the machine."""

    def __init__(self) -> None:
        self.machine = Machine()
        self.listing = Listing([], None)
        self.periods: list[Period] = []

    def used_by(self, process: Process) -> Iterator[int]:
        """NVML's numbers for the GPUs that have had work."""
        start = process.cuda_start
        variables = {"CUDA_VISIBLE_DEVICES": start.visible, "CUDA_DEVICE_ORDER": start.order} if start else {}
        environment = {name: value for name, value in variables.items() if value is not None}
        visible = Hardware(Facts(gpus=self.listing.gpus, environment=environment)).visible
        for device in process.devices:
            same = [gpu for gpu in self.listing.gpus if device.uuid and (gpu.uuid or "").endswith(device.uuid)]
            if device.allocations:  # older releases of torch do not give the UUID
                yield from (gpu.index for gpu in same or visible[device.ordinal :][:1])

    def load(self, index: int, first: float, last: float, began: float) -> Load:
        """Between two moments of the wall clock."""
        periods = [each for each in self.periods if first < each.end <= last]
        tallies = [(period.end, each) for period in periods for each in period.gpus if each.index == index]
        readings = []
        for _, members in groupby(tallies, lambda each: int((each[0] - first) / (last - first) * MOST_READINGS)):
            ends, group = zip(*members, strict=True)
            count = sum(each.readings for each in group)
            readings.append(
                Reading(
                    end=round(ends[-1] - began, 2),
                    utilization=round(sum(each.total for each in group) / count, 1),
                    memory_mib=max(each.memory_mib for each in group),
                    idle=round(sum(each.idle for each in group) / count, 2),
                    busy=round(sum(each.busy for each in group) / count, 2),
                    swings=sum(each.swings for each in group),
                )
            )
        return Load(index, readings)


@contextlib.contextmanager
def sampling() -> Iterator[Gauges]:
    options = {"timeout": A_YEAR_S, "pynvml": kit.installed().pynvml, "idle": IDLE_PERCENT, "busy": BUSY_PERCENT}
    gauges, child = Gauges(), Child(sys.executable, "watch.gauges", options)
    try:
        yield gauges
        # Redaction needs the names that come first, however short the run was.
        deadline = time.monotonic() + LONGEST_START_S
        while len(child.events) < 2 and not child.wait(0.01) and time.monotonic() < deadline:
            pass
    finally:
        child.kill()
        child.reap()
    for _, raw in list(child.events):
        with contextlib.suppress(msgspec.ValidationError):
            event = msgspec.convert(encodable(raw), Host | Listing | Period)
            if isinstance(event, Host):
                gauges.machine = event.machine
            elif isinstance(event, Listing):
                gauges.listing = event
            else:
                gauges.periods.append(event)
