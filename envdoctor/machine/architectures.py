"""Which compiled code runs on which GPU."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from envdoctor.base.versions import numbers
from envdoctor.knowledge import tables

Fit = Literal["sass", "ptx", "none"]
TARGET = re.compile(r"(\d{2,3})([af]?)")
TEGRA = (32, 53, 62, 72, 87)
TURING = 75


def sm(capability: str | None) -> int | None:
    """Returns 86 for "8.6"."""
    parts = numbers(capability)
    return parts[0] * 10 + parts[1] if len(parts) == 2 else None


def _parse(targets: list[str]) -> list[tuple[int, str]]:
    return [(int(match[1]), match[2]) for match in map(TARGET.fullmatch, targets) if match]


def _same_family(target: int, gpu: int) -> bool:
    return (target // 10 == gpu // 10 and target <= gpu) or {target, gpu} == {101, 110}  # Thor was renamed


class Targets(NamedTuple):
    """The machine code and the PTX in a build, and its CUDA version."""

    sass: list[str]
    ptx: list[str]
    cuda: str | None = None

    @property
    def numbers(self) -> list[int]:
        return sorted({number for number, _ in _parse(self.sass or self.ptx)})

    def fit(self, gpu: int) -> Fit:
        """Returns which kind of code would run on a GPU of this architecture."""
        # Desktop code does not run on Tegra, except on Orin from CUDA 13.2.
        exact = gpu in TEGRA and not (gpu == 87 and numbers(self.cuda) >= (13, 2))
        for target, suffix in _parse(self.sass):
            if target == gpu or (not exact and suffix != "a" and _same_family(target, gpu)):
                return "sass"
        for target, suffix in _parse(self.ptx):
            if {"a": target == gpu, "f": _same_family(target, gpu), "": target <= gpu}[suffix]:
                return "ptx"
        return "none"

    def __str__(self) -> str:
        code = " ".join(f"sm_{target}" for target in self.sass) or "no machine code"
        return code + "".join(f", PTX for sm_{target}" for target in self.ptx)


def covers(build: tables.Build, gpus: Sequence[int]) -> bool:
    """Returns whether a build has machine code for these GPUs. PTX would bring back the minutes of compiling."""
    targets = Targets(tables.words(build.sass), [], build.cuda)
    return bool(targets.sass) and all(targets.fit(gpu) == "sass" for gpu in set(gpus))
