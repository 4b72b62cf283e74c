"""The checks. Each reads a trace, and is tried only on code that has the words without which it cannot hold."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from envdoctor.knowledge.switches import SWITCHES
from envdoctor.sources.scan import words
from envdoctor.sources.scan.checks import (
    fallbacks,
    forks,
    optimizers,
    output,
    timing,
    transfers,
    variables,
    waits,
)
from envdoctor.sources.scan.checks.mistake import Mistake
from envdoctor.sources.scan.model.events import Trace
from envdoctor.sources.scan.sieve import Words

__all__ = ["CHECKS", "Check", "Mistake"]


class Check(NamedTuple):
    """A function that finds mistakes.

    The code must match one pattern of each group of `words`, and pass `sift`. With `only_in`, it looks only at
    the functions of that name."""

    find: Callable[[Trace], Iterator[Mistake]]
    words: tuple[Words, ...]
    with_gpu: bool = True
    sift: Callable[[str], bool] = bool
    only_in: str = ""


CHECKS = [
    Check(forks.fork_after_cuda, (words.WORKER, words.USES_CUDA, words.FORK)),
    Check(fallbacks.unguarded_cuda, (words.CUDA_OUTRIGHT, words.FALLBACK), with_gpu=False),
    Check(optimizers.optimizer_before_move, (words.MOVE, words.PARAMETERS, words.OPTIMIZER)),
    Check(waits.wrong_device_sync, (words.WAIT, words.USES_CUDA, words.INDEX)),
    Check(variables.late_visible_devices, (("CUDA_VISIBLE_DEVICES",), words.ENVIRONMENT)),
    Check(transfers.repeated_transfer, (words.UPLOAD, (*words.GPU, *words.TRAINING), words.HOST_DATA, words.LOOP)),
    Check(
        transfers.uploaded_attribute,
        (words.ATTRIBUTE_UPLOAD, words.HOST_DATA, (r"def forward\(",)),
        sift=words.uploads_a_plain_attribute,
        only_in="forward",
    ),
    Check(timing.unsynced_timing, (words.CLOCK, words.GPU)),
    Check(output.captured_output, (("sacred",),)),
    Check(variables.launch_blocking, ((*SWITCHES, "set_detect_anomaly"),)),
]
