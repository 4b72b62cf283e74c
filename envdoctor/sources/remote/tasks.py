"""What Slurm and MPI tell a task about its siblings, which shows who did not answer."""

from __future__ import annotations

import itertools
import os
import re
from typing import Any

# The variables that hold a task's rank, the number of tasks and their nodes. MPI's come first: it may run under Slurm.
LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", ""),
    ("PMI_RANK", "PMI_SIZE", "SLURM_STEP_NODELIST"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NODELIST"),
)
STEP = ("SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE")
MOST_TASKS = 100_000


def from_environment() -> dict[str, Any] | None:
    """`step` tells the tasks of a launcher from processes that merely inherited the variables of ours."""
    for variables in LAUNCHERS:
        rank, size, nodes = (os.environ.get(name, "") for name in variables)
        if re.fullmatch(r"[0-9]{1,5} [0-9]{1,5}", f"{rank} {size}"):
            step = [os.environ.get(name) for name in STEP]
            return {"rank": int(rank), "size": int(size), "nodes": nodes, "step": step}
    return None


def _numbers(ranges: str) -> list[str]:
    spans = re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", ranges)
    numbers = (str(n).zfill(len(low)) for low, high in spans for n in range(int(low), int(high or low) + 1))
    return list(itertools.islice(numbers, MOST_TASKS))


def expand(nodes: str) -> list[str]:
    """The names in a list of Slurm's, such as "gpu[01-03,07],login"."""
    names: list[str] = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", nodes):
        parts = [_numbers(part) if at % 2 else [part] for at, part in enumerate(re.split(r"[\[\]]", pattern))]
        names += map("".join, itertools.islice(itertools.product(*parts), MOST_TASKS))
    return names
