"""Completion, in the real shells."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import lab

pytestmark = pytest.mark.slow

BASH = """eval "$(envdoctor completion bash)"
compopt() { echo "$2"; }
COMP_WORDS=(%s); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_envdoctor_completion envdoctor; printf '%%s\\n' "${COMPREPLY[@]}"
"""
FISH = "envdoctor completion fish | source; complete -C '%s'"


def completed(shell, typed, folder):
    if not shutil.which(shell):
        lab.unavailable(f"needs {shell}")
    variables = lab.environment(PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", HOME=folder)
    script = (BASH if shell == "bash" else FISH) % f"envdoctor {typed}"
    done = subprocess.run([shell, "-c", script], capture_output=True, text=True, env=variables, cwd=folder)
    return [line.partition("\t")[0] for line in done.stdout.splitlines() if line]


@pytest.mark.parametrize("shell", ["bash", "fish"])
@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("bench-t", ["bench-transfer"]),
        ("check --req", ["--require-gpu"]),
        ("fix --installer po", ["poetry"]),
        ("rules gpu-too", ["gpu-too-new", "gpu-too-old"]),
        ("scan --ignore unsy", ["unsynced-timing"]),
    ],
)
def test_commands_options_and_ids(shell, typed, expected, tmp_path):
    assert completed(shell, typed, tmp_path) == expected


@pytest.mark.parametrize("typed", ["explain tic", "diff . tic", "scan tic", "check --python tic"])
def test_paths(typed, tmp_path):
    (tmp_path / "ticket.md").touch()
    assert completed("fish", typed, tmp_path) == ["ticket.md"]
    assert completed("bash", typed, tmp_path) == ["default"]  # which is bash's own completion of paths
