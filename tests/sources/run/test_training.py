"""The real torch under the real command. Starting torch is slow, so each program holds many faults, or none."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest

from tests import lab
from tests.sources.run import samples
from tests.sources.run.programs import evidence, found, loops, watch, write

TWO_GPUS = "a100 gpu_count=2 context_s=0"


def alone(folder, scenario=None, **variables):
    command = [*map(str, lab.simulated(scenario) if scenario else ()), sys.executable, "train.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, env=lab.environment(**variables))


@pytest.fixture(autouse=True)
def _needs_torch(cuda_python):
    pass


def test_each_mistake_is_found_on_its_line_across_files_and_a_ticket_gives_them_again(tmp_path):
    due = write(tmp_path, train=samples.MISTAKES, helpers=samples.HELPERS)
    done, report = watch(tmp_path, scenario=f"{TWO_GPUS} kernel_us=500")
    assert found(report) == due
    assert (done.returncode, loops(report)) == (1, [(None, "optimizer", 20)])
    optimizers = {each["location"]["line"]: each for each in report["findings"] if "optimizer" in each["id"]}
    assert {line: each["severity"] for line, each in optimizers.items()} == {12: "info", 14: "error", 34: "error"}
    assert "replaced at helpers.py:4" in optimizers[14]["evidence"][0]
    assert "20 of 40 uploads were repeats. They moved 21 MB" in evidence(report, "repeated-transfer")
    assert "is for cuda:0, and the work is on cuda:1" in evidence(report, "wrong-device-sync")
    assert "started at train.py:7" in evidence(report, "late-visible-devices")
    waits = [each for each in report["findings"] if each["id"] == "wrong-device-sync"]
    assert waits[-1]["fixes"][0]["edit"]["lines"] == ["    torch.cuda.synchronize(device)"]
    assert json.loads(lab.run("explain", "--json", tmp_path / "report.json").stdout) == report


def test_look_alikes_are_silent_and_the_gpu_is_asked_for_nothing_more(tmp_path):
    write(tmp_path, train=samples.LOOK_ALIKES)
    done, report = watch(tmp_path, scenario=TWO_GPUS, GPUSIM_TRACE=1)
    assert (report["findings"], report["verdict"], loops(report)) == ([], "ok", [(None, "optimizer", 20)])
    assert [each["index"] for each in report["facts"]["run"]["loads"]] == [1]
    plain = alone(tmp_path, TWO_GPUS, GPUSIM_TRACE=1)
    assert (done.returncode, done.stdout) == (0, plain.stdout)
    # Every context, allocation, copy and kernel.
    assert sorted(done.stderr.splitlines()) == sorted(plain.stderr.splitlines())
    assert "gpusim: kernel" in plain.stderr


def test_a_wait_that_the_gpu_hides_is_no_fault_and_the_watcher_never_waits_for_it(tmp_path):
    program = """
import time, torch
class Samples(torch.utils.data.IterableDataset):
    def __iter__(self):
        return (time.sleep(0.03) or torch.zeros(1) for _ in range(30))
model, x = torch.nn.Linear(4, 4).cuda(), torch.empty(4, 4, device="cuda")
for _ in torch.utils.data.DataLoader(Samples()):
    model(x)
    first = globals().get("first") or torch.cuda.current_stream().record_event()
print(first.query(), flush=True)
__import__("os")._exit(0)
"""
    write(tmp_path, train=program)
    done, report = watch(tmp_path, scenario="a100 kernel_us=60000000")
    assert (done.stdout, report["findings"], report["verdict"]) == ("False\n", [], "ok")


def test_inference_that_waits_for_a_function_and_keeps_its_outputs(tmp_path):
    due = write(tmp_path, train=samples.SLOW_AND_LEAKING, logger=samples.LOGGER)
    done, report = watch(tmp_path, flags=["--strict"], scenario="a100 utilization=10,80 utilization_step_s=0.2")
    assert (found(report), loops(report), done.returncode) == (due, [(None, "forward", 100)], 1)
    # The last reading can fall in the middle of a step, which is one in some eighty.
    rate = re.search(r"by (\d+) KiB a step", evidence(report, "memory-growth"))
    assert int(rate[1]) == pytest.approx(256, rel=0.04)
    assert "between idle and busy" in evidence(report, "input-bound")


def test_drift_and_a_running_sum_of_graphs_in_a_module(tmp_path):
    due = write(tmp_path, train=samples.DRIFTING)
    _, report = watch(tmp_path, sys.executable, "-m", "train")
    assert found(report) == due
    assert "`total` keeps tensors" in evidence(report, "memory-growth")


def test_torchrun_gives_one_report_that_names_the_straggler_and_takes_no_worker_for_a_rank(tmp_path):
    due = write(tmp_path, train=samples.RANKS)
    torchrun = [os.path.join(os.path.dirname(sys.executable), "torchrun"), "--nproc-per-node=2", "--rdzv-backend=c10d"]
    loopback = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    _, report = watch(tmp_path, *torchrun, *loopback, "train.py", GLOO_SOCKET_IFNAME="lo")
    assert (found(report), loops(report)) == (due, [(0, "optimizer", 40), (1, "optimizer", 40)])
    assert report["findings"][0]["title"] == "Rank 1 holds the others up"


def test_torch_compiles_the_same_graphs_and_an_error_keeps_its_traceback(tmp_path):
    write(tmp_path, train=samples.COMPILED)
    done, report = watch(tmp_path)
    plain = alone(tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (1, plain.stdout, plain.stderr)
    assert "'unique_graphs': 1" in plain.stdout
    assert (found(report), loops(report)) == ({("not-environment", None, None)}, [(None, "optimizer", 20)])


@pytest.mark.parametrize(
    ("dataset", "said"),
    [("Moving()", "workers use it at train.py:7"), ("torch.ones(4, 4, device='cuda')", "forked here")],
)
def test_workers_that_use_cuda_after_a_fork(tmp_path, dataset, said):
    program = f"""
