"""envdoctor scan as it is typed, and as a pre-commit hook."""

import json
import re
import shlex
import subprocess
import sys
from typing import NamedTuple

import jsonschema
import pytest

from tests import lab

pytestmark = pytest.mark.slow

ERROR = 'import torch\ndevice = "cuda" if torch.cuda.is_available() else "cpu"\ntorch.cuda.synchronize()\n'
WARNING = 'import os\nos.environ["CUDA_LAUNCH_BLOCKING"] = "1"\n'


@pytest.fixture
def scan(tmp_path):
    def run(text, *flags, **variables):
        (tmp_path / "train.py").write_text(text, encoding="utf-8")
        return lab.run("scan", *flags, cwd=tmp_path, **variables)

    return run


def test_it_gives_the_place_the_line_the_reason_and_the_change(scan):
    done = scan(ERROR)
    assert (done.returncode, done.stderr) == (1, "")
    assert "  train.py:3:1\n    torch.cuda.synchronize()\n  The device falls back to the CPU at line 2" in done.stdout
    assert "\nif torch.cuda.is_available():\n    torch.cuda.synchronize()\n" in done.stdout


class Ending(NamedTuple):
    text: str
    flags: list[str]
    status: int
    said: str


ENDINGS = [
    Ending(text="x = 1\n", flags=[], status=0, said="1 file, 1 line"),
    Ending(text="import lightning, torch\n", flags=[], status=0, said="Not followed  calls into lightning\n"),
    Ending(text=WARNING, flags=[], status=0, said="1 warning"),
    Ending(text=WARNING, flags=["--strict"], status=1, said="1 warning"),
    Ending(text=ERROR, flags=["--ignore", "unguarded-cuda"], status=0, said="No GPU mistake"),
    Ending(text=ERROR.rstrip() + "  # envdoctor: ignore\n", flags=[], status=0, said="1 finding, by comments"),
    Ending(text="def broken(:\n", flags=[], status=0, said="train.py: line 1: "),
]


@pytest.mark.parametrize(Ending._fields, ENDINGS)
def test_exit_status(scan, text, flags, status, said):
    done = scan(text, *flags)
    assert (done.returncode, done.stderr) == (status, "")
    assert said in done.stdout


def test_nothing_to_read_is_wrong_usage(tmp_path):
    for path, message in (
        (".", "there is no Python file or notebook in ."),
        ("gone", "cannot read gone: No such file"),
    ):
        done = lab.run("scan", path, cwd=tmp_path)
        assert (done.returncode, done.stdout) == (2, "")
        assert done.stderr.startswith(f"envdoctor: {message}")


def test_many_findings_of_one_rule_stay_readable(scan):
    text = ERROR + "torch.cuda.synchronize()\n" * 399
    brief = scan(text).stdout
    assert brief.count("\n") < 50
    assert "(400 places)" in brief
    assert "and 387 more" in brief
    assert scan(text, "--verbose").stdout.count("train.py:") == 400


def test_json_follows_the_schema_is_redacted_and_can_be_explained_again(scan, tmp_path):
    text = WARNING.rstrip() + "; data = '/home/alice/data'; token = 'hf_" + "a1B2" * 9 + "'\n"
    done = scan(text, "--json", "-o", "ticket.json", USER="alice", LOGNAME="alice")
    ticket = (tmp_path / "ticket.json").read_text()
    report = json.loads(ticket)
    jsonschema.validate(report, json.loads((lab.ROOT / "envdoctor/report.schema.json").read_text()))
    assert (done.stdout, report["findings"][0]["location"]["line"]) == ("", 2)
    assert "alice" not in ticket
    assert "a1B2" not in ticket
    assert "alice" in scan(text, "--json", "--no-redact").stdout
    assert (
        json.loads(lab.run("explain", "ticket.json", "--json", cwd=tmp_path).stdout)["findings"] == report["findings"]
    )


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_code_stays_text(scan, form):
    shown = scan(WARNING.rstrip() + "  # \x1b[2J <script>``` [red]\n", "--format", form).stdout
    assert "\x1b" not in shown
    assert {"text": "\\x1b[2J <script>``` [red]", "markdown": "````python", "html": "&lt;script&gt;"}[form] in shown


def test_it_runs_nothing_and_needs_no_torch(tmp_path):
    (tmp_path / "train.py").write_text("open('ran', 'w')\n" + ERROR)
    code = "import sys; from envdoctor.sources import scan; assert scan.survey(['.'])[1] and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert not (tmp_path / "ran").exists()


def test_the_hook_fails_on_a_warning_and_passes_sound_code(tmp_path):
    hook = dict(re.findall(r"(\w+): (.*)", (lab.ROOT / ".pre-commit-hooks.yaml").read_text()))
    program, *arguments = shlex.split(hook["entry"]) + hook["args"].strip("[]").split(", ")
    (tmp_path / "bad.py").write_text(WARNING)
    (tmp_path / "good.py").write_text("x = 1\n")
    assert program == "envdoctor"
    assert [lab.run(*arguments, name, cwd=tmp_path).returncode for name in ("bad.py", "good.py")] == [1, 0]
