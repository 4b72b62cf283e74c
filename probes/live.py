"""The live probe: imports torch and tries each GPU, or measures it, one announced stage at a time."""

from __future__ import annotations

import gc
import os
import sys
import warnings
from importlib.util import find_spec
from typing import Any

from . import jit_cache, torch_files
from .channel import LONGEST_MESSAGE, Channel, Refusal
from .linkage import CUDA_LIBRARY
from .system import mapped_libraries
from .trial import Monitor, Trial

BACKENDS = ("cuda", "xpu", "mps")


def device_count(torch: Any, backend: str) -> int:
    """Starts the backend. ROCm goes by the name of CUDA."""
    if backend == "cuda" and torch.cuda.is_available():
        torch.cuda.init()
        return int(torch.cuda.device_count())
    if backend == "xpu" and hasattr(torch, "xpu") and torch.xpu.is_available():
        return int(torch.xpu.device_count())
    if backend == "mps" and hasattr(torch.backends, "mps"):
        return int(torch.backends.mps.is_available())
    return int(backend == "cpu")


def why_no_mps(torch: Any) -> str | None:
    """Returns why there is no Apple GPU. torch says that only when it is asked for a tensor."""
    try:
        torch.zeros(1, device="mps")
    except Exception as error:
        return str(error).strip().partition("\n")[0][:LONGEST_MESSAGE]
    return None


def chosen(device: str, backend: str, count: int) -> list[int]:
    """The ordinals that --device names. A CUDA that does not start is left to the diagnosis."""
    number = int(device.partition(":")[2] or 0)
    if not count and backend in ("mps", "xpu"):
        raise Refusal(f"--device {device}: this PyTorch finds no such device")
    if 0 < count <= number:
        raise Refusal(f"--device {device}: there is no such device; the last is {backend}:{count - 1}")
    return list(range(count)) if device == "all" or not count else [number]


def report_warnings(channel: Channel) -> None:
    """The reason why CUDA is unavailable comes only as a warning."""
    seen: list[str] = []

    def keep(message: Any, *_: Any, **__: Any) -> None:
        text = str(message).strip()[:LONGEST_MESSAGE]
        if text not in seen and len(seen) < 8:
            seen.append(text)
            channel.facts(live={"warnings": seen})

    warnings.simplefilter("always", UserWarning)
    warnings.showwarning = keep


def import_torch(channel: Channel) -> Any:
    """Imports torch, unless what would be imported is not torch. None if it fails."""
    sys.dont_write_bytecode = True
    package = torch_files.importable()
    if package is None or not torch_files.is_built(package):
        return None
    report_warnings(channel)
    with channel.stage("import") as stage:
        import torch
    return torch if stage.ok else None


def start(channel: Channel) -> Any:
    """Imports torch, and asks what needs no GPU. Even so, no fork of this process can use CUDA afterwards."""
    torch = import_torch(channel)
    if torch is None:
        return None
    flags = getattr(torch._C, "_cuda_getArchFlags", lambda: None)()
    channel.facts(live={"arch_list": flags.split() if flags else None})
    if find_spec("numpy"):
        with channel.stage("numpy"):
            torch.zeros(1).numpy()
    return torch


def find_devices(torch: Any, channel: Channel, asked: str) -> tuple[str, int]:
    """Returns the first of the backends asked for that has a device, and how many it has."""
    backend, count = asked, 0
    with channel.stage("available"):
        for candidate in BACKENDS if asked in ("all", "auto") else [asked]:
            count = device_count(torch, candidate)
            if count:
                backend = candidate
                break
    if backend != "cpu":
        channel.facts(live={"available": count > 0, "backend": backend if count else None})
    if sys.platform == "darwin" and not count:
        channel.facts(live={"mps_error": why_no_mps(torch)})
    return backend, count


def run(channel: Channel, options: dict[str, Any]) -> None:
    bench = options.get("bench")
    if bench:
        from .bench import Session
        from .models import Model

        model = Model(bench["model"])
        gc.enable()  # the import is a phase to measure, as the user's program pays for it
    torch = start(channel)
    if torch is None:
        return
    gc.disable()

    backend, count = find_devices(torch, channel, bench["device"].partition(":")[0] if bench else "all")
    if torch.version.cuda and not bench:
        with channel.stage("cudnn"):
            channel.facts(live={"cudnn": torch.backends.cudnn.version()})
    monitor = None
    if torch.version.cuda and backend == "cuda" and count:
        with channel.stage("monitor"):
            channel.facts(jit_cache={"bytes_before": jit_cache.size()})
            monitor = Monitor(options["pynvml"])

    ordinals = chosen(bench["device"] if bench else "all", backend, count)
    if bench and ordinals:
        Session(torch, channel, monitor, model, bench["repeat"]).run(backend, ordinals, options["room"])
    else:
        results = []
        for ordinal in ordinals:
            trial = Trial(torch, channel, backend, ordinal, monitor)
            trial.run(options["room"])
            results.append(trial.facts)
            channel.facts(live={"devices": results})

    if monitor:
        channel.facts(jit_cache={"bytes_after": jit_cache.size()})
    loaded = [path for path in mapped_libraries() if CUDA_LIBRARY.match(os.path.basename(path))]
    channel.facts(live={"libraries": loaded if sys.platform == "linux" else None})
