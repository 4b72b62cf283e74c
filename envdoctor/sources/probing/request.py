"""Checks what the user asked of the probes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from envdoctor.base.errors import InputError

LONGEST_TIMEOUT_S = 86_400
MOST_REPEATS = 1000
MOST_RANKS = 64


def check_timeout(timeout: float) -> None:
    """Raises InputError for a --timeout that cannot be used."""
    if not 0 < timeout <= LONGEST_TIMEOUT_S:
        raise InputError(f"--timeout must be above 0 and at most {LONGEST_TIMEOUT_S} seconds, not {timeout:g}")


def bench_options(model: str, device: str, repeat: int | None) -> dict[str, Any]:
    """Returns the options of bench-transfer, or raises InputError for one that cannot be used."""
    name = f"cuda:{device}" if device.isdigit() else device.lower()
    if not re.fullmatch(r"auto|all|cpu|(cuda|mps|xpu)(:[0-9]{1,3})?", name):
        raise InputError(f"--device {device}: not known. Give cuda, cuda:N, all, cpu, mps or xpu")
    if repeat is not None and not 1 <= repeat <= MOST_REPEATS:
        raise InputError(f"--repeat must be from 1 to {MOST_REPEATS}, not {repeat}")
    return {"model": model, "device": name, "repeat": repeat, "require_gpu": name != "cpu"}


def package_names(words: Iterable[str]) -> list[str]:
    """Returns the packages that the user named, as an index spells them."""
    names = []
    for word in words:
        if not re.fullmatch(r"[A-Za-z0-9][\w-]*(\.[\w-]+)*", word, re.ASCII) or word.endswith(
            (".py", ".ipynb", ".txt")
        ):
            hint = ". For source use `envdoctor scan`, and for a log `envdoctor explain`" if "." in word else ""
            raise InputError(f"{word} is not the name of a package, such as vllm{hint}")
        names.append(re.sub(r"[-_.]+", "-", word).lower())
    return list(dict.fromkeys(names))


def collective_options(backend: str | None, ranks: int | None, quick: bool) -> dict[str, Any]:
    """Returns the options of bench-collective, or raises InputError for one that cannot be used."""
    if backend not in (None, "nccl", "gloo"):
        raise InputError(f"--backend {backend}: not known. Give nccl or gloo")
    if ranks is not None and not 1 <= ranks <= MOST_RANKS:
        raise InputError(f"--ranks must be from 1 to {MOST_RANKS} on each machine, not {ranks}")
    if ranks is not None and quick:
        raise InputError("--quick starts no rank, so it takes no --ranks")
    return {"backend": backend, "ranks": ranks, "quick": quick}
