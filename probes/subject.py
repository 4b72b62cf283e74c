"""Imports one package that the user asked about, and tries it on the GPU where its entry says how."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
import tempfile
import traceback
from typing import Any, Iterator

from . import distributions, libcuda, packages
from .channel import Channel
from .trial import Monitor

MOST_LINES = 150
# As a guest, it takes only the memory that it needs, and reports to nobody.
MANNERS = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true", "DO_NOT_TRACK": "1"}
# What is compiled must not come from an earlier run, nor stay behind.
CACHES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUPY_CACHE_DIR")


def _module(asked: str, known: dict[str, Any]) -> str | None:
    """Returns the name to import, or None if the package is not installed."""
    plain = known.get(asked, {}).get("module") or asked.replace("-", "_")
    meant = packages.meant_by(asked, distributions.installed(), known)
    if not meant:
        return plain if importlib.util.find_spec(plain) else None
    modules = meant[0].modules()
    same = [module for module in modules if module.lower() == plain]
    return (same or modules or [plain])[0]


def _has_room(options: dict[str, Any]) -> bool:
    """Whether there is a GPU, and it is not nearly full."""
    try:
        libcuda.load().cuInit(0)  # which numbers the GPUs
        monitor = Monitor(options["pynvml"])
    except OSError:
        return False
    gpu = monitor.gpu(0)
    memory = monitor.nvml.memory(gpu) if gpu else {}
    if not memory:
        return gpu is not None
    return bool(memory["free_mib"] >= min(options["room"]["mib"], options["room"]["share"] * memory["memory_mib"]))


@contextlib.contextmanager
def _stage(channel: Channel, name: str, asked: str, module: str) -> Iterator[Any]:
    with channel.stage(name) as stage:
        try:
            yield stage
        except (Exception, SystemExit):
            lines = traceback.format_exc().splitlines()
            channel.facts(attempts={asked: {"module": module, "traceback": "\n".join(lines[-MOST_LINES:])}})
            raise
        finally:
            sys.stdout.flush()


def run(channel: Channel, options: dict[str, Any]) -> None:
    asked = options["subject"]
    module = _module(asked, options["known"])
    if module is None:
        return
    channel.facts(attempts={asked: {"module": module}})
    for name, value in MANNERS.items():
        os.environ.setdefault(name, value)
    with tempfile.TemporaryDirectory(prefix="envdoctor-") as cache:
        os.environ.update(dict.fromkeys(CACHES, cache), TORCHINDUCTOR_COMPILE_THREADS="1")
        with _stage(channel, "package-import", asked, module) as stage:
            importlib.import_module(module)
        trial = options["trials"].get(module)
        if stage.ok and trial and _has_room(options):
            with _stage(channel, "package-trial", asked, module):
                names: dict[str, Any] = {"on_gpu": True}
                exec(compile(trial, "<trial>", "exec"), names)
                channel.facts(attempts={asked: {"module": module, "on_gpu": bool(names["on_gpu"])}})
