"""Runs package commands, as argument lists and never through a shell."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from envdoctor.base.errors import InputError
from envdoctor.model.facts import Python
from envdoctor.repair.staging import Action

# conda and mamba are often shell functions, with the program itself off PATH.
PROGRAMS = {"conda": "CONDA_EXE", "mamba": "MAMBA_EXE", "micromamba": "MAMBA_EXE"}
# Each would send the packages somewhere other than the examined environment.
DIVERSIONS = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON", "CONDA_PREFIX", "VIRTUAL_ENV")
LINES_OF_AN_ERROR = 12


class Failure(NamedTuple):
    """A command that failed. `output` is the end of what it printed, unless that was shown as it came."""

    action: Action
    reason: str
    output: list[str]


def located(actions: Sequence[Action]) -> list[Action]:
    """Finds every program before the first one runs."""
    result = []
    for action in actions:
        name, *arguments = action.argv
        program = shutil.which(name) or shutil.which(os.environ.get(PROGRAMS.get(name, ""), "") or name)
        if program is None:
            raise InputError(f"{name} is not on PATH. Install it, or choose another with --installer")
        result.append(action._replace(argv=[program, *arguments]))
    return result


def _environment(python: Python) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name not in DIVERSIONS}
    if python.kind == "venv" and python.prefix:
        variables |= {"VIRTUAL_ENV": python.prefix, "UV_PROJECT_ENVIRONMENT": python.prefix}
    # With -m, a pip.py in the working directory would be run in pip's place.
    return variables | {"PYTHONSAFEPATH": "1"}


def _run(action: Action, python: Python) -> Failure | None:
    watched = sys.stderr.isatty()
    try:
        process = subprocess.Popen(
            action.argv,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr if watched else subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=_environment(python),
        )
    except OSError as error:
        return Failure(action, f"it could not start: {error.strerror}", [])
    try:
        printed = process.communicate()[0] or b""
    except BaseException:
        process.terminate()
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()
        raise
    lines = [line for line in printed.decode("utf-8", "replace").splitlines() if line.strip()]
    status = process.returncode
    return Failure(action, f"it ended with status {status}", lines[-LINES_OF_AN_ERROR:]) if status else None


def run(actions: Sequence[Action], python: Python, starting: Callable[[int, Action], None]) -> Failure | None:
    """Stops at the first that fails."""
    for number, action in enumerate(actions, 1):
        starting(number, action)
        if failure := _run(action, python):
            return failure
    return None
