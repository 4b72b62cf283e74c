"""Times how long the program waits for each DataLoader."""

from __future__ import annotations

from _thread import get_ident
from time import perf_counter
from typing import Any, NamedTuple

from . import hooks, places
from .forwards import Forwards
from .gpus import Gpus
from .journal import Part
from .places import MaybePlace
from .steps import BATCH, Steps

MOST_LOADERS = 32
WORTH_ASKING_S = 0.001


class Request(NamedTuple):
    """A call under way, of a DataLoader or its iterator. `shields` says that it has hidden the calls of models."""

    source: Any
    shields: bool
    began: float


class Loaders(Part):
    """The DataLoaders. Their seconds go to the step as "waiting N", "starting N" or "hidden N", for loader number N."""

    def __init__(self, steps: Steps, forwards: Forwards, gpus: Gpus) -> None:
        self._steps = steps
        self._forwards = forwards
        self._gpus = gpus
        self._made: dict[int, MaybePlace] = {}
        self.forget()

    def forget(self) -> None:
        self._loaders: dict[Any, dict[str, Any]] = {}
        self._iterators: dict[int, dict[str, Any]] = {}
        self._fetching: set[int] = set()
        self.batches = 0

    def state(self) -> dict[str, Any]:
        return {"loaders": list(self._loaders.values())}

    def attach(self, module: Any) -> None:
        hooks.wrap(module.DataLoader, "__init__", after=self._constructed)
        hooks.wrap(module.DataLoader, "__iter__", self._asking, self._started)
        base = module._BaseDataLoaderIter
        for iterator in (base, *base.__subclasses__()):
            if "__next__" in vars(iterator):  # up to torch 1.3, each kind of iterator has its own
                hooks.wrap(iterator, "__next__", self._asking, self._fetched)

    def _constructed(self, arguments: Any, _: Any) -> None:
        if len(self._made) >= MOST_LOADERS:
            del self._made[next(iter(self._made))]
        # By its data set, which an iterator knows too. Frameworks make the loader again; the first line counts.
        self._made.setdefault(id(vars(arguments[0]).get("dataset")), places.here())

    def _asking(self, arguments: Any, _: Any) -> Request | None:
        thread = get_ident()
        if thread in self._fetching:  # a loader inside a data set
            return None
        self._fetching.add(thread)
        shields = self._steps.thread in (0, thread) and not self._forwards.shielded
        if shields:
            self._forwards.shielded = True
        return Request(arguments[0], shields, perf_counter())

    def _answered(self, request: Request) -> float:
        took = perf_counter() - request.began
        self._fetching.discard(get_ident())
        if request.shields:
            self._forwards.unshield()
        return took

    def _entry(self, dataset: Any, workers: int) -> dict[str, Any] | None:
        place = places.here()
        made = self._made.get(id(dataset))
        key = place, made, workers
        if key not in self._loaders and len(self._loaders) < MOST_LOADERS:
            number = len(self._loaders)
            self._loaders[key] = {"number": number, "place": place, "made": made, "workers": workers, "batches": 0}
        return self._loaders.get(key)

    def _started(self, request: Request, _: Any) -> None:
        took = self._answered(request)
        self._iterators.clear()  # the new one may have the id of an old one
        entry = self._entry(request.source.dataset, request.source.num_workers)
        if entry:
            self._steps.spend(f"starting {entry['number']}", took)

    def _fetched(self, request: Request, batch: Any) -> None:
        took = self._answered(request)
        iterator = request.source
        entry = self._iterators.get(id(iterator))
        first = entry is None and getattr(iterator, "_num_yielded", 1) == 1
        if entry is None:
            entry = self._entry(iterator._dataset, iterator._num_workers)
            if entry is None:
                return
            self._iterators[id(iterator)] = entry
        if batch is hooks.RAISED or (first and entry["workers"]):
            purpose = "starting"  # or stopping the workers
        elif took > WORTH_ASKING_S and self._gpus.busy():
            purpose = "hidden"  # while the GPU still has work from the last step, the wait has cost nothing
        else:
            purpose = "waiting"
        self._steps.spend(f"{purpose} {entry['number']}", took)
        if batch is not hooks.RAISED:
            entry["batches"] += 1
            self.batches += 1
            self._steps.beat(BATCH, entry["number"])
