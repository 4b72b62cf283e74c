"""--via through a real sshd."""

import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from tests import lab
from tests.sources.remote import servers
from tests.sources.remote.servers import eventually, marked

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def ssh(tmp_path_factory):
    with servers.sshd(tmp_path_factory.mktemp("sshd")) as command:
        yield command


def test_an_interpreter_without_envdoctor_gives_the_findings_of_a_local_check(ssh, install):
    for path in install.site.glob("pynvml*"):
        path.unlink()
    assert all(install.runs(f"import sys; del sys.path[0]; import {n}").returncode for n in ("envdoctor", "pynvml"))
    inside = lab.simulated("gtx1080")
    here = lab.check(install.folder, inside=inside)
    variables = {"GPUSIM_CUDA_INCLUDE": lab.environment()["GPUSIM_CUDA_INCLUDE"], "SHELL": "/bin/sh"}
    variables |= {"GPUSIM_CACHE": Path.home() / ".cache/gpusim"} | {
        name: os.environ[name] for name in ("PATH", "GPUSIM_CACHE") if name in os.environ
    }
    far = shlex.join(["env", *(f"{name}={value}" for name, value in variables.items()), *map(str, inside)])
    there = lab.check(install.folder, "--via", f"{ssh} box {shlex.quote(far)}")
    assert (there["schema"], lab.alarms(there)) == ("envdoctor.report/1", ["gpu-too-old"])
    assert there["findings"] == here["findings"]
    assert all(there["facts"][part] == here["facts"][part] for part in ("torch", "packages", "python", "options"))


@pytest.mark.parametrize("flags", ["", "-tt"])
def test_a_path_with_spaces_and_a_terminal(ssh, tmp_path, flags):
    odd = lab.Install(tmp_path / "my env")
    report = lab.check(odd.folder, "--quick", "--via", f"{ssh} {flags} box")
    assert report["facts"]["python"]["executable"] == str(odd.python)


def test_hosts_that_refuse_or_hang_are_named_and_cost_no_other_its_result(ssh, empty, tmp_path):
    hosts = ["refusing", "box", "silent", "-n box"]
    vias = [word for host in hosts for word in ("--via", f"{ssh} {host}")]
    saved = tmp_path / "fleet.json"
    done = lab.run("--quick", "--python", empty.python, "--timeout", "5", *vias, "--no-redact", "-o", saved)
    fleet = json.loads(saved.read_text())
    assert (done.returncode, [machine["via"] for machine in fleet["machines"]]) == (1, [f"{ssh} box"])
    refusing, silent, deaf = fleet["unreached"]
    assert "Connection refused" in refusing["output"][-1] and "deadline" in silent["reason"]
    assert "pass stdin" in deaf["reason"] and "Zebulon" in deaf["output"][0]

    assert "No result: silent\n" in lab.run("explain", saved).stdout
    redacted = lab.run("explain", saved, "--json").stdout
    assert "Connection refused" in redacted
    assert not [word for word in ("Zebulon", "mallory", "refusing", "silent", "127.0.0.1") if word in redacted]


def test_an_ssh_that_is_held_open_after_its_answer_is_not_waited_for(ssh, empty, tmp_path):
    holder = tmp_path / "ssh"
    holder.write_text(f'#!/bin/sh\n{ssh} "$@"\nsleep 1000\n')
    holder.chmod(0o755)
    report = lab.check(empty.python, "--quick", "--timeout", "1000", "--via", f"{holder} box")
    assert report["schema"] == "envdoctor.report/1"


# After a slow login, stdin has been closed, and only a failed write can tell that no one listens.
@pytest.mark.parametrize("login", ["", "sleep 3;"])
def test_no_process_outlives_a_dropped_connection(ssh, empty, tmp_path, login):
    empty.on_start(f"if probe == 'nvml': open('{tmp_path}/hanging', 'w'); time.sleep(600)")
    via = f"{ssh} box {login} env MARK={tmp_path}"
    command = [*lab.ENVDOCTOR, "--python", empty.python, "--timeout", "600", "--via", via]
    with subprocess.Popen(command, env=lab.environment(), stderr=subprocess.PIPE, text=True) as ours:
        assert eventually((tmp_path / "hanging").exists) and marked(f"MARK={tmp_path}")
        (client,) = (
            pid for path in Path(f"/proc/{ours.pid}/task").glob("*/children") for pid in path.read_text().split()
        )
        os.kill(int(client), signal.SIGKILL)
        assert eventually(lambda: not marked(f"MARK={tmp_path}"), 10)
        assert ours.wait(20) == 2 and "was reached, and gave no result" in ours.stderr.read()
