"""Samples the GPUs while the command runs, in a probe of its own, since NVML can hang or crash."""

import contextlib
import sys
import time
from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from envdoctor.machine.hardware import Hardware
from envdoctor.model.facts import Facts, Gpu, Machine
from envdoctor.model.facts.run import Load, Reading
from envdoctor.sources.probing import kit
from envdoctor.sources.probing.processes import Child
from envdoctor.sources.probing.transcript import encodable
from envdoctor.sources.run.records import Device, Process

IDLE_PERCENT, BUSY_PERCENT = 35, 65
MOST_READINGS = 120
LONGEST_START_S = 20
FIRST_EVENTS = 2
A_YEAR_S = 365 * 86_400


class Tally(Struct):
    """The readings of one GPU in one period. `total` is the sum of their percentages."""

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


class Period(Struct, tag_field="event", tag="period"):
    end: float
    gpus: list[Tally]


def _reading(end: float, tallies: list[Tally]) -> Reading:
    count = sum(tally.readings for tally in tallies)
    return Reading(
        end=round(end, 2),
        utilization=round(sum(tally.total for tally in tallies) / count, 1),
        memory_mib=max(tally.memory_mib for tally in tallies),
        idle=round(sum(tally.idle for tally in tallies) / count, 2),
        busy=round(sum(tally.busy for tally in tallies) / count, 2),
        swings=sum(tally.swings for tally in tallies),
    )


class Gauges:
    """What the probe saw, which is filled in when the sampling ends. Without NVML it has only the machine."""

    def __init__(self) -> None:
        self.machine = Machine()
        self.gpus: list[Gpu] = []
        self.periods: list[Period] = []

    def index_of(self, device: Device, process: Process) -> int | None:
        """Returns NVML's number for a GPU of a process."""
        for gpu in self.gpus:
            if device.uuid and (gpu.uuid or "").endswith(device.uuid):
                return gpu.index
        # Older releases of torch do not give the UUID.
        visible = Hardware(Facts(gpus=self.gpus, environment=process.environment)).visible
        return visible[device.ordinal].index if device.ordinal < len(visible) else None

    def readings(self, index: int, first: float, last: float, began: float) -> list[Reading]:
        """Returns a GPU's readings between two moments of the wall clock, with times that count from `began`."""
        ends = {}
        groups: dict[int, list[Tally]] = defaultdict(list)
        for period in self.periods:
            for tally in period.gpus:
                if tally.index == index and first < period.end <= last:
                    slot = int((period.end - first) / (last - first) * MOST_READINGS)
                    groups[slot].append(tally)
                    ends[slot] = period.end - began
        return [_reading(ends[slot], tallies) for slot, tallies in groups.items()]

    def all_taken(self) -> bool:
        """Tells whether there are GPUs, and each was busy or half full from start to end."""
        for gpu in self.gpus:
            readings = self.readings(gpu.index, 0, time.time(), 0)
            full = readings and min(reading.memory_mib for reading in readings) > (gpu.memory_mib or 0) / 2 > 0
            if not full and Load(gpu.index, readings).utilization < BUSY_PERCENT:
                return False
        return bool(self.gpus)

    def take_in(self, event: Host | Listing | Period) -> None:
        if isinstance(event, Host):
            self.machine = event.machine
        elif isinstance(event, Listing):
            self.gpus = event.gpus
        else:
            self.periods.append(event)


@contextlib.contextmanager
def sampling() -> Iterator[Gauges]:
    """Samples the GPUs for as long as the context lasts."""
    options = {"timeout": A_YEAR_S, "pynvml": kit.installed().pynvml, "idle": IDLE_PERCENT, "busy": BUSY_PERCENT}
    gauges = Gauges()
    child = Child(sys.executable, "watch.gauges", options)
    try:
        yield gauges
        # Redaction needs the names that come first, however short the run was.
        deadline = time.monotonic() + LONGEST_START_S
        while len(child.events) < FIRST_EVENTS and not child.wait(0.01) and time.monotonic() < deadline:
            pass
    finally:
        child.kill()
        child.reap()
    for _, raw in list(child.events):
        with contextlib.suppress(msgspec.ValidationError):
            gauges.take_in(msgspec.convert(encodable(raw), Host | Listing | Period))
