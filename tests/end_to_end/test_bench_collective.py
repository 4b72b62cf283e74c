"""bench-collective with the real torch: gloo across netlab's hosts and a Slurm, and NCCL as far as it goes here."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from envdoctor.model.facts.network import Round
from envdoctor.sources.collective import replies
from envdoctor.sources.probing import kit
from envdoctor.sources.probing.interpreter import Interpreter
from envdoctor.sources.probing.station import Station
from tests import lab
from tests.sources.remote import servers
from tests.sources.remote.servers import eventually, marked

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's namespaces, signals and /proc")
NETLAB = ["bash", lab.ROOT / "tests/netlab/netlab"]
HOSTS = ["--via", "on node1", "--via", "on node2", "--via", "on node3"]
# It finds the Python that supervises sooner than a shim of pyenv's would.
PATH = f"{Path(sys.executable).parent}:/usr/bin:/bin"
GLOO = ["--backend", "gloo", "--timeout", "140"]


@pytest.fixture(scope="session")
def netlab():
    tried = subprocess.run([*NETLAB, "slow-link=1gbit", "--", "on", "node1", "true"], capture_output=True, text=True)
    if tried.returncode:
        pytest.skip(f"cannot make network namespaces, which needs root and iproute2: {tried.stderr.strip()}")
    return lambda *faults: [*NETLAB, *faults, "--"]


def bench(python, *flags, **options):
    return lab.check(python, *flags, command="bench-collective", **{"PATH": PATH} | options)


def faults(fleet):
    return {found["id"]: sorted(found["machines"]) for found in fleet["findings"] if found["severity"] != "info"}


def first_fix(fleet, rule):
    (finding,) = (found for found in fleet["findings"] if found["id"] == rule)
    return finding["cases"][0]["fixes"][0]["commands"]


def on_start(folder, code):
    """Returns the variables under which every Python runs this first."""
    (folder / "sitecustomize.py").write_text(f"import os, sys, time\n{code}\n")
    return {"PYTHONPATH": folder}


@pytest.mark.servers
def test_names_on_loopback_are_mended_and_then_the_slow_link_is_found(netlab, cuda_python):
    fleet = bench(cuda_python, *GLOO, *HOSTS, inside=netlab("loopback-name", "slow-link=80mbit"))
    assert faults(fleet) == {"network-interface": ["node1", "node2", "node3"], "link-slow": ["node3"]}
    assert first_fix(fleet, "network-interface") == ["export GLOO_SOCKET_IFNAME=ens5"]
    result = fleet["collective"]
    assert (result["ranks"], result["correct"], result["variables"]) == (3, True, ["GLOO_SOCKET_IFNAME"])
    assert 0 < result["bus_gbps"] < 0.011  # how close it comes to the link is for the benchmark to show


@pytest.mark.servers
def test_a_host_that_is_cut_off_and_one_with_an_absent_interface_in_a_redacted_ticket(netlab, cuda_python, tmp_path):
    flags = ["--python", cuda_python, "--ignore", "shm-small", "--json", *GLOO, *HOSTS]
    done = lab.run("bench-collective", *flags, inside=netlab("absent-interface", "cut-off"), PATH=PATH)
    fleet = json.loads(done.stdout)
    _, second, third = (machine["name"] for machine in fleet["machines"])
    assert (done.returncode, faults(fleet)) == (1, {"network-interface": [second], "peer-unreachable": [third]})
    assert first_fix(fleet, "network-interface") == ["export GLOO_SOCKET_IFNAME=ens5"]
    assert (fleet["collective"]["ranks"], fleet["collective"]["correct"]) == (2, True)
    assert [private for private in ("10.77.", "node1", "node2", "node3") if private in done.stdout] == []
    (tmp_path / "ticket.json").write_text(done.stdout)
    assert json.loads(lab.run("explain", "--json", tmp_path / "ticket.json").stdout) == fleet


@pytest.mark.servers
def test_the_real_nccl_says_which_interface_it_would_take(netlab, cuda_python, tmp_path):
    (tmp_path / "nccl.conf").write_text("NCCL_SOCKET_IFNAME=ib\nNCCL_AUTH_TOKEN=hunter2\n")
    hosts = [*HOSTS[:-1], f"on node3 env NCCL_CONF_FILE={tmp_path}/nccl.conf"]
    fleet = bench(cuda_python, "--quick", *hosts, inside=[*netlab("stray-bridge"), *lab.simulated("a100")])
    assert faults(fleet) == {"network-interface": ["node1", "node2", "node3"]}
    assert first_fix(fleet, "network-interface") == ["export NCCL_SOCKET_IFNAME=ens5"]
    first, _, third = (machine["report"]["facts"]["network"]["nccl"] for machine in fleet["machines"])
    assert first == {"version": "2.30.7", "interface": "br-5e1f"}
    assert third["finds_no_interface"] and [line["name"] for line in third["settings"]] == ["NCCL_SOCKET_IFNAME"]


@pytest.mark.servers
def test_through_a_real_slurm(cuda_python, tmp_path_factory):
    with servers.slurm(tmp_path_factory.mktemp("slurm")) as variables:
        via = "srun --label -N 2 --ntasks-per-node 1"
        fleet = bench(cuda_python, *GLOO, "--ranks", "2", "--via", via, GLOO_SOCKET_IFNAME="lo", **variables)
    assert [machine["name"] for machine in fleet["machines"]] == ["gpu01", "gpu02"]
    assert (fleet["verdict"], fleet["collective"]["ranks"], fleet["collective"]["correct"]) == ("ok", 4, True)


def test_the_python_function_where_there_is_no_fork(cuda_python, tmp_path):
    variables = on_start(tmp_path, "if 'collective.worker' in ' '.join(sys.orig_argv): import random; del os.fork")
    code = "import envdoctor; print(envdoctor.bench_collective(backend='gloo', ignore='shm-small').to_json())"
    environment = lab.environment(GLOO_SOCKET_IFNAME="lo", **variables)
    report = json.loads(subprocess.check_output([cuda_python, "-c", code], env=environment))
    result = report["collective"]
    assert (report["verdict"], result["ranks"], result["correct"]) == ("ok", 2, True)
    assert result["bus_gbps"] > 0 and result["curve"][0]["bytes"] == 8


def test_the_real_nccl_fails_to_start_on_simulated_gpus_and_its_own_words_are_given(cuda_python):
    variables = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    inside = lab.simulated("a100 gpu_count=3 gpu1.used_mib=40000")
    report = bench(cuda_python, "--timeout", "140", inside=inside, **variables)
    (finding,) = (found for found in report["findings"] if found["severity"] == "error")
    assert finding["id"] == "collective-failed"
    assert "failed while starting NCCL: NCCL: Cuda failure" in finding["evidence"][0]
    part = report["facts"]["collective"]
    assert part["devices"] == [0, 2] and part["rounds"][0]["log"]["interface"] == "lo"
    assert [round_["variables"] for round_ in report["collective"]["rounds"]] == [[], ["NCCL_P2P_DISABLE"], []]
    assert report["collective"]["correct"] is None


@pytest.mark.parametrize(
    ("scenario", "verdict", "rule"),
    [("a100", "unknown", "collective-not-run"), ("driver535", "error", "driver-too-old")],
)
def test_one_gpu_or_a_broken_cuda_gets_the_diagnosis_of_check(cuda_python, scenario, verdict, rule):
    report = bench(cuda_python, inside=lab.simulated(scenario), NCCL_SOCKET_IFNAME="lo")
    assert (report["verdict"], report["findings"][0]["id"], report["collective"]["ranks"]) == (verdict, rule, 0)
    assert any(stage["name"] == "matmul" for stage in report["facts"]["stages"]) == (scenario == "a100")


def test_a_rank_that_waits_for_ever_has_hung_or_is_stopped_in_a_named_stage(cuda_python, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    asked = {"backend": "gloo", "quick": False, "timeout": 300}
    station = Station(Interpreter(cuda_python, ""), asked, kit.installed(), others=False)

    def first_of_two(number, patience):
        options = {"backend": "gloo", "address": "127.0.0.1", "port": station.reply()["port"], "ranks": 2}
        order = {"probe": "collective.rank", "options": options, "copies": [{"rank": 0}], "variables": {}}
        station.tell(order | {"number": number, "patience": patience, "seconds": 200})

    def ending(number):
        assert eventually(lambda: station.reply()["number"] == number)
        part = replies.part(Round(number, "all", 0, "lost"), replies.read(station.reply()))
        return part.ending, part.stage

    try:
        station.arrive()
        first_of_two(1, patience=200)
        assert eventually(station.slowest)
        station.tell({"number": 1, "stop": True})
        assert ending(1) == ("stopped", "store")
        first_of_two(2, patience=3)
        assert ending(2) == ("hung", "store")
    finally:
        station.stop()


def hanging(folder):
    """Returns the variables under which every rank writes a file and then hangs."""
    hang = f"lambda: (open('{folder}/hanging', 'w'), time.sleep(600))"
    return on_start(folder, f"os.register_at_fork(after_in_child={hang})") | {"MARK": folder, "PATH": PATH}


@pytest.mark.parametrize("victim", ["interrupted", "killed", "launcher"])
def test_no_rank_is_left_behind(cuda_python, tmp_path, victim):
    launcher = tmp_path / "exec"  # as behind `docker exec`, only the end of stdin reaches the far side
    launcher.write_text(
        f'#!/bin/sh\necho $$ > {tmp_path}/pid\n(setsid "$@" < {tmp_path}/in &)\nexec cat > {tmp_path}/in\n'
    )
    launcher.chmod(0o755)
    os.mkfifo(tmp_path / "in")
    via = ["--via", launcher] if victim == "launcher" else []
    command = [*lab.ENVDOCTOR, "bench-collective", "--python", cuda_python, "--json", *GLOO, *via]
    with subprocess.Popen(command, env=lab.environment(**hanging(tmp_path)), stdout=subprocess.PIPE) as ours:
        assert eventually((tmp_path / "hanging").exists, 90)
        if victim == "launcher":
            os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
            assert lab.alarms(json.loads(ours.stdout.read()))[0] == "peer-unreachable"
        else:
            ours.send_signal(signal.SIGINT if victim == "interrupted" else signal.SIGKILL)
        assert ours.wait(30) == {"interrupted": 130, "killed": -9, "launcher": 1}[victim]
    assert eventually(lambda: not marked(f"MARK={tmp_path}"), 10)


@pytest.mark.slow
def test_machines_without_torch_and_launchers_that_fail(empty):
    fleet = bench(empty.python, "--via", "env", "--via", "env", "--via", "false")
    assert (list(faults(fleet)), fleet["collective"]["ranks"]) == (["torch-missing"], 0)
    assert [lost["reason"] for lost in fleet["unreached"]] == ["the launcher ended with exit status 1"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--ranks 0", "from 1 to 64"),
        ("--quick --ranks 2", "takes no --ranks"),
        ("--backend mpi", "'mpi' is not one of"),
        ("--timeout 0", "above 0"),
        ("--via /no/such", "cannot run /no/such"),
        ("--via env --python /no/such", "--python /no/such: no such file"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, message):
    done = lab.run("bench-collective", *arguments.split(), PATH=PATH)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr


def test_check_imports_nothing_of_this_but_the_types_of_its_json(empty):
    done = lab.run("--quick", "--python", empty.python, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "envdoctor.model.report" in imported
    assert [name for name in imported if "collective" in name or "cluster" in name] == ["envdoctor.model.collective"]


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs two real NVIDIA GPUs")
@pytest.mark.parametrize("variables", [{}, {"NCCL_P2P_DISABLE": "1"}])
def test_nccl_on_real_gpus(variables):
    if len(subprocess.check_output(["nvidia-smi", "-L"]).splitlines()) < 2:
        pytest.skip("needs two real NVIDIA GPUs")
    variables |= {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""), "PATH": os.environ["PATH"]}
    report = bench(sys.executable, "--ignore", "fast-link-unused", **variables)
    result = report["collective"]
    assert (lab.alarms(report), result["backend"], result["correct"]) == ([], "nccl", True)
    assert result["ranks"] == len(report["facts"]["driver"]["libcuda"]["devices"])
    assert result["transports"] and not ("NCCL_P2P_DISABLE" in variables and "direct copies" in result["transports"])
    # Far above the links would mean that a timing did not wait for the GPU. NVLS passes them by up to a third.
    assert 0 < result["bus_gbps"] < 1.5 * (result["limit_gbps"] or 1000)
