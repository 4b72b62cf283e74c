"""Puts together the parts that need torch, when the program has imported it."""

from __future__ import annotations

import atexit
import sys
from typing import Any

from . import hooks
from .anomaly import Anomaly
from .compiler import Compiler
from .copies import Copies
from .cuda_start import CudaStart
from .forwards import Forwards
from .gpus import Gpus
from .hoards import Hoards
from .imports import Imports
from .journal import Journal
from .kernels import Kernels
from .loaders import Loaders
from .optimizers import Optimizers
from .ranks import Ranks
from .sampler import Sampler
from .stalls import Stalls
from .steps import Steps
from .syncs import Syncs
from .taps import Taps
from .threads import Threads
from .uploads import Uploads
from .waits import Waits


class Training:
    """All the parts that watch a program's use of torch, and the wiring between them."""

    def __init__(self, torch: Any, journal: Journal, start: CudaStart) -> None:
        self._torch = torch
        self._journal = journal
        self._start = start
        self._taps = Taps()
        self._may_tap = True
        gpus = self._gpus = Gpus(torch)
        steps = self._steps = Steps(journal)
        self._forwards = Forwards(torch, steps)
        self._optimizers = Optimizers(journal, steps, self._forwards)
        self._loaders = Loaders(steps, self._forwards, gpus)
        self._syncs = Syncs(steps, gpus)
        self._waits = Waits(torch, steps, gpus, self._syncs)
        self._kernels = Kernels(torch, steps, gpus)
        self._anomaly = Anomaly(torch, steps)
        self._ranks = Ranks(torch, steps)
        self._compiler = Compiler(journal, steps)
        uploads = Uploads(torch, steps, self._loaders)
        stalls = Stalls(steps, gpus)
        self._copies = Copies(torch, steps, gpus, uploads, self._syncs)
        journal.parts += [gpus, steps, self._forwards, self._optimizers, self._loaders, self._syncs, self._waits]
        journal.parts += [self._kernels, self._anomaly, self._ranks, self._compiler, uploads, stalls]
        journal.parts += [Hoards(steps, gpus), Threads(torch, steps), Sampler(journal, steps, stalls)]

    def attach(self, imports: Imports) -> None:
        torch = self._torch
        hooks.compiling = (
            getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", None)
            or getattr(torch._utils, "is_compiling", None)
            or hooks.compiling
        )
        self._steps.on_begin += [self._write_when_a_child_ends, self._start.stop_noting_questions]
        self._steps.on_examined.append(self._switch_taps)
        self._start.on_context = lambda: self._taps.switch(self._may_tap and bool(self._steps.weight))
        self._compiler.on_start += [self._make_way_for_the_compiler, self._forwards.make_way_for_the_compiler]
        atexit.register(hooks.safely, self._taps.switch, False)  # destructors run after our modules have gone

        # One by one, so that a torch that lacks what one of them needs still gets the others.
        hooks.safely(self._start.attach, torch)
        hooks.safely(self._optimizers.attach, torch)
        hooks.safely(self._syncs.attach, torch)
        hooks.safely(self._copies.attach, self._taps)
        hooks.safely(self._kernels.attach, self._taps)
        hooks.safely(self._waits.attach)
        hooks.safely(self._anomaly.attach)
        hooks.safely(self._ranks.attach)
        # backward() itself is in the tables of TorchScript and torch.compile. It begins by calling this helper.
        hooks.wrap(torch.autograd, "_make_grads", self._on_backward)
        imports.on("torch.utils.data.dataloader", self._loaders.attach)
        imports.on("torch._dynamo", self._compiler.attach)

    def _on_backward(self, *_: Any) -> None:
        self._forwards.on_backward()
        self._ranks.arrive("backward")

    def _switch_taps(self, _: float) -> None:
        self._taps.switch(self._may_tap and bool(self._steps.weight) and self._gpus.started())

    def _make_way_for_the_compiler(self) -> None:
        """Takes the taps out for the rest of the step. They come back only if compiled code can be told from other."""
        self._taps.switch(False)
        in_compiled_code = getattr(self._torch._C._dynamo.eval_frame, "get_eval_frame_callback", None)
        if in_compiled_code:
            self._taps.in_compiled_code = in_compiled_code
        else:
            self._may_tap = False

    def _write_when_a_child_ends(self) -> None:
        """Makes a forked child write its record. multiprocessing ends a forked child without calling atexit."""
        util = sys.modules.get("multiprocessing.util")
        if util and sys.modules["multiprocessing"].current_process().name != "MainProcess":
            util.Finalize(None, hooks.safely, (self._journal.write,), exitpriority=0)
