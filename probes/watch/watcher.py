"""Starts in every Python process of the command. Until the program imports torch, it does next to nothing."""

from __future__ import annotations

import atexit
import os
import sys
from typing import Any

from . import hooks
from .cuda_start import CudaStart
from .ending import Ending
from .imports import Imports
from .journal import Journal, Part
from .steps import in_a_loader_worker
from .trackers import Sacred

# The variables that decide which torch is imported and which GPUs it finds, by how their names begin.
# The loader and Python read theirs when the process starts, and the others are read when they are first needed.
READ_AT_START = ("PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONNOUSERSITE", "LD_", "DYLD_", "CONDA_PREFIX", "VIRTUAL_ENV")
READ_LATER = ("CUDA_", "NVIDIA_VISIBLE", "HIP_", "ROCR_", "HSA_", "PYTORCH_", "TORCH_", "LOCAL_RANK")


def _variables(beginnings: tuple[str, ...]) -> dict[str, str]:
    return {name: os.environ.get(name, "") for name in list(os.environ) if name.startswith(beginnings)}


class Watcher(Part):
    """The watcher of one process. Its own part of the record says which Python and which torch that is."""

    def __init__(self, folder: str) -> None:
        self._journal = Journal(folder)
        self._ending = Ending(self._journal)
        self._start = CudaStart(self._journal)
        sacred = Sacred()
        self._journal.parts += [self, self._ending, self._start, sacred]
        self._version: str | None = None
        self._importing_torch = False
        self._first_variables = _variables(READ_AT_START)

        self._imports = Imports(self._on_import)
        sys.meta_path.insert(0, self._imports)
        self._imports.on("torch", self._with_torch)
        self._imports.on("sacred", sacred.attach)
        atexit.register(hooks.safely, self._finish)  # the first to register is the last to run
        if sys.platform != "win32":
            os.register_at_fork(
                before=lambda: hooks.safely(self._start.forking),
                after_in_child=lambda: hooks.safely(self._journal.forget),
            )
        with open(os.path.join(folder, "started"), "w", encoding="ascii"):
            pass

    def forget(self) -> None:
        """A forked child has the same Python and the same torch."""

    def state(self) -> dict[str, Any]:
        return {
            "python": {"executable": sys.executable, "version": ".".join(map(str, sys.version_info[:3]))},
            "torch": self._version,
            "importing_torch": self._importing_torch,
            "variables": {**self._first_variables, **_variables(READ_LATER)},
        }

    def _on_import(self, name: str, under_way: bool) -> None:
        """Leaves a record for the case that a damaged torch kills the process as it loads."""
        if name == "torch":
            self._importing_torch = under_way
            self._journal.write()

    def _with_torch(self, torch: Any) -> None:
        if not hasattr(torch, "Tensor"):  # a stray torch.py
            return
        from .training import Training

        self._version = str(torch.__version__)
        hooks.safely(self._ending.attach)
        hooks.safely(lambda: Training(torch, self._journal, self._start).attach(self._imports))
        self._journal.write()

    def _finish(self) -> None:
        hooks.safely(self._ending.finish)
        if in_a_loader_worker():
            self._journal.discard()  # spawned workers come and go with every epoch
        elif self._version or self._ending.failure:
            self._journal.write(last=True)


def start(folder: str) -> None:
    """Is called by sitecustomize. `folder` takes the records."""
    Watcher(folder)
