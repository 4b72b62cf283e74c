"""Asks about the GPUs in ways that neither wait for one nor open a context on one."""

from __future__ import annotations

from typing import Any

from .journal import Part


class Gpus(Part):
    """The GPUs that this process has opened."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self.forget()

    def forget(self) -> None:
        self._count = 0
        self._described: dict[int, dict[str, Any]] = {}
        self._busiest: int | None = None

    def state(self) -> dict[str, Any]:
        devices = []
        for ordinal, count in self.allocations().items():
            if ordinal not in self._described:
                self._described[ordinal] = self._describe(ordinal)
            devices.append(dict(self._described[ordinal], allocations=count))
        return {"devices": devices}

    def _describe(self, ordinal: int) -> dict[str, Any]:
        about = self._torch.cuda.get_device_properties(ordinal)
        uuid = str(getattr(about, "uuid", ""))
        return {"ordinal": ordinal, "name": about.name, "uuid": uuid, "capability": f"{about.major}.{about.minor}"}

    def started(self) -> bool:
        """Tells whether this process has started CUDA, which a forked child has not. torch before 1.4 does not say."""
        return bool(getattr(self._torch.cuda, "is_initialized", bool)())

    def _opened(self) -> list[int]:
        if not self.started():
            return []
        self._count = self._count or self._torch._C._cuda_getDeviceCount()
        return [ordinal for ordinal in range(self._count) if self._torch._C._cuda_hasPrimaryContext(ordinal)]

    def _statistic(self, name: str, measure: str) -> dict[int, int]:
        """Returns one figure of torch's allocator for each GPU."""
        return {ordinal: self._torch._C._cuda_memoryStats(ordinal)[name]["all"][measure] for ordinal in self._opened()}

    def allocations(self) -> dict[int, int]:
        """Returns how many tensors each GPU has had so far. Nearly every kernel needs one, so this counts work."""
        counts = self._statistic("allocation", "allocated")
        if counts:
            self._busiest = max(counts, key=counts.__getitem__)
        return counts

    def allocated_bytes(self) -> int | None:
        sizes = self._statistic("allocated_bytes", "current")
        return sum(sizes.values()) if sizes else None

    def freed_blocks(self) -> int:
        """Returns how many blocks of memory torch has given back to the driver."""
        return sum(self._statistic("segment", "freed").values())

    def busy(self) -> bool:
        """Tells whether work is still queued on the GPU that is used most."""
        cuda = self._torch.cuda
        if self._busiest is None and not self.allocations():
            return False
        capturing = getattr(cuda, "is_current_stream_capturing", bool)
        # A query would spoil the capture of a graph. Asking about that needs a context on the current GPU.
        if self._torch._C._cuda_hasPrimaryContext(cuda.current_device()) and capturing():
            return False
        return not cuda.current_stream(self._busiest).query()
