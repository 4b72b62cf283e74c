"""The stages of bench-transfer. They report raw samples as they come, so that a deadline loses none."""

from __future__ import annotations

import contextlib
import time
from itertools import permutations
from typing import Any, Callable

from .channel import Channel, Refusal
from .host_memory import host_free
from .models import Model, Snapshot, tensors_of
from .trial import Monitor, Trial

SIZES = [4096 * 4**step for step in range(9)]  # 4 KiB to 256 MiB
# These keep a default run short on a slow link. A size is left out if one copy would take longer than this.
LONGEST_COPY_S = 0.15
MOST_SAMPLES = 7
PEER_BYTES = 16 << 20
MODEL_SHARE, BUFFER_SHARE = 0.95, 0.25  # of the free memory

Action = Callable[[], object]


def _gb(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


class Bench(Trial):
    """The measurements on one device."""

    link_wakeup_s = 0.2  # the copies before it have been load enough

    def __init__(self, session: Session, backend: str, ordinal: int) -> None:
        super().__init__(session.torch, session.channel, backend, ordinal, session.monitor)
        self.session = session
        self.raw: dict[str, Any] = {"device": str(self.device), "copies": {}, "alternatives": {}}

    def timed(self, action: Action) -> float:
        self.wait()
        started = time.perf_counter()
        action()
        self.wait()
        return round(time.perf_counter() - started, 7)

    def sample(self, into: list[float], action: Action, least: int, seconds: float, reset: Action = tuple) -> None:
        """Measures --repeat times, or else until there are enough samples or their time is up."""
        repeat = self.session.repeat
        while len(into) < (repeat or MOST_SAMPLES) and (repeat or len(into) < least or sum(into) < seconds):
            reset()
            into.append(self.timed(action))
            if into[-1] > LONGEST_COPY_S:
                self.session.publish()

    def free(self) -> int | None:
        # For a GPU inside the processor, CUDA would count the page cache as taken.
        integrated = self.device.type == "cuda" and self.api.get_device_properties(self.ordinal).is_integrated
        if integrated or self.device.type in ("cpu", "mps"):
            return host_free()
        with contextlib.suppress(AttributeError, RuntimeError):
            return int(self.api.mem_get_info(self.ordinal)[0])
        memory = self.memory()
        return memory["free_mib"] << 20 if memory else None

    def release(self) -> None:
        if self.device.type != "cpu" and self.api:
            self.api.empty_cache()

    def move(self) -> None:
        if self.device.type == "cpu":  # where .to() would do nothing
            self.model._apply(self.torch.clone)
        else:
            self.model.to(self.device)

    def first_transfer(self) -> None:
        self.raw["first_transfer"] = self.timed(self.move)

    def warm_transfer(self) -> None:
        self.sample(self.raw.setdefault("warm_transfer", []), self.move, 2, 0.8, self.snapshot.restore)

    def _curves(self, host: Any, kind: str) -> None:
        target = self.torch.zeros(host.numel(), dtype=host.dtype, device=self.device)
        pairs = {"h2d_" + kind: (target, host), "d2h_" + kind: (host, target)}
        for name, (to, source) in ({"host": (target, host)} if self.device.type == "cpu" else pairs).items():
            points: list[dict[str, Any]] = self.raw["copies"].setdefault(name, [])
            for size in (size for size in SIZES if size <= host.numel()):
                if points and 4 * min(points[-1]["seconds"]) > LONGEST_COPY_S:
                    break
                points.append({"bytes": size, "seconds": []})
                self.sample(points[-1]["seconds"], self._copier(to[:size], source[:size]), 3, 0.1)

    @staticmethod
    def _copier(to: Any, source: Any) -> Action:
        return lambda: to.copy_(source)

    def _buffer(self) -> Any:
        room = BUFFER_SHARE * min(limit for limit in (self.free(), host_free(), 4 * SIZES[-1]) if limit is not None)
        return self.torch.ones(max(size for size in SIZES if size <= max(room, SIZES[0])), dtype=self.torch.uint8)

    def pageable_copies(self) -> None:
        self._curves(self._buffer(), "pageable")

    def pinned_copies(self) -> None:
        self._curves(self._buffer().pin_memory(), "pinned")

    def _pinned(self) -> Action:
        for tensor in tensors_of(self.model):
            tensor.data = tensor.data.pin_memory()
        return lambda: self.model.to(self.device, non_blocking=True)

    def _flat(self) -> Action:
        everything = tensors_of(self.model)
        tensors = [tensor for tensor in everything if tensor.dtype == everything[0].dtype]
        flat = self.torch.cat([tensor.data.flatten() for tensor in tensors])

        def move() -> None:
            for tensor, part in zip(tensors, flat.to(self.device).split([tensor.numel() for tensor in tensors])):
                tensor.data = part.view_as(tensor)
            self.model.to(self.device)

        return move

    def _half(self) -> Action:
        self.model.half()
        return self.move

    def alternatives(self) -> None:
        """Times the faster ways to move the model.

        Each is prepared once, at a cost that is reported too, and then moved like the plain model.
        """
        if self.raw["model"]["bytes"] > BUFFER_SHARE * (host_free() or float("inf")):
            raise MemoryError("they need a second copy of the model in host memory")
        wide = any(tensor.dtype in (self.torch.float32, self.torch.float64) for tensor in tensors_of(self.model))
        ways = {"pinned": self.pins and self._pinned, "flat": self._flat, "half": wide and self._half}
        for name, prepare in ways.items():
            if prepare:
                self.snapshot.restore()
                self.release()
                started = time.perf_counter()
                move = prepare()
                # Only the first is true: after it, torch has the pinned memory in its cache.
                setup = self.session.setups.setdefault(name, round(time.perf_counter() - started, 6))
                result: dict[str, Any] = {"setup": setup, "seconds": []}
                prepared = Snapshot(self.model)
                move()  # to compare with warm transfers, it too must find its device memory allocated
                self.raw["alternatives"][name] = result
                self.sample(result["seconds"], move, 1, 0.3, prepared.restore)

    def load_model(self) -> str | None:
        """Says why it does not fit, if it does not."""
        name, free = self.session.spec.name, self.free()
        size = self.session.spec.bytes
        if size is None or free is None or size <= MODEL_SHARE * free:
            self.model = self.session.model()
            self.snapshot = Snapshot(self.model)
            sizes = [tensor.numel() * tensor.element_size() for tensor in tensors_of(self.model)]
            size = sum(sizes)
            if not size:
                raise Refusal(f"--model {name} has no tensors to move")
            parameters = sum(tensor.numel() for tensor in self.model.parameters())
            self.raw["model"] = {"name": name, "tensors": len(sizes), "bytes": size, "parameters": parameters}
        if free is not None and size > MODEL_SHARE * free:
            return f"--model {name} takes {_gb(size)}, and {self.device} has {_gb(free)} free"
        return None

    def step(self, action: Callable[[], None]) -> bool:
        try:
            return super().step(action)
        finally:
            self.session.publish()

    def measure(self, room: dict[str, float]) -> None:
        self.raw["utilization"] = self.utilization()
        if not (self.has_room(room) and self.step(self.context) and self.step(self.kernel)):
            return
        with self.channel.stage("model") as stage:
            self.raw["no_room"] = self.load_model()
        if not stage.ok or self.raw["no_room"] or not self.step(self.first_transfer):
            return
        self.step(self.warm_transfer)
        self.snapshot.restore()
        self.release()
        self.step(self.pageable_copies)
        self.pins = self.device.type in ("cuda", "xpu") and self.step(self.pinned_copies)
        if self.gpu:
            self.step(self.link)
        if self.device.type != "cpu":
            self.step(self.alternatives)
        self.snapshot.restore()
        self.release()


class Session:
    def __init__(self, torch: Any, channel: Channel, monitor: Monitor | None, spec: Model, repeat: int | None) -> None:
        self.torch, self.channel, self.monitor, self.spec, self.repeat = torch, channel, monitor, spec, repeat
        self._benches: list[Bench] = []
        self._model = None
        self.setups: dict[str, float] = {}

    def model(self) -> Any:
        """Builds the model.

        That comes after the first kernel, since a factory may start CUDA and so hide the cold phases.
        """
        if self._model is None:
            size, free = self.spec.bytes or 0, host_free()
            if free is not None and size > MODEL_SHARE * free:
                raise Refusal(f"--model {self.spec.name} takes {_gb(size)}, and the host has {_gb(free)} free")
            self._model = self.spec.build(self.torch)
        return self._model

    def publish(self) -> None:
        self.channel.facts(
            live={"devices": [bench.facts for bench in self._benches]},
            measurements=[bench.raw for bench in self._benches],
        )

    def run(self, backend: str, ordinals: list[int], room: dict[str, float]) -> None:
        for ordinal in ordinals:
            self._benches.append(Bench(self, backend, ordinal))
            self.publish()
            self._benches[-1].measure(room)
            self.publish()
        if all(bench.raw.get("no_room") for bench in self._benches):
            raise Refusal(self._benches[0].raw["no_room"])
        measured = [bench for bench in self._benches if "first_transfer" in bench.raw]
        for number, (source, target) in enumerate(permutations(measured, 2)):
            self._between(source, target, number)

    def _between(self, source: Bench, target: Bench, number: int) -> None:
        peer: dict[str, Any] = {"to": str(target.device), "bytes": PEER_BYTES, "seconds": []}
        source.raw.setdefault("peers", []).append(peer)
        self.publish()
        with self.channel.stage("peer", source.ordinal):
            # Other data for each pair, so that what an earlier copy left behind cannot pass for this one's.
            sent = self.torch.arange(number + 1, number + 1 + PEER_BYTES // 4, dtype=self.torch.int32)
            here, there = sent.to(source.device), self.torch.empty_like(sent, device=target.device)

            def copy() -> None:
                there.copy_(here)
                target.wait()

            source.timed(copy)  # the first also turns peer access on
            peer["intact"] = bool(self.torch.equal(there.cpu(), sent))
            source.sample(peer["seconds"], copy, 1, 0.03)
        self.publish()
