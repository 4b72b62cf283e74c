"""One rank of an all-reduce, in announced stages. It sets no time limits, since the worker kills it when it hangs."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from datetime import timedelta
from typing import Any

from ..channel import Channel
from . import nccl_log

NEVER = timedelta(days=1)
CHECKED_BYTES = 1 << 20
# A sample is the mean of as many all-reduces as fit into this time.
SAMPLE_S, MOST_IN_A_SAMPLE = 0.05, 200
SAMPLES, FEWEST_SAMPLES, SLOW_S = 5, 3, 0.2


class WrongResult(Exception):
    """The all-reduce ended, and its sum is not that of its parts."""


class Rank:
    """The stages, as methods."""

    def __init__(self, torch: Any, channel: Channel, options: dict[str, Any]) -> None:
        self._torch, self._dist, self._channel, self._options = torch, torch.distributed, channel, options
        self._rank, self._ranks = options["rank"], options["ranks"]
        self._on_gpu = options["backend"] == "nccl"
        self._device = torch.device(f"cuda:{options['device']}" if self._on_gpu else "cpu")

    def store(self) -> None:
        """Meets the other ranks at rank 0, as torchrun's workers do."""
        extra: dict[str, bool] = {}
        if sys.platform == "win32" and "use_libuv" in (self._dist.TCPStore.__init__.__doc__ or ""):
            extra["use_libuv"] = False  # which some builds for Windows lack
        address, port = self._options["address"], self._options["port"]
        self._store = self._dist.TCPStore(address, port, self._ranks, self._rank == 0, NEVER, **extra)

    def _join(self, backend: str, rank: int, size: int) -> None:
        store = self._dist.PrefixStore(backend, self._store)
        self._dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=NEVER)

    def gloo(self) -> None:
        """Connects over gloo. Under NCCL one rank of each machine does, since gloo connects every pair of them."""
        if not self._on_gpu:
            self._join("gloo", self._rank, self._ranks)
            self._dist.barrier()
        elif self._options["first_here"]:
            self._join("gloo", self._options["machine"], self._options["machines"])
            self._dist.barrier()
            self._wait_for_all("gloo-left", self._options["machines"])
            self._dist.destroy_process_group()

    def context(self) -> None:
        """Starts CUDA and runs a kernel, so that a GPU that does not work is not taken for a fault of NCCL."""
        self._torch.cuda.set_device(self._device)
        self._torch.zeros(1, device=self._device).add_(1)
        self._synchronize()

    def nccl(self) -> None:
        """Starts NCCL. The first collective does that, and returns before its kernel has run."""
        self._join("nccl", self._rank, self._ranks)
        self._dist.all_reduce(self._torch.zeros(1, device=self._device))

    def check(self) -> None:
        """Sums whole numbers that differ by rank and by place, which floats hold exactly, and compares on the host."""
        pattern = (self._torch.arange(CHECKED_BYTES // 4) % 97 + 1).float()
        factors = [rank % 7 + 1 for rank in range(self._ranks)]
        tensor = (pattern * factors[self._rank]).to(self._device)
        self._dist.all_reduce(tensor)
        wrong = int((tensor.cpu() != pattern * sum(factors)).sum())
        self._channel.facts(result={"correct": wrong == 0})
        if wrong:
            raise WrongResult(f"{wrong:,} of {len(pattern):,} sums are wrong")

    def _synchronize(self) -> None:
        if self._on_gpu:
            self._torch.cuda.synchronize(self._device)

    def _highest(self, value: float) -> float:
        """Returns the highest of all ranks' values. Deciding only by these keeps the ranks in step."""
        tensor = self._torch.tensor([float(value)], device=self._device)
        self._dist.all_reduce(tensor, op=self._dist.ReduceOp.MAX)
        return float(tensor.item())

    def _sample(self, tensor: Any, count: int) -> float:
        """Returns the mean time of `count` all-reduces in a row, on the slowest rank."""
        started = time.perf_counter()
        for _ in range(count):
            self._dist.all_reduce(tensor)
        self._synchronize()
        return self._highest(time.perf_counter() - started) / count

    def _samples(self, size: int) -> list[float]:
        tensor = self._torch.zeros(size // 4, device=self._device)
        self._highest(0)  # so that no rank's clock runs while another allocates
        warm_up = self._sample(tensor, 1)
        count = max(1, min(MOST_IN_A_SAMPLE, int(SAMPLE_S / warm_up)))
        repeats = FEWEST_SAMPLES if warm_up > SLOW_S else SAMPLES
        return [self._sample(tensor, count) for _ in range(repeats)]

    def _fits(self, size: int, timings: list[dict[str, Any]], started: float) -> bool:
        """Returns whether every rank has the time for this size, and four times the memory."""
        too_much = False
        if timings and size > CHECKED_BYTES:
            due = min(timings[-1]["seconds"]) * size / timings[-1]["bytes"] * (1 + FEWEST_SAMPLES)
            too_much = time.perf_counter() + due > started + self._options["timing_seconds"]
        if self._on_gpu and hasattr(self._torch.cuda, "mem_get_info"):
            self._torch.cuda.empty_cache()
            too_much = too_much or 4 * size > self._torch.cuda.mem_get_info(self._device.index)[0]
        return not self._highest(too_much)

    def timing(self) -> None:
        """Times growing sizes, for as long as they fit."""
        timings: list[dict[str, Any]] = []
        started = time.perf_counter()
        for size in self._options["sizes"]:
            if not self._fits(size, timings, started):
                break
            timings.append({"bytes": size, "seconds": [float(f"{seconds:.4g}") for seconds in self._samples(size)]})
            self._channel.facts(result={"timings": timings})
            self._channel.send("alive")

    def _wait_for_all(self, key: str, count: int) -> None:
        if self._store.add(key, 1) == count:
            self._store.set(f"{key}-all", "")
        self._store.wait([f"{key}-all"])

    def leave(self) -> None:
        """Waits until all have finished, since a rank that ends breaks its connections."""
        with contextlib.suppress(RuntimeError):  # rank 0 takes the store with it
            self._wait_for_all("left", self._ranks)


def run(channel: Channel, options: dict[str, Any]) -> None:
    import torch
    import torch.distributed

    os.environ.update(nccl_log.VARIABLES)
    torch.set_num_threads(1)  # as under torchrun
    rank = Rank(torch, channel, options)
    stages = [rank.store, rank.gloo, rank.check, rank.timing]
    if options["backend"] == "nccl":
        stages[2:2] = [rank.context, rank.nccl]
    for action in stages:
        with channel.stage(action.__name__) as stage:
            action()
        if not stage.ok:
            return
    rank.leave()
