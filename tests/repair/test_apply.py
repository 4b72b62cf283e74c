"""`fix --apply` and `--undo` with the real pip and uv, on a real torch whose NCCL another wheel has overwritten."""

import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import jsonschema
import pytest

from tests import lab
from tests.wheels import wheel

pytestmark = pytest.mark.installers

NCCL = "nvidia/nccl/lib/libnccl.so.2"


@pytest.fixture(scope="module")
def wheels(cuda_python, tmp_path_factory):
    """Only these are to be had: the real NCCL, and the one that overwrites it."""
    folder = tmp_path_factory.mktemp("wheels")
    version = next(lab.SITE.glob("nvidia_nccl_cu13-*.dist-info")).stem.partition("-")[2]
    wheel(folder, "nvidia-nccl-cu13", version, {NCCL: (lab.SITE / NCCL).read_bytes()})
    old = lab.compile_library(tmp_path_factory.mktemp("old") / "libnccl.so.2", "int ncclGetVersion() { return 0; }")
    wheel(folder, "nvidia-nccl-cu12", "2.21.5", {NCCL: old.read_bytes()})
    yield folder
    shutil.rmtree(folder)


class Broken:
    def __init__(self, install, wheels):
        self.install, self.wheels = install, wheels
        (install.site / NCCL).unlink()
        intruder = next(wheels.glob("*cu12*"))
        subprocess.run([install.python, "-m", "pip", "install", "-q", "--no-index", intruder], check=True)
        self.as_it_was = self.state()
        assert self.as_it_was[0] == ["nvidia_nccl_cu12", "nvidia_nccl_cu13"]

    def state(self):
        names = sorted(path.name.partition("-")[0] for path in self.install.site.glob("nvidia_nccl*.dist-info"))
        library = self.install.site / NCCL
        return names, library.stat().st_size if library.exists() else None

    def variables(self, source=None):
        source, settings = source or self.wheels, self.install.folder / "uv.toml"
        settings.write_text(f'no-index = true\nfind-links = ["{source}"]\ncache-dir = "{self.install.folder}/cache"\n')
        path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
        pip = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": source}
        return {"PATH": path, "UV_CONFIG_FILE": settings, **pip}

    def fix(self, *flags, source=None):
        arguments = ["fix", "--python", self.install.python, "--ignore", "shm-small", *flags]
        return lab.run(*arguments, inside=["sh", "-c", '"$@" </dev/null', "sh"], **self.variables(source))

    def while_installing(self, code):
        self.install.on_start(f"if 'install' in sys.argv and '--no-index' in sys.argv:\n    {code}\n")

    def go_back(self, printed, *flags):
        (self.install.site / "meddler.pth").unlink(missing_ok=True)
        assert f"envdoctor fix --undo --python {self.install.python}\n" in printed
        done = self.fix("--undo", "--yes", *flags)
        assert done.returncode == 0, done.stdout + done.stderr
        assert self.state() == self.as_it_was


@pytest.fixture
def broken(install, wheels):
    return Broken(install, wheels)


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_repair_works_and_can_be_undone_once(broken, installer):
    done = broken.fix("--apply", "--yes", "--installer", installer)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert "Repaired cuda-lib-shadowed." in done.stdout
    assert done.stdout.index("Downloading") < done.stdout.index("Removing")
    assert broken.install.runs("import torch").returncode == 0
    assert [path.suffix for path in (broken.install.folder / ".envdoctor").glob("before*")] == [".json"]
    broken.go_back(done.stdout, "--installer", installer)
    again = broken.fix("--undo", "--yes")
    assert (again.returncode, "there is no repair to undo" in again.stderr) == (2, True)


