"""Notes where the program turns on autograd's anomaly detection, which slows every operation."""

from __future__ import annotations

from typing import Any

from . import hooks, places
from .journal import Part
from .steps import Steps


class Anomaly(Part):
    """Anomaly detection: where and how many times it was turned on, and whether it stayed on between steps."""

    def __init__(self, torch: Any, steps: Steps) -> None:
        self._torch = torch
        self.forget()
        steps.on_window.append(self._on_window)

    def forget(self) -> None:
        self._anomaly: dict[str, Any] | None = None

    def state(self) -> dict[str, Any]:
        return {"anomaly": self._anomaly}

    def attach(self) -> None:
        hooks.wrap(self._torch.autograd.set_detect_anomaly, "__init__", after=self._switched)
        hooks.wrap(self._torch.autograd.detect_anomaly, "__enter__", after=self._switched)

    def _switched(self, *_: Any) -> None:
        frame = places.caller()
        # The compiler turns it on for its own purposes.
        if self._torch.is_anomaly_enabled() and frame and places.kind(frame) != places.TORCH:
            times = self._anomaly["times"] + 1 if self._anomaly else 1
            self._anomaly = {"place": places.here(), "times": times, "on": False}

    def _on_window(self, _: Any) -> None:
        if self._anomaly:
            self._anomaly["on"] = self._torch.is_anomaly_enabled()
