"""Counts the lines that wait for the GPU many times in a step, and those that empty torch's cache of GPU memory."""

from __future__ import annotations

from time import perf_counter
from typing import Any, Optional, Tuple

from . import hooks, places
from .gpus import Gpus
from .journal import Part
from .places import MaybePlace
from .steps import Steps

MANY_WAITS = 8
MOST_SITES = 64

# The user's line, and the library function inside it that waits, if there is one.
Site = Tuple[MaybePlace, Optional[str]]


def _site() -> Site:
    for frame in places.stack():
        whose = places.kind(frame)
        if whose == places.LIBRARY:
            return places.here(), places.function_name(frame)
        if whose == places.USER:
            break
    return places.here(), None


class Syncs(Part):
    """The waits for the GPU. `seen` counts the steps that were examined; the other totals stand for all steps."""

    def __init__(self, steps: Steps, gpus: Gpus) -> None:
        self._steps = steps
        self._gpus = gpus
        self.forget()
        steps.on_examined.append(self._on_step_end)

    def forget(self) -> None:
        self._this_step: dict[Site, list[float]] = {}
        self._frequent: dict[Site, dict[str, Any]] = {}
        self._waiting_lines: set[MaybePlace] = set()
        self._emptied: dict[Site, dict[str, Any]] = {}

    def state(self) -> dict[str, Any]:
        return {
            "syncs": list(self._frequent.values()),
            "waiting_lines": list(self._waiting_lines),
            "emptied": list(self._emptied.values()),
        }

    def attach(self, torch: Any) -> None:
        hooks.wrap(torch.cuda, "empty_cache", self._emptying, self._has_emptied)

    def note(self, seconds: float) -> list[float]:
        """Notes a wait on the running line, with its cost beyond the GPU's own work. Returns the line's waits."""
        site = _site()
        if site not in self._this_step and len(self._this_step) >= MOST_SITES:
            return []
        waits = self._this_step.setdefault(site, [])
        waits.append(seconds)
        return waits

    def _on_step_end(self, weight: float) -> None:
        this_step, self._this_step = self._this_step, {}
        for site, waits in this_step.items():
            if len(self._waiting_lines) < MOST_SITES:
                self._waiting_lines.add(site[0])
            if weight and len(waits) >= MANY_WAITS and self._steps.serial > 1:
                _add(self._frequent, site, weight, calls=len(waits), seconds=sum(waits))

    def _emptying(self, *_: Any) -> Any:
        if not self._steps.weight or not self._steps.serial:
            return None
        return self._gpus.freed_blocks(), self._gpus.busy(), perf_counter()

    def _has_emptied(self, token: Any, _: Any) -> None:
        freed_before, was_busy, began = token
        took = 0.0 if was_busy else perf_counter() - began  # or else it is the time of the kernels that it waited for
        blocks = self._gpus.freed_blocks() - freed_before
        _add(self._emptied, _site(), self._steps.weight, calls=1, seconds=took, blocks=blocks)


def _add(totals: dict[Site, dict[str, Any]], site: Site, weight: float, **amounts: float) -> None:
    if site not in totals:
        if len(totals) >= MOST_SITES:
            return
        totals[site] = {"place": site[0], "inside": site[1], "seen": 0, "steps": 0.0, **dict.fromkeys(amounts, 0.0)}
    total = totals[site]
    total["seen"] += 1
    total["steps"] += weight
    for name, amount in amounts.items():
        total[name] += amount * weight
