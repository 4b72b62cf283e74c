"""Machines that are not the developer's. test_command.py has a closed pipe, ASCII consoles and a stray json.py."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import lab

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's programs and namespaces"),
]
COMMAND = Path(sys.executable).with_name("envdoctor")


def sound(report):
    """Whether every probe, and each of its stages, went through."""
    facts = report["facts"]
    return {part["outcome"] for part in [*facts["probes"].values(), *facts["stages"]]} == {"ok"}


@pytest.fixture(scope="module")
def stranger():
    """The prefix that runs a command without privileges, as a user who is not in /etc/passwd."""
    prefix = ["unshare", "--map-user=54321", "--map-group=54321"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    return prefix


def test_not_root_with_a_read_only_home(cuda_python, stranger, tmp_path):
    tmp_path.chmod(0o555)
    inside = [*lab.simulated("a100 ecc_uncorrected=1"), *stranger, "env", f"HOME={tmp_path}", f"TMPDIR={tmp_path}"]
    report = lab.check(cuda_python, inside=inside, cwd=tmp_path)
    assert sound(report) and report["facts"]["live"]["devices"][0]["round_trip"]
    assert (report["facts"]["machine"]["root"], report["facts"]["jit_cache"]["writable"]) == (False, False)
    assert report["findings"][0]["fixes"][0]["commands"][0].startswith("sudo ")
    refused = lab.run("--output", "report.json", inside=inside, cwd=tmp_path)
    assert (refused.returncode, refused.stderr) == (2, "envdoctor: cannot write report.json: Permission denied\n")


def test_nothing_is_written(cuda_python, tmp_path):
    inside = [*lab.simulated("a100"), "env", f"HOME={tmp_path}", f"TMPDIR={tmp_path}"]
    assert sound(lab.check(cuda_python, inside=inside, cwd=tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_no_variables_and_no_name(cuda_python, stranger):
    report = lab.check(cuda_python, inside=[*stranger, "env", "-i"])
    assert sound(report) and lab.alarms(report) == []
    assert "writable" not in report["facts"]["jit_cache"]


@pytest.mark.parametrize("path", [["-u", "PATH"], ["PATH="], ["PATH=/no/such"]])
def test_no_path(cuda_python, empty, path):
    inside = [*lab.simulated("a100"), "env", *path]
    report = json.loads(lab.run("--quick", "--json", inside=inside).stdout)
    assert sound(report) and report["facts"]["torch"]["installed"] and report["facts"]["gpus"]
    report = lab.check(empty.python, inside=inside)
    assert sound(report) and lab.alarms(report) == ["torch-missing"]


@pytest.mark.parametrize("locale", [{"LC_ALL": "C.UTF-8"}, {"LC_ALL": "C"}, {"LC_ALL": "C", "PYTHONUTF8": "0"}])
def test_spaces_and_chinese_in_a_path(cuda_python, tmp_path, locale):
    install = lab.Install(tmp_path / "我的 项目 [1]" / "env").with_torch()
    try:
        report = lab.check(install.python, "--quick", inside=lab.simulated("gtx1080"), cwd=install.folder, **locale)
    finally:
        shutil.rmtree(install.site)
    assert sound(report) and lab.alarms(report) == ["gpu-too-old"]
    assert report["facts"]["torch"]["link_problems"] == []
    assert report["findings"][0]["fixes"][0]["commands"][-1].startswith(f"'{install.python}' -m ")


def test_a_sitecustomize_that_prints_in_envdoctor_too(cuda_python, tmp_path):
    code = "import atexit; print('Welcome', end=''); atexit.register(print, 'Goodbye')"
    (tmp_path / "sitecustomize.py").write_text(code)
    arguments = ["--python", cuda_python, "--output", tmp_path / "report.json"]
    assert lab.run(*arguments, inside=lab.simulated("a100"), PYTHONPATH=tmp_path).stdout == "WelcomeGoodbye\n"
    report = json.loads((tmp_path / "report.json").read_text())
    assert sound(report) and report["facts"]["live"]["devices"][0]["round_trip"]


def test_namesakes_of_our_modules_in_the_working_directory(cuda_python, tmp_path):
    for name in ("json", "ctypes", "socket", "struct", "platform", "pynvml", "probes", "click", "numpy"):
        (tmp_path / f"{name}.py").write_text("open('ran', 'w'); raise SystemExit(9)")
    command = [*lab.simulated("a100"), COMMAND, "--json"]
    report = json.loads(subprocess.run(command, cwd=tmp_path, env=lab.environment(), capture_output=True).stdout)
    assert sound(report) and report["facts"]["gpus"] and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("scenario", "most_lines"), [("a100", 19), ("gtx1080", 25), ("a100 throttle=0x40", 20)])
def test_sixteen_gpus_make_a_short_report_of_80_columns(cuda_python, scenario, most_lines):
    inside = lab.simulated(f"{scenario} gpu_count=16 context_s=0")
    lines = lab.run("--python", cuda_python, "--ignore", "shm-small", inside=inside, COLUMNS=80).stdout.splitlines()
    assert lines[2].startswith("  GPU      16 x ") and len(lines) <= most_lines
    assert [line for line in lines if len(line) > 80 and not line.startswith((cuda_python, "nvidia-smi"))] == []


@pytest.mark.parametrize("arguments", ["rules", "rules --json", "--help", "--quick --format html"])
def test_a_closed_pipe_in_any_command(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*lab.ENVDOCTOR, *arguments.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b"" and done.returncode in (0, 1)


def test_a_working_directory_that_was_deleted(empty, tmp_path):
    (tmp_path / "gone").mkdir()
    report = lab.check(empty.python, inside=["sh", "-c", 'cd "$0" && rmdir "$0" && exec "$@"', tmp_path / "gone"])
    assert sound(report) and "torch-missing" in lab.alarms(report)
