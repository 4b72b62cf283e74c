"""The command behaves as it would alone. None of these programs needs torch."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests import lab
from tests.sources.run.programs import watch

pytestmark = pytest.mark.slow

KEY = "0123456789abcdef" * 2
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and a shell")
SELF_PORTRAIT = """
import sys
print(sys.argv, sys.path, __name__, sys.stdin.read(), "torch" in sys.modules)
print(getattr(sys.modules.get("sitecustomize"), "OWNER", None))
def fail():
    import os
    os.environ["a=b"] = "c"
fail()
"""
COUNTS_SIGNALS = """
import signal, time
seen = []
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, lambda number, _: seen.append(number))
print("ready", flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.4)
print(*seen)
raise SystemExit(7)
"""
SLEEPS = "import os, time; print(os.getpid(), flush=True); time.sleep(60)"


def alone_and_watched(folder, command, **variables):
    options = {"input": "typed", "capture_output": True, "text": True, "cwd": folder}
    prefixes = ([], [*lab.ENVDOCTOR, "run", "-o", "report.json", "--"])
    runs = [subprocess.run([*prefix, *command], env=lab.environment(**variables), **options) for prefix in prefixes]
    return [(done.returncode, done.stdout, done.stderr) for done in runs]


@pytest.fixture
def start(tmp_path):
    """Starts a watched program in a group of its own, with a temporary folder that must end up empty."""
    (tmp_path / "tmp").mkdir()
    started = []

    def starter(*command, flags=(), **options):
        words = [*lab.ENVDOCTOR, "run", "-o", tmp_path / "report.json", *flags, "--", *command]
        environment = lab.environment(TMPDIR=tmp_path / "tmp")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(words, env=environment, start_new_session=True, **pipes, **options))
        return started[-1], started[-1].stdout.readline()

    yield starter
    for process in started:
        process.communicate(timeout=120)
    until(lambda: not list((tmp_path / "tmp").iterdir()))


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def the_run(folder):
    return json.loads((folder / "report.json").read_text())["facts"]["run"]


@pytest.mark.parametrize("how", [["train.py"], ["-m", "train"], ["-c", SELF_PORTRAIT]], ids=["file", "-m", "-c"])
def test_arguments_path_stdin_traceback_and_status_are_the_programs_own(tmp_path, empty, how):
    (tmp_path / "train.py").write_text(SELF_PORTRAIT)
    alone, watched = alone_and_watched(tmp_path, [empty.python, *how, "--json", "--", "a b"])
    assert watched == alone
    assert alone[0] == 1 and "typed" in alone[1]
    assert the_run(tmp_path)["failure"]["location"]["line"] == 7


@pytest.mark.parametrize("version", ["2.7", "3.7", "3.13"])
def test_other_pythons_keep_their_sitecustomize_and_their_traceback(tmp_path, version):
    (tmp_path / "train.py").write_text(SELF_PORTRAIT)
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("OWNER = 'the user'")
    alone, watched = alone_and_watched(tmp_path, [lab.find_python(version), "train.py"], PYTHONPATH="own")
    assert watched == alone
    assert "the user" in alone[1]
    assert the_run(tmp_path)["reached"] == ("nothing" if version == "2.7" else "python")


def test_a_failed_import_of_torch_keeps_its_traceback_and_is_diagnosed(tmp_path, empty):
    alone, watched = alone_and_watched(tmp_path, [empty.python, "-c", "import torch"])
    assert watched == alone
    report = json.loads((tmp_path / "report.json").read_text())
    assert lab.alarms(report) == ["torch-missing"]

    (empty.site / "torch.py").write_text("raise ImportError('half an install')")
    alone, watched = alone_and_watched(tmp_path, [empty.python, "-c", "import torch"])
    assert watched == alone
    assert lab.alarms(json.loads((tmp_path / "report.json").read_text()))[0] == "torch-shadowed"


def test_an_error_that_is_not_about_the_machine_starts_no_probe(tmp_path, empty):
    _, report = watch(tmp_path, empty.python, "-c", "import yaml")
    assert (report["findings"], report["verdict"], report["facts"].get("probes")) == ([], "unknown", None)


@posix
@pytest.mark.parametrize(
    ("command", "reached"),
    [
        (["sh", "-c", f"cd / && PYTHONPATH=src:$PYTHONPATH {sys.executable} -c pass; exit 3"], "python"),
        (["env", "PYTHONPATH=src", sys.executable, "-c", "exit(3)"], "python"),
        (["sh", "-c", f"PYTHONPATH=src {sys.executable} -c 'exit(3)'"], "nothing"),
        ([sys.executable, "-I", "-c", "exit(3)"], "nothing"),
    ],
)
def test_a_wrapper_is_seen_through_or_else_the_report_says_so(tmp_path, command, reached):
    done = lab.run("run", *command)
    assert (done.returncode, done.stdout) == (3, "")
    assert ("no Python loaded the watcher" in done.stderr) == (reached == "nothing")


@posix
@pytest.mark.parametrize("number", ["SIGINT", "SIGTERM", "SIGUSR1"])
@pytest.mark.parametrize("send", ["kill", "killpg"])
def test_a_signal_arrives_exactly_once(start, tmp_path, send, number):
    process, _ = start(sys.executable, "-c", COUNTS_SIGNALS)
    getattr(os, send)(process.pid, signal.Signals[number])
    assert process.stdout.read().split() == [str(signal.Signals[number].value)]
    assert process.wait() == the_run(tmp_path)["status"] == 7


@posix
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_after_a_kill_there_is_a_report_and_the_same_death(start, tmp_path, name):
    process, pid = start(sys.executable, "-c", SLEEPS)
    os.kill(int(pid), signal.Signals[name])
    assert process.wait() == -signal.Signals[name]
    assert the_run(tmp_path)["signal"] == name


@posix
def test_if_envdoctor_is_killed_the_program_goes_on_and_nothing_is_left(start, tmp_path):
    process, pid = start(sys.executable, "-c", SLEEPS)
    process.kill()
    until(lambda: not list((tmp_path / "tmp").iterdir()))
    os.kill(int(pid), signal.SIGKILL)  # which raises if it has gone


@posix
@pytest.mark.parametrize(("interrupts", "status"), [(signal.SIG_DFL, 130), (signal.SIG_IGN, 143)])
def test_duration_stops_the_program_behind_a_wrapper_too(start, tmp_path, interrupts, status):
    wrapper = ["sh", "-c", "sh -c 'echo $$; exec sleep 600'; echo went on"]
    process, pid = start(*wrapper, flags=["--duration", "1.5"], preexec_fn=lambda: signal.signal(2, interrupts))
    assert (process.stdout.read(), process.wait()) == ("", status)
    assert the_run(tmp_path)["stopped_by"] == "duration"
    stat = Path(f"/proc/{int(pid)}/stat")
    until(lambda: not stat.exists() or ") Z" in stat.read_text())


def test_a_report_that_cannot_be_written_any_more_goes_to_stderr(tmp_path):
    (tmp_path / "out").mkdir()
    done = lab.run("run", "-o", "out/r.txt", sys.executable, "-c", "import os; os.rmdir('out')", cwd=tmp_path)
    assert done.returncode == 0
    assert "cannot write" in done.stderr and "did not import PyTorch" in done.stderr


@posix
@pytest.mark.parametrize(
    "line",
    [
        '"$@" -- sh -c "exit 3" 2>/dev/full',
        '"$@" -- sh -c "exit 3" 2>&-',
        '"$@" --json -o - -- sh -c "exit 3" >/dev/full',
        '"$@" --json -o - -- sh -c "exit 3" >&- 2>&- <&-',
        'cd gone; "$@" -o r.json -- sh -c "rmdir ../gone; exit 3"',
        'cd gone; rmdir ../gone; "$@" -- "$1" -c "exit(3)"',
        '"$@" -- sh -c \'rm -r "$PYTHONPATH"; exit 3\'',
    ],
    ids=["full", "closed", "full-stdout", "all-closed", "folder-deleted", "no-folder", "records-deleted"],
)
def test_the_status_is_the_programs_whatever_becomes_of_the_report(tmp_path, line):
    (tmp_path / "gone").mkdir()
    variables = lab.environment()
    variables.pop("PYTHONPATH", None)
    command = ["sh", "-c", line, "sh", *lab.ENVDOCTOR, "run"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 3
    assert "Traceback" not in done.stderr and "a fault in envdoctor" not in done.stderr


@pytest.mark.parametrize(
    "program",
    [
        "import subprocess, sys; subprocess.run([sys.executable, '-c', 'exit(1)', 'cuda', KEY], check=True)",
        "import sys; raise ValueError('CUDA does not accept ' + sys.argv[-1])",
        "raise RuntimeError('x' * 270 + f' api_key={KEY}')",
        f"x = {'1 + ' * 42}dict(token='hf_{KEY}')[0]",
    ],
    ids=["another-command", "its-own-argument", "at-the-cut-of-the-error", "at-the-cut-of-the-line"],
)
def test_no_part_of_a_key_reaches_the_report_through_an_error(tmp_path, empty, program):
    (tmp_path / "train.py").write_text(f"KEY = '{KEY}'\n{program}")
    arguments = ["--login", KEY] if "argv" in program else []
    _, report = watch(tmp_path, empty.python, "train.py", *arguments)
    assert report["facts"]["run"]["failure"]["location"]["line"] == 2
    assert KEY[:6] not in json.dumps(report)


def test_arguments_stay_out_of_the_report(tmp_path):
    _, report = watch(tmp_path, sys.executable, "-c", "pass", "--key", "hunter2")
    assert "hunter2" not in json.dumps(report)
    assert (report["verdict"], report["redacted"]) == ("unknown", True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give the command to run"),
        (["--", "no-such-program"], "cannot run no-such-program: no such command"),
        (["train.py"], "Name the interpreter: envdoctor run -- python train.py"),
        (["A=1", "python"], "Set variables before envdoctor"),
        (["--duration", "nan", "python"], "--duration must be above 0"),
        (["-o", "missing/r.json", sys.executable, "-c", "print('ran')"], "cannot write"),
        (["--rules", "none.toml", sys.executable, "-c", "print('ran')"], "cannot read the rule file"),
    ],
)
def test_bad_usage_gets_one_message_before_anything_runs(tmp_path, arguments, message):
    done = lab.run("run", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
