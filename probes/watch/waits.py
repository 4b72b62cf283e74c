"""Notes which GPU each synchronize() and event is for, beside which GPU has had work."""

from __future__ import annotations

from time import perf_counter
from typing import Any

from . import hooks, places
from .copies import LATENCY_S
from .gpus import Gpus
from .journal import Part
from .places import MaybePlace
from .steps import Steps
from .syncs import Syncs

MOST_SITES = 64
MOST_LOOKS = 200
SOME_WORK = 8  # allocations
EVENT, STREAM = "This event", "This stream"


class Site:
    """One line that waits. `targets` are the GPUs that it was for. It `missed` when only `elsewhere` had had work."""

    def __init__(self, place: MaybePlace, call: str, named: bool) -> None:
        self.place = place
        self.call = call
        self.named = named
        self.calls = self.missed = 0
        self.seconds = 0.0
        self.targets: list[int] = []
        self.elsewhere: int | None = None


class Waits(Part):
    """The explicit waits of this process, by the user's line."""

    def __init__(self, torch: Any, steps: Steps, gpus: Gpus, syncs: Syncs) -> None:
        self._torch = torch
        self._steps = steps
        self._gpus = gpus
        self._syncs = syncs
        self.forget()

    def forget(self) -> None:
        self._sites: dict[tuple[MaybePlace, str], Site] = {}
        self._allocations: dict[int, int] = {}
        self._last_miss: Site | None = None

    def state(self) -> dict[str, Any]:
        return {"waits": [dict(vars(site)) for site in list(self._sites.values())]}

    def attach(self) -> None:
        cuda = self._torch.cuda
        accelerator = getattr(self._torch, "accelerator", None)
        self._watch(cuda, "synchronize", "torch.cuda.synchronize()", 0, "device")
        self._watch(accelerator, "synchronize", "torch.accelerator.synchronize()", 0, "device")
        self._watch(cuda.Event, "record", EVENT, 1, "stream")
        self._watch(cuda.Stream, "synchronize", STREAM, 0, "self")

    def _watch(self, owner: Any, name: str, call: str, position: int, keyword: str) -> None:
        """Hooks a function whose argument at `position`, or named `keyword`, is a device or has one."""

        def starting(arguments: Any, keywords: Any) -> Any:
            given = arguments[position] if len(arguments) > position else keywords.get(keyword)
            return call, getattr(given, "device", given), perf_counter()

        hooks.wrap(owner, name, starting, self._ended)

    def _ended(self, token: Any, result: Any) -> None:
        call, device, began = token
        took = perf_counter() - began
        frame = places.caller()
        if result is hooks.RAISED or frame is None or places.kind(frame) == places.TORCH:
            return
        if not self._gpus.started():
            return
        if self._steps.weight and call != EVENT:
            self._syncs.note(min(took, LATENCY_S))
        if self._torch._C._cuda_getDeviceCount() > 1:
            self._note(call, device, took)

    def _note(self, call: str, device: Any, took: float) -> None:
        index = device
        if device is not None and not isinstance(device, int):
            index = self._torch.device(device).index
        named = index is not None and call != STREAM
        target = self._torch.cuda.current_device() if index is None else index
        place = places.here()
        if (place, call) not in self._sites:
            if len(self._sites) >= MOST_SITES:
                return
            self._sites[place, call] = Site(place, call, named)
        site = self._sites[place, call]
        site.calls += 1
        site.seconds += took
        if target not in site.targets:
            site.targets.append(target)
        if site.calls <= MOST_LOOKS and call not in (EVENT, STREAM):
            self._compare_with_the_work(site, target, named)

    def _compare_with_the_work(self, site: Site, target: int, named: bool) -> None:
        allocations = self._gpus.allocations()
        work = {device: count - self._allocations.get(device, 0) for device, count in allocations.items()}
        self._allocations = allocations
        last_miss, self._last_miss = self._last_miss, None
        busiest = max(work, key=work.__getitem__, default=target)
        if last_miss and not any(work.values()):  # the program waits for one GPU after another
            if target == last_miss.elsewhere:
                last_miss.missed -= 1
            else:
                self._last_miss = last_miss
        elif not named and not work.get(target) and work.get(busiest, 0) >= SOME_WORK:
            site.missed += 1
            site.elsewhere = busiest
            self._last_miss = site
