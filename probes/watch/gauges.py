"""The probe that reads each GPU's utilisation and memory from outside the program, until it is killed."""

from __future__ import annotations

import time
from typing import Any

from ..channel import Channel
from ..machine import machine
from ..nvml import MIB, Nvml
from ..pci import display_devices

INTERVAL_S = 0.1
PERIOD_SHARE = 400  # a period lasts this part of the time before it, so that a long run gives few
SHOWN = ("index", "name", "uuid", "capability", "bus_id", "memory_mib")
TALLIES = ("readings", "total", "idle", "busy", "swings", "memory_mib")


class Gauge:
    """Counts the readings of one GPU up to `idle` and from `busy` percent, and the swings from one to the other."""

    def __init__(self, nvml: Nvml, index: int, idle: int, busy: int) -> None:
        self._nvml = nvml
        self._handle = nvml.ask("DeviceGetHandleByIndex", index)
        self._index = index
        self._idle = idle
        self._busy = busy
        self._last_level: str | None = None
        self._tally = dict.fromkeys(TALLIES, 0)

    def read(self) -> None:
        rates = None if self._handle is None else self._nvml.ask("DeviceGetUtilizationRates", self._handle)
        if not rates:  # there are none under MIG
            return
        self._tally["readings"] += 1
        self._tally["total"] += rates.gpu
        if rates.gpu <= self._idle:
            self._count("idle")
        elif rates.gpu >= self._busy:
            self._count("busy")
        memory = self._nvml.ask("DeviceGetMemoryInfo", self._handle)
        if memory:
            self._tally["memory_mib"] = max(self._tally["memory_mib"], memory.used // MIB)

    def _count(self, level: str) -> None:
        self._tally[level] += 1
        if self._last_level not in (None, level):
            self._tally["swings"] += 1
        self._last_level = level

    def take(self) -> dict[str, int]:
        """Returns the tally of the period that ends now."""
        tally, self._tally = self._tally, dict.fromkeys(TALLIES, 0)
        return dict(tally, index=self._index)


def run(channel: Channel, options: dict[str, Any]) -> None:
    channel.send("host", machine=dict(machine(), pci=display_devices()))
    nvml = Nvml(options["pynvml"])
    if nvml.start() != 0:
        return
    gpus = []
    gauges = []
    for index in range(nvml.ask("DeviceGetCount") or 0):
        gpus.append({name: value for name, value in nvml.describe(index).items() if name in SHOWN})
        gauges.append(Gauge(nvml, index, options["idle"], options["busy"]))
    channel.send("gpus", gpus=gpus)
    began = due = time.monotonic()
    while gauges:
        for gauge in gauges:
            gauge.read()
        now = time.monotonic()
        if now >= due:
            tallies = [gauge.take() for gauge in gauges]
            channel.send("period", end=time.time(), gpus=[tally for tally in tallies if tally["readings"]])
            due = now + (now - began) / PERIOD_SHARE
        time.sleep(INTERVAL_S)
