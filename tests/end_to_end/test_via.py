"""--via through launchers that stay on this machine."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests import lab
from tests.sources.remote.servers import eventually, marked, program

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's programs, signals and /proc"),
]
FANOUT = shlex.join([sys.executable, str(lab.ROOT / "tests/sources/remote/fanout.py")])
# It finds the Python that supervises sooner than a shim of pyenv's would.
PATH = f"{Path(sys.executable).parent}:/usr/bin:/bin"


def check(python, *vias, flags=("--quick",), **options):
    return lab.check(python, *flags, *(word for via in vias for word in ("--via", via)), PATH=PATH, **options)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return shlex.quote(str(path))


@pytest.mark.parametrize("shells", ["", "sh", "fish", "tcsh", "sh sh"])
def test_a_path_with_spaces_survives_any_number_of_shells(tmp_path, shells):
    odd = lab.Install(tmp_path / "it's a $HOME; 中文")
    hops = [script(tmp_path / name, f'exec {program(name)} -c "$*"') for name in shells.split()]
    report = check(odd.folder, " ".join(["env", *hops]), HOME=tmp_path)
    assert (report["facts"]["python"]["executable"], lab.alarms(report)) == (str(odd.python), ["torch-missing"])


def test_fixes_are_for_the_far_machines_shell(empty):
    report = check(empty.python, "env SHELL=/usr/bin/fish CUDA_LAUNCH_BLOCKING=1 " + shlex.join(simulated("a100")))
    (finding,) = (found for found in report["findings"] if found["id"] == "launch-blocking")
    assert finding["fixes"][0]["commands"] == ["set -e CUDA_LAUNCH_BLOCKING"]


def simulated(scenario):
    return map(str, lab.simulated(scenario))


def test_the_far_interpreter_is_chosen_as_it_is_here(empty, tmp_path):
    def chosen(variables):
        done = lab.run("--quick", "--json", "--no-redact", "--via", f"env {variables}", cwd=tmp_path)
        python = json.loads(done.stdout)["facts"]["python"]
        return python["executable"], python["chosen_by"]

    assert chosen(f"PATH=/nowhere VIRTUAL_ENV={empty.folder}") == (str(empty.python), "the active venv")
    other = lab.Install(tmp_path / "other")
    (other.folder / "bin/python3").unlink()
    path = f"PATH={other.folder}/bin:{empty.folder}/bin"
    assert chosen(path)[0] == f"{empty.folder}/bin/python3"
    (other.site / "torch").mkdir()
    (other.site / "torch/version.py").touch()
    assert chosen(path)[0] == str(other.python)


def test_stray_files_are_not_executed_and_nothing_is_left(empty, tmp_path):
    folders = {name: tmp_path / name for name in ("work", "home", "tmp")}
    for folder in folders.values():
        folder.mkdir()
    for name in ("torch", "json", "zlib", "base64", "random", "pynvml", "envdoctor", "sitecustomize"):
        (folders["work"] / f"{name}.py").write_text("open('executed', 'w')")
    empty.on_start("os.write(1, b'Welcome \\xff{'); os.write(2, b'beware')")
    before = set(tmp_path.rglob("*"))
    report = check(empty.python, "env -C {work} HOME={home} TMPDIR={tmp}".format(**folders), flags=())
    assert {probe["outcome"] for probe in report["facts"]["probes"].values()} == {"ok"}
    assert report["facts"]["torch"]["shadowed_by"] == str(folders["work"] / "torch.py")
    assert set(tmp_path.rglob("*")) == before


def test_a_probe_that_hangs_or_crashes_is_a_fact(empty, tmp_path):
    empty.on_start("if probe == 'nvml': time.sleep(60)\nif probe == 'libcuda': os.kill(os.getpid(), 11)")
    probes = check(empty.python, f"env MARK={tmp_path}", flags=("--quick", "--timeout", "6"))["facts"]["probes"]
    assert [probes[name]["outcome"] for name in ("machine", "nvml")] == ["ok", "timeout"]
    assert probes["libcuda"] == {"outcome": "crashed", "detail": "SIGSEGV"}
    assert eventually(lambda: not marked(f"MARK={tmp_path}"), 5)


@pytest.mark.parametrize("habit", ["labelling", "garbling", "hoarding"])
def test_every_task_is_heard_whatever_the_launcher_does_to_its_lines(empty, habit):
    fleet = check(empty.python, f"{FANOUT} {habit} 3")
    assert [sorted(group["machines"]) for group in fleet["groups"]] == [["node0", "node1", "node2"]]
    assert fleet["unreached"] == []


def test_a_launcher_that_hangs_or_floods_costs_no_other_its_result(empty, tmp_path):
    stubborn = script(tmp_path / "stubborn", "trap '' TERM; sleep 100 & sleep 100")
    flooding = script(tmp_path / "flooding", "while :; do echo @ed.; sleep 0.01; done")
    vias = [f"env MARK={tmp_path} {stubborn}", flooding, "env", "/no/such/launcher"]
    fleet = check(empty.python, *vias, flags=("--quick", "--timeout", "4"))
    assert [machine["via"] for machine in fleet["machines"]] == ["env"]
    assert ["deadline" in machine["reason"] for machine in fleet["unreached"]] == [True, True, False]
    assert eventually(lambda: not marked(f"MARK={tmp_path}"), 5)


def test_a_process_that_the_launcher_leaves_behind_is_not_waited_for(empty, tmp_path):
    lingering = script(tmp_path / "lingering", f'sleep 1000 & echo $! > {tmp_path}/pid; exec "$@"')
    try:
        assert lab.alarms(check(empty.python, lingering, flags=("--quick", "--timeout", "1000"))) == ["torch-missing"]
    finally:
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)


def test_more_launchers_than_there_are_descriptors(tmp_path):
    vias = [f"env MARK={tmp_path} sh -c 'sleep 100' {number}" for number in range(140)]
    limited = ["sh", "-c", 'ulimit -n 256; exec "$@"', "-"]
    done = lab.run("--timeout", "0.1", *(word for via in vias for word in ("--via", via)), inside=limited)
    assert done.returncode == 2 and done.stderr.endswith(
        "139 more: the launcher was stopped at the deadline of 0.1 s\n"
    )
    assert eventually(lambda: not marked(f"MARK={tmp_path}"), 5)


def test_a_launcher_may_be_given_twice(empty):
    assert [len(group["machines"]) for group in check(empty.python, "env", "env")["groups"]] == [2]


def test_an_image_without_a_shell(empty, tmp_path):
    refusal = 'echo "OCI runtime exec failed: exec: \\"$1\\": stat $1: no such file or directory" >&2; exit 126'
    image = script(tmp_path / "exec", f'case $1 in /bin/sh|python3) {refusal};; esac; exec "$@"')
    assert check(empty.python, image)["facts"]["python"]["executable"] == str(empty.python)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, 9])
def test_no_process_outlives_a_signal(empty, tmp_path, number):
    """As behind `docker exec`, the far side is no descendant of ours, and only the end of stdin reaches it."""
    empty.on_start(f"if probe == 'nvml': open('{tmp_path}/hanging', 'w'); time.sleep(600)")
    detached = script(tmp_path / "exec", f'exec 3<&0; (MARK={tmp_path} setsid "$@" <&3 &) | cat')
    command = [*lab.ENVDOCTOR, "--python", empty.python, "--via", detached, "--timeout", "600"]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731 (a background job ignores it)
    with subprocess.Popen(command, env=lab.environment(PATH=PATH), stderr=subprocess.PIPE, preexec_fn=restore) as ours:
        assert eventually((tmp_path / "hanging").exists) and marked(f"MARK={tmp_path}")
        ours.send_signal(number)
        assert ours.wait(20) == (-9 if number == 9 else 128 + number)
        assert ours.stderr.read().strip() == b""
    assert eventually(lambda: not marked(f"MARK={tmp_path}"), 10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--via ''", "--via needs a command"),
        ('''--via "ssh 'box"''', "no closing quotation"),
        ("--via /no/such", "cannot run /no/such"),
        ("--via 'A=1 env'", "start with `env`"),
        ("--via true", "it must pass stdin on"),
        ("--via 'env python3'", "must not end with a Python"),
        ("--via false --via true", "no machine gave a result"),
        ("--via 'env PATH=/nowhere'", "no Python on its PATH"),
        ("--via env --python /no/such", "--python /no/such: no such file"),
        ("--via env --python /bin/true", "not a working Python"),
        ("--via env --timeout 0", "above 0"),
        ("--via env --rules /no/such.toml", "cannot read"),
        ("bench-transfer --via env --model nonsense", "--model nonsense: not known"),
        (r"""--via "sh -c 'printf \"\033[2J\"; exit 1'" """, r"\x1b[2J"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, message, tmp_path):
    done = lab.run(*shlex.split(arguments), cwd=tmp_path, PATH=PATH)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr


def test_a_python_that_is_too_old(tmp_path):
    old = Path(lab.find_python("2.7"))
    done = lab.run("--via", f"env PATH={old.parent}", cwd=tmp_path)
    assert done.returncode == 2 and "it has only Python 2.7." in done.stderr
    assert lab.alarms(check(old, "env"))[0] == "python-unsupported"


def test_bandwidth_tells_a_machine_from_its_like(cuda_python):
    vias = [shlex.join(simulated(f"a100 skip_copy_above_mib=0 pinned_gbps={rate}")) for rate in (20, 2)]
    fleet = check(cuda_python, *vias, flags=("--model", "1MB", "--repeat", "3"), command="bench-transfer")
    fast, slow = (machine["name"] for machine in fleet["machines"])
    assert [group["machines"] for group in fleet["groups"]] == [[fast], [slow]]
    (rate,) = (row for row in fleet["groups"][1]["differences"] if row["fact"] == "benchmarks.gbps.h2d_pinned")
    assert rate["value"] <= 2.1 < rate["usual"]
