"""What Slurm and MPI tell a task about its siblings, which shows who did not answer."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator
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
    """Returns this process's place among the tasks of a launcher, or None if it is no task.

    `step` tells a launcher's own tasks from processes that merely inherited the variables of the job that we run in.
    """
    for variables in LAUNCHERS:
        rank, size, nodes = (os.environ.get(name, "") for name in variables)
        if re.fullmatch(r"[0-9]{1,5} [0-9]{1,5}", f"{rank} {size}"):
            step = [os.environ.get(name) for name in STEP]
            return {"rank": int(rank), "size": int(size), "nodes": nodes, "step": step}
    return None


def _numbers(ranges: str) -> Iterator[str]:
    """Yields the numbers in a text such as "01-03,07", with their leading zeros."""
    for low, high in re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", ranges):
        for number in range(int(low), int(high or low) + 1):
            yield str(number).zfill(len(low))


def expand(nodes: str) -> list[str]:
    """Returns the names in a list of Slurm's, such as "gpu[01-03,07],login"."""
    names = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", nodes):
        choices = []
        for position, part in enumerate(re.split(r"[\[\]]", pattern)):
            if position % 2:  # every second part stood in brackets
                choices.append(list(itertools.islice(_numbers(part), MOST_TASKS)))
            else:
                choices.append([part])
        for parts in itertools.islice(itertools.product(*choices), MOST_TASKS):
            names.append("".join(parts))
    return names
