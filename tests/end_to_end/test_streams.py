"""A stream or a folder that fails gives one message, no traceback, and loses nothing."""

import shlex
import subprocess
import sys

import pytest

from tests import lab

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="uses sh and /dev/full")]


def shell(script, folder):
    (folder / "paste.txt").write_text("GPU: Tesla P40\ntorch 2.14.1+cu130\n")
    script = script.replace("envdoctor", shlex.join(lab.ENVDOCTOR))
    return subprocess.run(["sh", "-c", script], cwd=folder, capture_output=True, text=True, env=lab.environment())


@pytest.mark.parametrize(
    "script",
    [
        "envdoctor explain paste.txt >/dev/full",
        "envdoctor explain paste.txt >&-",
        "envdoctor explain - <&-",
        "envdoctor rules >/dev/full",
        "envdoctor --help >/dev/full",
        "mkdir gone; cd gone; rmdir ../gone; envdoctor scan",
    ],
)
def test_one_message_and_status_2(script, tmp_path):
    done = shell(script, tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr


def test_a_full_stderr_keeps_the_status(tmp_path):
    assert shell("envdoctor explain absent 2>/dev/full", tmp_path).returncode == 2


def test_a_check_needs_no_working_folder(tmp_path, empty):
    done = shell(f"mkdir gone; cd gone; rmdir ../gone; envdoctor check --quick --python {empty.python}", tmp_path)
    assert (done.stderr, "torch-missing" in done.stdout) == ("", True)


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    old = tmp_path / "old.html"
    old.write_text("kept")
    old.chmod(0o600)
    (tmp_path / "link.html").symlink_to(old)
    done = shell('trap "" XFSZ; ulimit -f 1; envdoctor explain paste.txt -o link.html', tmp_path)
    assert (done.returncode, old.read_text(), len(list(tmp_path.iterdir()))) == (2, "kept", 3)
    shell("envdoctor explain paste.txt -o link.html", tmp_path)
    assert "gpu-too-old" in old.read_text() and old.stat().st_mode & 0o777 == 0o600


def test_ctrl_c_while_it_starts_gives_no_traceback(tmp_path):
    (tmp_path / "click.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\n")
    done = shell("PYTHONPATH=. envdoctor", tmp_path)
    assert (done.returncode, done.stderr) == (130, "")
