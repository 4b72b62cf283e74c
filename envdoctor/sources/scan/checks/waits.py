"""The check for wrong-device-sync: a wait, a stream or an event that is for another GPU than the work."""

import ast
from bisect import bisect
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.sources.scan.checks.mistake import Mistake
from envdoctor.sources.scan.edits import devices as edits
from envdoctor.sources.scan.model.events import Aim, Foreign, Move, Site, Trace, Work
from envdoctor.sources.scan.model.values import Device, Thing, kind

MOST_GPUS = 8


class DeviceUse(NamedTuple):
    """Work on a device, or a move to it."""

    at: Site
    device: Device


class Timeline:
    """The uses of GPUs in a trace, in order, and the waits among them."""

    def __init__(self, trace: Trace) -> None:
        self._aims = trace.all(Aim)
        self._uses = [DeviceUse(work.at, work.device) for work in trace.all(Work)]
        for move in trace.all(Move):
            if move.target.type in ("cuda", None):
                self._uses.append(DeviceUse(move.at, move.target))
        self._uses.sort(key=lambda use: use.at.tick)
        self._ticks = [use.at.tick for use in self._uses]

    def _uses_before(self, aim: Aim) -> int:
        return bisect(self._ticks, aim.at.tick)

    def devices_meant(self, position: int) -> list[Device]:
        """Gives the devices whose work one of the waits is meant for.

        A wait is for the work since the last one. With none, as before a timed stretch, it is for what follows.
        """
        aim = self._aims[position]
        since = self._uses_before(self._aims[position - 1]) if position else 0
        uses = self._uses[since : self._uses_before(aim)]
        if aim.what != "synchronize" or not uses:
            uses = self._uses
        return list(dict.fromkeys(use.device for use in uses if use.at.may_precede(aim.at)))

    def waits_for_all_in_turn(self, position: int, devices: list[Device]) -> bool:
        """Tells whether a wait is one of a row, of which another is for a device that works."""
        aim = self._aims[position]
        for other in self._aims[max(0, position - MOST_GPUS) : position + MOST_GPUS]:
            in_a_row = self._uses_before(other) == self._uses_before(aim)
            if in_a_row and other.device != aim.device and other.device in devices:
                return True
        return False


def _case(waits: Device, works: Device) -> str | None:
    """Gives the case if the work is, or may be, on another GPU than the one that is waited for."""
    if not isinstance(waits.index, int):
        return None
    if isinstance(works.index, int) and works.index != waits.index:
        return "other-device"
    if waits.index != 0 or waits.option:
        return None
    if isinstance(works.index, Thing):
        return "other-ranks" if works.index.kind == "rank" else None
    return "option" if works.option else None


def _may_be_selected(trace: Trace, aim: Aim, device: Device) -> bool:
    """Tells whether unseen code may have made a device the current one.

    That may be a caller, code that is told of the device, or a call that looks like a set-up.
    """
    if trace.begins > 0:
        return True
    for call in trace.all(Foreign):
        if call.at.tick >= aim.at.tick:
            continue
        if not call.subjects and isinstance(call.at.statement, ast.Expr):
            return True
        if any(kind(subject) in ("options", "rank") or subject == device for subject in call.subjects):
            return True
    return False


def wrong_device_sync(trace: Trace) -> Iterator[Mistake]:
    """Finds the waits that are for none of the GPUs that work."""
    if not trace.own(Aim):
        return
    timeline = Timeline(trace)
    for position, aim in enumerate(trace.all(Aim)):
        devices = timeline.devices_meant(position)
        if aim.at.tick < trace.begins or not devices or timeline.waits_for_all_in_turn(position, devices):
            continue
        case, *other_cases = [_case(aim.device, device) for device in devices]
        if case is None or None in other_cases:
            continue
        if case != "other-device" and _may_be_selected(trace, aim, devices[0]):
            continue
        values = {"call": aim.at.source.quote(aim.at.node), "waits": str(aim.device), "works": str(devices[0])}
        patches = edits.aimed(trace, aim, devices[0])
        yield Mistake("wrong-device-sync", case, aim.at.frame, values, patches=patches)
