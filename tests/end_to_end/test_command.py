"""Bad input, probes that misbehave, signals and consoles."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests import lab

pytestmark = pytest.mark.slow

posix = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's programs, signals and /proc")


@posix
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--python /no/such/python", "no such file"),
        ("--python /etc", "holds no Python"),
        ("--python /etc/passwd", "Permission denied"),
        ("--python /bin/true", "not a working Python"),
        ("--python /bin/sh", "not a working Python"),
        ("--python /bin/echo", "not a working Python"),
        ("--rules /no/such.toml", "/no/such.toml: cannot read"),
        ("--rules /etc/passwd", "/etc/passwd: not valid TOML"),
        ("--output /no/such/report.json", "cannot write /no/such/report.json"),
        ("--quick --output /dev/full", "No space left"),
        ("--timeout 0", "above 0"),
        ("--timeout nan", "above 0"),
        ("--timeout soon", "--timeout"),
        ("--json --format markdown", "contradict"),
        ("--python \x1b[2J", r"\x1b[2J"),
        ("chekc", "chekc"),
        ("rules gpu-to-old", "did you mean gpu-too-old?"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, message):
    done = lab.run(*arguments.split())
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr


def test_an_output_file_is_touched_only_when_there_is_a_report(empty, tmp_path):
    old, new = tmp_path / "old.json", tmp_path / "new.md"
    old.write_text("precious")
    for path in (old, new):
        assert lab.run("--python", tmp_path, "--output", path).returncode == 2
    assert (old.read_text(), new.exists()) == ("precious", False)
    assert lab.run("--python", empty.folder, "--output", old).stdout == ""
    assert json.loads(old.read_text())["findings"][0]["id"] == "torch-missing"


def test_an_unknown_id_to_ignore_is_pointed_out(empty):
    done = lab.run("--python", empty.folder, "--ignore", "torch-mising")
    assert done.returncode == 1 and "'torch-mising' has no effect" in done.stderr


@pytest.mark.parametrize(
    ("meddling", "said"),
    [
        ("time.sleep(60)", "was still running"),
        ("os._exit(7)", "exit status 7"),
        ("print('@envdoctor {{{')", "unreadable"),
        ("""print('@envdoctor {"event": "facts", "facts": {"gpus": 5}}')""", "unreadable"),
        ("print('@envdoctor ' + '[' * 100000)", "unreadable"),
        ("exec('while 1: os.write(1, os.urandom(4096))')", "was still running"),
    ],
)
def test_a_probe_that_misbehaves_is_a_finding_beside_the_rest(empty, meddling, said):
    empty.on_start(f"if probe == 'nvml': {meddling}")
    report = lab.check(empty.python, "--timeout", "8")
    findings = {finding["id"]: finding for finding in report["findings"]}
    assert "torch-missing" in findings and report["facts"]["machine"]["os"]
    assert said in findings["probe-failed"]["evidence"][0]


def test_noise_at_start_up_and_a_stray_json_module_do_no_harm(empty, tmp_path):
    empty.on_start("os.write(1, b'Welcome \\xff{'); os.write(2, b'beware')")
    (tmp_path / "json.py").write_text("raise SystemExit(9)")
    command = [Path(sys.executable).with_name("envdoctor"), "--python", empty.python, "--json"]
    report = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True).stdout)
    assert {probe["outcome"] for probe in report["facts"]["probes"].values()} == {"ok"}


@posix
def test_a_variable_that_is_not_text_does_no_harm(empty):
    assert lab.check(empty.python, CUDA_HOME="/caf\udce9")["facts"]["environment"]["CUDA_HOME"] == "/caf?"


def eventually(condition):
    deadline = time.monotonic() + 20
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return holds


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def is_idle(pid):
    def state_and_ticks():
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return fields[0], int(fields[11]) + int(fields[12])

    before = state_and_ticks()
    time.sleep(0.1)
    return before[0] == "S" and state_and_ticks() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, 9])
def test_no_process_outlives_a_signal(cuda_python, number):
    command = [*map(str, lab.simulated("hang")), *lab.ENVDOCTOR, "--python", cuda_python]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731 (a background job ignores it)
    with subprocess.Popen(command, env=lab.environment(), stderr=subprocess.PIPE, preexec_fn=restore) as process:

        def children():
            return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()

        def in_the_driver():
            return sum("libnvidia-ml" in Path(f"/proc/{pid}/maps").read_text() for pid in filter(alive, children()))

        assert eventually(in_the_driver)
        probes = children()
        # Python drops an exception that a signal raises inside importlib's callbacks, so let the imports end.
        assert eventually(lambda: is_idle(process.pid))
        process.send_signal(number)
        assert process.wait(20) == (-9 if number == 9 else 128 + number)
        assert b"Traceback" not in process.stderr.read()
    assert eventually(lambda: not any(map(alive, probes)))


@posix
def test_ctrl_c_gives_130_also_while_a_class_is_being_made(tmp_path):
    # dataclasses and namedtuple run generated code, so any import may be interrupted inside exec.
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "def interrupt(event, arguments):\n"
        "    if event == 'import' and arguments[0] == 'envdoctor.pipeline':\n"
        "        exec('import signal; signal.raise_signal(signal.SIGINT)')\n"
        "sys.addaudithook(interrupt)\n"
    )
    (tmp_path / "paste.txt").write_text("PyTorch version: 2.5.1")
    result = lab.run("explain", tmp_path / "paste.txt", PYTHONPATH=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.strip()) == (130, "", "")


def on_a_terminal(*arguments, **variables):
    import pty

    ours, theirs = pty.openpty()
    command = [*lab.ENVDOCTOR, *map(str, arguments)]
    environment = {k: v for k, v in lab.environment().items() if k != "NO_COLOR"} | {"TERM": "xterm", **variables}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        shown = b""
        while process.poll() is None or select.select([ours], [], [], 0)[0]:
            shown += os.read(ours, 65536) if select.select([ours], [], [], 0.1)[0] else b""
    os.close(ours)
    os.close(theirs)
    return shown


@posix
def test_a_terminal_gets_colour_unless_told_otherwise(empty):
    def report(**variables):
        return on_a_terminal("--python", empty.python, **variables).partition(b"PyTorch is not installed")[2]

    assert b"\x1b[" in report()
    assert b"torch-missing" in report(NO_COLOR="1") and b"\x1b" not in report(NO_COLOR="1")


def test_a_terminal_is_told_what_is_being_waited_for(cuda_python):
    assert b"Importing torch" in on_a_terminal("--python", cuda_python)


@pytest.mark.parametrize("variables", [{"PYTHONIOENCODING": "ascii"}, {"LC_ALL": "C"}, {"PYTHONIOENCODING": "cp1252"}])
def test_an_ascii_console(empty, variables):
    done = lab.run("--python", empty.python, **variables)
    assert done.stdout.isascii() and done.stdout.startswith("X PyTorch is not installed")


@posix
def test_a_closed_pipe_is_no_error(empty):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*lab.ENVDOCTOR, "--python", empty.python], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_the_python_api_gives_the_same_report_and_imports_no_torch(cuda_python):
    code = "import envdoctor, sys; print(envdoctor.check().to_json()); assert 'torch' not in sys.modules"
    inside = lab.simulated("gtx1080")
    from_api = json.loads(subprocess.check_output([*inside, cuda_python, "-c", code], env=lab.environment(), cwd="/"))
    from_command = json.loads(lab.run("--python", cuda_python, "--json", inside=inside).stdout)
    assert from_api["findings"] == from_command["findings"]
    assert from_api["findings"][0]["fixes"][0]["install"] == {"torch": "2.14.1", "variant": "cu126"}


def test_rules_as_json():
    (rule,) = json.loads(lab.run("rules", "driver-wedged", "--json").stdout)["rules"]
    assert (rule["id"], rule["severity"]) == ("driver-wedged", "error")
    assert "https://github.com/pytorch/pytorch/issues/49081" in rule["sources"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b" \n", "is empty"),
        (b"\x89PNG\r\n", "a picture"),
        (bytes(range(256)), "binary"),
        (None, "over 200 MB"),
    ],
)
@pytest.mark.parametrize("command", ["explain", "diff ."])
def test_an_unusable_paste_gets_one_line(tmp_path, command, content, message):
    with (tmp_path / "paste").open("wb") as file:
        file.truncate(200_000_001) if content is None else file.write(content)
    done = lab.run(*command.split(), tmp_path / "paste")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr


def test_explain_reads_stdin():
    text = "GPU: Tesla P40\ntorch 2.14.1+cu130\n".encode("utf-16")
    done = subprocess.run([*lab.ENVDOCTOR, "explain", "-", "--format", "markdown"], input=text, capture_output=True)
    assert done.returncode == 1 and done.stdout.startswith(b"### PyTorch cannot run on this GPU")


@pytest.mark.parametrize(
    ("word", "hint"), [("vllm", "envdoctor check PACKAGE"), ("expain", "mean explain?"), (__file__, "envdoctor scan")]
)
def test_a_word_that_is_no_command_gets_a_hint(word, hint):
    done = lab.run(word)
    assert (done.returncode, done.stderr.count("\n"), hint in done.stderr) == (2, 1, True)
