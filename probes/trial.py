"""The stages that show whether one device works."""

from __future__ import annotations

import time
from typing import Any, Callable

from . import libcuda
from .channel import Channel
from .nvml import Nvml

# The reference model: 64 tensors of 128 KiB, so that both the cost of a copy and the link's rate show.
MODEL_TENSORS, TENSOR_FLOATS = 64, 32768


class Monitor:
    """NVML's view of the GPUs that CUDA numbers. Without NVML it knows nothing, and the trial goes ahead."""

    def __init__(self, pynvml: str) -> None:
        self.nvml = Nvml(pynvml)
        self._gpus = []
        if self.nvml.start() == 0:
            for device in libcuda.devices(libcuda.load()):
                self._gpus.append(self.nvml.ask("DeviceGetHandleByPciBusId", (device["bus_id"] or "").encode()))

    def gpu(self, ordinal: int) -> Any:
        return self._gpus[ordinal] if ordinal < len(self._gpus) else None


class Trial:
    link_wakeup_s = 1.5

    def __init__(self, torch: Any, channel: Channel, backend: str, ordinal: int, monitor: Monitor | None) -> None:
        self.torch, self.channel, self.ordinal = torch, channel, ordinal
        self.api: Any = getattr(torch, backend, None)
        self.device = torch.device("cpu" if backend == "cpu" else f"{backend}:{ordinal}")
        self.nvml: Any = monitor and monitor.nvml
        self.gpu = monitor.gpu(ordinal) if monitor else None
        self.facts: dict[str, Any] = {"device": str(self.device)}

    def wait(self) -> None:
        """Waits for this device, whichever one is current."""
        if self.device.type == "mps" and self.api is None:  # before torch 2.0, only a copy back waits
            self.torch.zeros(1, device=self.device).cpu()
        elif self.device.type == "mps":
            self.api.synchronize()
        elif self.device.type != "cpu":
            self.api.synchronize(self.device)

    def memory(self) -> dict[str, Any]:
        return dict(self.nvml.memory(self.gpu)) if self.gpu else {}

    def utilization(self) -> int | None:
        rates = self.nvml.ask("DeviceGetUtilizationRates", self.gpu) if self.gpu else None
        return int(rates.gpu) if rates else None

    def has_room(self, room: dict[str, float]) -> bool:
        memory = self.memory()
        self.facts["skipped"] = bool(memory) and memory["free_mib"] < min(
            room["mib"], room["share"] * memory["memory_mib"]
        )
        return not self.facts["skipped"]

    def step(self, action: Callable[[], None]) -> bool:
        """Runs a method as the stage of its name."""
        with self.channel.stage(action.__name__.replace("_", "-"), self.ordinal) as stage:
            action()
            self.wait()
        return stage.ok

    def context(self) -> None:
        if self.device.type in ("cuda", "xpu"):
            self.api.set_device(self.ordinal)
            self.facts["name"] = self.api.get_device_name(self.ordinal)
        self.x = self.torch.arange(512, dtype=self.torch.float32).reshape(1, 8, 8, 8).to(self.device)

    def kernel(self) -> None:
        self.x + 1

    def matmul(self) -> None:
        self.x[0, 0] @ self.x[0, 0]

    def convolution(self) -> None:
        self.torch.nn.functional.conv2d(self.x, self.x)

    def round_trip(self) -> None:
        sent = self.torch.arange(1 << 16, dtype=self.torch.int32)
        self.facts["round_trip"] = bool(self.torch.equal(sent.to(self.device).cpu(), sent))

    def transfer(self) -> None:
        nn = self.torch.nn
        model = nn.ParameterList([nn.Parameter(self.torch.ones(TENSOR_FLOATS)) for _ in range(MODEL_TENSORS)])
        started = time.perf_counter()
        model.to(self.device)
        self.wait()
        self.facts["transfer_seconds"] = round(time.perf_counter() - started, 5)
        self.facts["transfer_bytes"] = 4 * MODEL_TENSORS * TENSOR_FLOATS

    def link(self) -> None:
        """Reads the PCIe link under load.

        An idle link slows down, so copy until it reaches its top speed or has had time to.
        """
        source = self.torch.ones(1 << 20)
        target = source.to(self.device)
        started, fastest = time.perf_counter(), 0.0
        while True:
            before = time.perf_counter()
            target.copy_(source)
            self.wait()
            fastest = max(fastest, 4 * source.numel() / (time.perf_counter() - before))
            link = self.nvml.link(self.gpu)
            # Half the width is how many slots are wired, so there is nothing more to wait for.
            awake = None in link.values() or (link["gen"] >= link["max_gen"] and 2 * link["width"] >= link["max_width"])
            if awake or time.perf_counter() - started > self.link_wakeup_s:
                break
        self.facts.update(link=link, copy_gbps=round(fastest / 1e9, 2), throttle=self.nvml.throttle(self.gpu))

    def run(self, room: dict[str, float]) -> None:
        steps = [self.context, self.kernel, self.matmul, self.convolution, self.round_trip, self.transfer]
        if self.has_room(room) and all(map(self.step, steps)) and self.gpu:
            self.step(self.link)