def test_nothing_changes_without_consent_or_when_a_download_fails(broken, tmp_path):
    planned = broken.fix("--json")
    schema = json.loads((lab.ROOT / "envdoctor/report.schema.json").read_text())
    jsonschema.validate(json.loads(planned.stdout), schema)
    assert planned.returncode == 1
    assert [step["automatic"] for step in json.loads(planned.stdout)["plan"]["steps"]] == [True]

    unasked = broken.fix("--apply")
    assert (unasked.returncode, "Add --yes" in unasked.stderr) == (2, True)

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    command = [*lab.ENVDOCTOR, "fix", "--apply", "--python", broken.install.python]
    declined = subprocess.run(command, stdin=terminal, capture_output=True, text=True, env=lab.environment())
    os.close(keyboard), os.close(terminal)
    assert (declined.returncode, "Nothing was changed" in declined.stdout) == (1, True)

    (tmp_path / "nothing").mkdir()
    for installer in ("pip", "uv"):
        failed = broken.fix("--apply", "--yes", "--installer", installer, source=tmp_path / "nothing")
        assert failed.returncode == 1
        assert "Downloading nvidia-nccl-cu13 failed" in failed.stdout
        assert "The same packages are installed as before." in failed.stdout
    assert broken.state() == broken.as_it_was
    assert list((broken.install.folder / ".envdoctor").glob("before*")) == []


@pytest.mark.parametrize(
    ("mishap", "status", "said"),
    [
        ("print('No space left on device', flush=True); os._exit(1)", 1, "No space left on device"),
        ("os.kill(os.getppid(), 2); time.sleep(60)", 130, "Interrupted."),
        ("os.kill(os.getppid(), 15); time.sleep(60)", 143, "Interrupted."),
        ("os.kill(os.getppid(), 9); os._exit(1)", 137, "To go back:"),
    ],
    ids=["failed", "ctrl-c", "terminated", "killed"],
)
def test_there_is_a_way_back_from_a_repair_that_stops_half_way(broken, mishap, status, said):
    broken.while_installing(mishap)
    done = broken.fix("--apply", "--yes")
    assert (done.returncode, said in done.stdout) == (status, True), done.stdout + done.stderr
    assert broken.state() == (["nvidia_nccl_cu13"], None)
    broken.go_back(done.stdout)


def test_a_killed_repair_is_finished_and_its_leftovers_are_cleared(broken):
    site = broken.install.site
    (site / "~ld").mkdir()
    leftovers = [site / "~orch", site / "half-1.0.dist-info"]
    broken.while_installing(
        f"[os.mkdir(path) for path in {list(map(str, leftovers))}]; os.kill(os.getppid(), 9); os._exit(1)"
    )
    assert broken.fix("--apply", "--yes").returncode == 137
    (site / "meddler.pth").unlink()
    assert "The last repair was interrupted" in broken.fix().stdout

    done = broken.fix("--apply", "--yes")
    assert (done.returncode, "Repaired cuda-lib-shadowed." in done.stdout) == (0, True), done.stdout
    assert [path.exists() for path in (*leftovers, site / "~ld")] == [False, False, True]
    assert [path.suffix for path in (broken.install.folder / ".envdoctor").glob("before*")] == [".json"]
    broken.go_back(done.stdout)


def test_two_repairs_do_not_run_at_once(empty):
    (empty.folder / ".envdoctor").mkdir()
    with filelock.FileLock(empty.folder / ".envdoctor/lock"):
        done = lab.run("fix", "--python", empty.python, "--undo")
    assert (done.returncode, "another repair" in done.stderr) == (2, True)


def test_a_repair_that_leaves_an_error_does_not_call_itself_one(broken):
    done = broken.fix("--apply", "--yes", "--require-gpu")
    assert (done.returncode, "Repaired" in done.stdout, "not enough: the check finds no-gpu" in done.stdout) == (
        1,
        False,
        True,
    )


def test_it_fails_if_the_commands_succeed_and_the_fault_stays(broken):
    broken.while_installing("os._exit(0)")
    done = broken.fix("--apply", "--yes")
    assert (done.returncode, "the check still finds" in done.stdout) == (1, True), done.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--yes"], "--yes needs --apply or --undo"),
        (["--undo", "--apply"], "contradict"),
        (["--torch", "2.9; reboot"], "give a release"),
        (["--torch", "9.9"], "knows no such release"),
        (["--torch", "1.4.0"], "that release is for Python 2.7 to 3.8"),
    ],
)
def test_bad_usage_gets_one_line(empty, flags, message):
    done = lab.run("fix", "--python", empty.python, *flags)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
