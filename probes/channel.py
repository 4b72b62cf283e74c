"""How a probe reports: one marked line of JSON for each event, on a descriptor that nothing else prints to."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import importlib
import json
import os
import signal
import sys
import time
from typing import Any, Iterator

MARK = "@envdoctor "
LONGEST_MESSAGE = 1500


class Refusal(BaseException):
    """The user asked for something that cannot be done. It ends the probe, through any stage."""


class Stage:
    """The outcome of a `with channel.stage(...)` block."""

    ok = False


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._file = os.fdopen(descriptor, "w", encoding="ascii")

    def send(self, event: str, **fields: Any) -> None:
        self._file.write("\n" + MARK + json.dumps(dict(fields, event=event)) + "\n")
        self._file.flush()

    def facts(self, **tree: Any) -> None:
        """Reports part of the tree of facts. Tables merge with what was sent before; other values replace it."""
        self.send("facts", facts=tree)

    @contextlib.contextmanager
    def stage(self, name: str, device: int | None = None) -> Iterator[Stage]:
        """Announces a step, so that a hang or a signal has a place. An exception ends the step, not the probe."""
        stage, error = Stage(), None
        self.send("start", name=name, device=device)
        started = time.perf_counter()
        try:
            yield stage
            stage.ok = True
        except (Exception, SystemExit) as exception:
            error = describe(exception)
        self.send("end", seconds=round(time.perf_counter() - started, 4), error=error)


def describe(exception: BaseException) -> str:
    """The exception with what led to it: torch often reports a loader error under a vaguer one."""
    text = f"{type(exception).__name__}: {exception}".strip()[:LONGEST_MESSAGE]
    cause = exception.__cause__ or exception.__context__
    if cause is not None and str(cause) not in text:
        text += f"\nafter {type(cause).__name__}: {cause}"[:LONGEST_MESSAGE]
    return text


def _never_outlive_parent(seconds: float) -> None:
    # Both work while a hung driver call holds the GIL, which a watching thread would not.
    faulthandler.dump_traceback_later(seconds + 10, exit=True)
    if sys.platform == "linux":
        with contextlib.suppress(ImportError, OSError, AttributeError):
            import ctypes
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash must not leave gigabytes in the user's folder
            ctypes.CDLL(None).prctl(1, int(signal.SIGKILL))  # PR_SET_PDEATHSIG


def serve(probe: str, options: dict[str, Any]) -> None:
    """Runs the `run` function of the named module, and ends the process."""
    gc.disable()  # the process is short-lived, and collecting takes a good part of the time of `import torch`
    channel = Channel(os.dup(1))
    os.dup2(2, 1)
    _never_outlive_parent(options["timeout"])
    try:
        module, _, subject = probe.partition(":")  # as in subject:vllm
        importlib.import_module("." + module, __package__).run(channel, dict(options, subject=subject))
    except Refusal as refusal:
        channel.send("refused", reason=str(refusal))
    channel.send("done")
    os._exit(0)  # gives the GPU back at once; an orderly shutdown of torch takes long and can hang
