"""--via through a real Slurm, whose four nodes have different simulated GPUs."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests import lab
from tests.sources.remote import servers
from tests.sources.remote.servers import eventually, marked

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with servers.slurm(tmp_path_factory.mktemp("slurm")) as variables:
        yield variables | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}


def on(scenario):
    return f'exec {shlex.join(map(str, lab.simulated(scenario)))} "$@"'


def srun(folder, flags, *tasks):
    """A launcher that starts each rank with its own line of shell."""
    cases = "".join(f"{rank}) {line};;\n" for rank, line in enumerate(tasks))
    (folder / "task").write_text(f"case $SLURM_PROCID in\n{cases}esac\n")
    return f"srun {flags} sh {shlex.quote(str(folder / 'task'))}"


def queue(cluster):
    return subprocess.check_output(["squeue", "--noheader"], env=lab.environment(**cluster))


def test_the_odd_nodes_out(cluster, cuda_python, tmp_path):
    via = srun(tmp_path, "--label -N 4 --ntasks-per-node 1", on("a100"), on("driver535"), on("a100"), on("gtx1080"))
    fleet = lab.check(cuda_python, "--quick", "--via", via, **cluster)
    assert [(group["machines"], [d["fact"] for d in group["differences"][:1]]) for group in fleet["groups"]] == [
        (["gpu01", "gpu03"], []),
        (["gpu02"], ["driver.version"]),
        (["gpu04"], ["gpus.capability"]),
    ]
    errors = {found["id"]: found["machines"] for found in fleet["findings"] if found["severity"] == "error"}
    assert (errors, fleet["unreached"]) == ({"driver-too-old": ["gpu02"], "gpu-too-old": ["gpu04"]}, [])


def test_two_tasks_of_one_node_launch_kernels_on_their_own_gpus(cluster, cuda_python, tmp_path):
    via = srun(tmp_path, "--unbuffered -N 1 -n 2 -w gpu03", on("a100"), on("pcie-x1"))
    fleet = lab.check(cuda_python, "--via", via, "--ignore", "persistence-off", **cluster)
    assert [(group["machines"], group["findings"]) for group in fleet["groups"]] == [
        (["gpu03#0"], []),
        (["gpu03#1"], ["pcie-degraded"]),
    ]
    width = next(row for row in fleet["groups"][1]["differences"] if row["fact"].endswith("link.width"))
    assert (width["value"], width["usual"]) == (1, 16)


def test_nodes_that_hang_die_or_lack_python_are_named(cluster, tmp_path):
    tasks = ('exec "$@"', "exec sleep 600", "exit 3", 'PATH=/nowhere exec "$@"')
    via = srun(tmp_path, "-N 4", *tasks)
    fleet = lab.check("python3", "--quick", "--timeout", "6", "--via", via, cwd=tmp_path, MARK=tmp_path, **cluster)
    assert [machine["name"] for machine in fleet["machines"]] == ["gpu01"]
    reasons = {machine["name"]: machine["reason"] for machine in fleet["unreached"]}
    assert set(reasons) == {"gpu02", "gpu03", "gpu04"} and "no Python" in reasons["gpu04"]
    assert eventually(lambda: not marked(f"MARK={tmp_path}") and not queue(cluster))


def test_an_interruption_cancels_the_job(cluster, empty, tmp_path):
    empty.on_start(f"if probe == 'nvml': open('{tmp_path}/hanging', 'w'); time.sleep(600)")
    command = [*lab.ENVDOCTOR, "--python", empty.python, "--timeout", "600", "--via", "srun -N 2"]
    with subprocess.Popen(command, env=lab.environment(MARK=tmp_path, **cluster)) as ours:
        assert eventually((tmp_path / "hanging").exists) and queue(cluster)
        ours.send_signal(signal.SIGTERM)
        assert ours.wait(20) == 128 + signal.SIGTERM
    assert eventually(lambda: not marked(f"MARK={tmp_path}") and not queue(cluster))


def test_a_job_that_never_starts_leaves_the_queue(cluster):
    done = lab.run("--via", "srun -N 9", "--timeout", "1", **cluster)
    assert done.returncode == 2 and "queued and waiting for resources" in done.stderr
    assert eventually(lambda: not queue(cluster))