import torch
class Moving:
    def __len__(self):
        return 4
    def __getitem__(self, index):
        return torch.ones(4).cuda()
torch.cuda.init()
for batch in torch.utils.data.DataLoader({dataset}, num_workers=1):  # here: fork-after-cuda
    pass
"""
    due = write(tmp_path, train=program)
    _, report = watch(tmp_path, scenario="a100")
    assert found(report) == due
    assert said in evidence(report, "fork-after-cuda")


@pytest.mark.parametrize(
    ("start", "rule"),
    [
        ("device = 'cuda' if torch.cuda.is_available() else 'cpu'", "unguarded-cuda"),
        ("print(torch.cuda.is_available())", "gpus-hidden"),
    ],
)
def test_a_call_of_cuda_is_the_programs_fault_only_if_it_falls_back_to_the_cpu(tmp_path, start, rule):
    write(tmp_path, train=f"import torch\n{start}\ntorch.ones(1).cuda()\n")
    _, report = watch(tmp_path, scenario="a100", CUDA_VISIBLE_DEVICES="")
    assert lab.alarms(report) == [rule]


@pytest.mark.parametrize(
    ("ending", "name"), [("os.kill(os.getpid(), 9)", "SIGKILL"), ("ctypes.string_at(0)", "SIGSEGV")]
)
def test_a_kill_or_a_crash_still_gives_the_findings(tmp_path, ending, name):
    program = f"""
import ctypes, os, resource, time, torch
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def batches():
    while True:
        time.sleep(0.03)
        yield torch.ones(4)
model = torch.nn.Linear(4, 4)
for step, batch in enumerate(batches()):  # here: input-bound
    model(batch)
    if step == 50:
        {ending}
"""
    due = write(tmp_path, train=program)
    done, report = watch(tmp_path)
    assert (found(report), done.returncode) == (due, -signal.Signals[name])
    assert name == "SIGKILL" or report["facts"]["run"]["failure"]["location"]["line"] == 12


def test_a_fault_in_the_watcher_never_reaches_the_program_and_the_programs_own_signal_does(tmp_path):
    program = """
import signal, torch
class Odd(torch.nn.Linear):
    def parameters(self, recurse=True):
        raise KeyError
class Interrupted(torch.nn.Linear):
    def parameters(self, recurse=True):
        signal.raise_signal(signal.SIGALRM)
def deadline(*_):
    raise TimeoutError
signal.signal(signal.SIGALRM, deadline)
print(len(Odd(2, 3)(torch.ones(2))))
try:
    Interrupted(2, 3)(torch.ones(2))
except TimeoutError:
    print("timed out")
"""
    write(tmp_path, train=program)
    done = lab.run("run", sys.executable, "train.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "3\ntimed out\n")
    assert "KeyError in _measure" in " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("package", "program", "scenario", "steps"),
    [
        ("accelerate", samples.TRAINER, None, 10),
        ("lightning", samples.LIGHTNING, "a100", 30),
        ("sacred", samples.SACRED, None, 1500),
    ],
    ids=["transformers", "lightning", "sacred"],
)
def test_inside_a_framework(tmp_path, package, program, scenario, steps):
    if not (lab.SITE / package).exists():
        lab.unavailable(f"needs {package}")
    due = write(tmp_path, train=program)
    done, report = watch(tmp_path, scenario=scenario, HF_HUB_OFFLINE=1)
    assert (done.returncode, found(report), loops(report)[0][2]) == (0, due, steps)
