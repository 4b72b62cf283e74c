"""Counts the GPUs that torch can start. It is a probe of its own, since no fork of it could use CUDA afterwards."""

from __future__ import annotations

from typing import Any

from ..channel import Channel
from ..live import device_count


def run(channel: Channel, options: dict[str, Any]) -> None:
    import torch

    with channel.stage("available"):
        channel.facts(result={"gpus": device_count(torch, "cuda")})
