"""The real torch under the real command. Starting torch is slow, so each program holds many faults, or none."""

import json
import os
import re
import signal
import subprocess
import sys
from typing import NamedTuple

import msgspec
import pytest

from envdoctor.sources.run import devices
from envdoctor.sources.run.code import Code
from envdoctor.sources.run.records import Raised
from tests import lab
from tests.sources.run import samples
from tests.sources.run.programs import evidence, found, loops, named, watch, write

pytestmark = pytest.mark.usefixtures("cuda_python")

TWO_GPUS = "a100 gpu_count=2 context_s=0"
TORCHRUN = [
    os.path.join(os.path.dirname(sys.executable), "torchrun"),
    *("--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
]
OTHER_PYTHONS = list(filter(None, os.environ.get("ENVDOCTOR_TEST_PYTHONS", "").split(os.pathsep)))


def alone(folder, scenario, python=sys.executable, **variables):
    command = [*map(str, lab.simulated(scenario)), python, "train.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, env=lab.environment(**variables))


def test_each_mistake_is_found_on_its_line_across_files_and_a_ticket_gives_them_again(tmp_path):
    due = write(tmp_path, train=samples.MISTAKES, helpers=samples.HELPERS)
    done, report = watch(tmp_path, scenario=f"{TWO_GPUS} kernel_us=500")
    assert found(report) == due
    assert (done.returncode, loops(report)) == (1, [(None, "optimizer", 20)])
    optimizers = {finding["location"]["line"]: finding for finding in named(report, "optimizer-before-move")}
    assert {line: optimizers[line]["severity"] for line in optimizers} == {11: "info", 13: "error", 29: "error"}
    assert "replaced at helpers.py:4" in optimizers[13]["evidence"][0]
    assert "Of the 32 uploads that were examined, 15 were repeats, of 1 MB" in evidence(report, "repeated-transfer")
    assert "upload at helpers.py:7 is called from train.py:22." in evidence(report, "repeated-transfer")
    assert "is for cuda:0, and the work is on cuda:1" in evidence(report, "wrong-device-sync")
    assert "started at train.py:6" in evidence(report, "late-visible-devices")
    waits = named(report, "wrong-device-sync")
    assert waits[-1]["fixes"][0]["edit"]["lines"] == ["    torch.cuda.synchronize(device)"]
    assert json.loads(lab.run("explain", "--json", tmp_path / "report.json").stdout) == report


def test_look_alikes_are_silent_and_the_gpu_is_asked_for_nothing_more(tmp_path):
    write(tmp_path, train=samples.LOOK_ALIKES)
    done, report = watch(tmp_path, scenario=TWO_GPUS, GPUSIM_TRACE=1)
    assert (found(report), report["verdict"], loops(report)) == (set(), "ok", [(None, "optimizer", 20)])
    assert [(load["index"], load["label"]) for load in report["facts"]["run"]["loads"]] == [(1, "cuda:1")]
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
    assert (done.stdout, found(report), report["verdict"]) == ("False\n", set(), "ok")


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
    _, report = watch(tmp_path, *TORCHRUN, "train.py", GLOO_SOCKET_IFNAME="lo")
    assert (found(report), loops(report)) == (due, [(0, "optimizer", 40), (1, "optimizer", 40)])
    assert report["findings"][0]["title"] == "Rank 1 holds the others up"


def test_each_rank_of_a_job_that_hangs_is_placed_and_the_one_that_the_other_waits_for_comes_first(tmp_path):
    due = write(tmp_path, train=samples.STUCK)
    naming_envdoctor = ["sh", "-c", 'DOCTOR=$PPID exec "$@"', "sh"]
    _, report = watch(tmp_path, *naming_envdoctor, *TORCHRUN, "train.py", GLOO_SOCKET_IFNAME="lo")
    assert (found(report), report["headline"]) == (due, "The program was stuck when it was stopped")
    said = evidence(report, "stalled")
    assert re.search(r"Rank 1 .* step 20, at train.py:10\. Rank 0 .* at train.py:11, in torch.distributed", said)


def test_waits_uploads_and_an_emptied_cache_and_then_an_evaluation_that_runs_out_of_memory(tmp_path):
    due = write(tmp_path, train=samples.WAITING)
    slow_link = "a100 memory_mib=3000 copy_latency_us=400 pageable_gbps=0.5 kernel_us=0 skip_copy_above_mib=1"
    _, report = watch(tmp_path, scenario=slow_link)
    assert (found(report), report["verdict"]) == (due, "error")
    assert re.findall(r"It waits (\d+) times", evidence(report, "frequent-sync")) in (["40", "30"], ["30", "40"])
    assert "uploads 16.0 MiB at a time" in evidence(report, "pageable-upload")
    assert "by 32.0 MiB for each call" in evidence(report, "memory-growth")
    assert "no_grad" in report["findings"][0]["fixes"][0]["title"]


def test_a_function_that_is_compiled_for_every_shape_and_one_that_settles(tmp_path):
    due = write(tmp_path, train=samples.RECOMPILING)
    _, report = watch(tmp_path)
    assert found(report) == due
    assert re.search("`loss_of` was compiled 8 times.*size mismatch.*reached its limit", evidence(report, "recompiles"))


def test_a_model_on_the_cpu_beside_a_gpu_that_works(tmp_path):
    due = write(tmp_path, train=samples.ON_THE_CPU)
    _, report = watch(tmp_path, scenario="a100")
    assert (found(report), report["verdict"]) == (due, "warning")
    assert "Its 16,512 parameters are on the CPU" in evidence(report, "gpu-unused")


def test_a_model_on_the_cpu_for_want_of_a_driver_gets_the_diagnosis_of_check(tmp_path):
    write(tmp_path, train=samples.ON_THE_CPU)
    _, report = watch(tmp_path, scenario="driver535")
    checked = lab.check(sys.executable, "--quick", inside=lab.simulated("driver535"))
    assert lab.alarms(report) == lab.alarms(checked) == ["driver-too-old"]
    assert report["findings"][0]["fixes"][0]["install"] == checked["findings"][0]["fixes"][0]["install"]
    assert "asked for a GPU at train.py:3" in named(report, "gpu-unused")[0]["title"]
    assert report["headline"] == "The program ran on the CPU, because PyTorch cannot use the GPU"


def test_a_crash_on_two_devices_names_what_stayed_behind(tmp_path):
    write(tmp_path, net=samples.TWO_DEVICES, train="import net\nnet.train('attribute')")
    _, report = watch(tmp_path, scenario="a100")
    assert (found(report), report["verdict"]) == ({("not-environment", "net.py", 13)}, "error")
    assert report["findings"][0]["title"] == "`self.mask` stayed on the CPU"
    assert "register_buffer" in report["findings"][0]["fixes"][0]["title"]


def test_each_way_of_leaving_something_behind_is_told_apart(tmp_path):
    """The watcher's description is taken in one process, since starting torch for each would be slow."""
    program = """
import json, sys, net
for case in ("list", "model", "layer", "input", "target"):
    try:
        net.train(case)
    except RuntimeError as error:
        print(json.dumps(sys.modules["_envdoctor_watch.ending"]._describe(error)))
"""
    write(tmp_path, net=samples.TWO_DEVICES, train=program)
    done, _ = watch(tmp_path, scenario="a100")
    named_ones = []
    for line in done.stdout.splitlines():
        (seen,) = devices.left_behind(msgspec.json.decode(line, type=Raised), Code(str(tmp_path), str(tmp_path), {}))
        named_ones.append((seen.case, seen.values.get("module") or seen.values["tensor"]))
    assert named_ones == [
        ("module-unregistered", "Linear"),
        ("module-behind", "model"),
        ("module-behind", "model.heads.0"),
        ("tensor-behind", "x"),
        ("tensor-behind", "batch['y']"),
    ]


@pytest.mark.parametrize("python", [sys.executable, *OTHER_PYTHONS])
def test_a_program_cannot_tell_by_identity_pickle_inspect_warnings_scripting_or_compiling(tmp_path, python):
    write(tmp_path, train=samples.UNNOTICED)
    plain = alone(tmp_path, TWO_GPUS, python)
    if "shapes cannot be multiplied" not in plain.stderr and python != sys.executable:
        pytest.skip("this release of torch lacks something that the program uses")
    done, report = watch(tmp_path, python, "train.py", scenario=TWO_GPUS)
    assert "unique_graphs" in plain.stdout
    assert (done.returncode, done.stdout) == (1, plain.stdout)
    log_prefix = r"(?m)^W\d{4} \S+ \d+"
    assert re.sub(log_prefix, "", done.stderr) == re.sub(log_prefix, "", plain.stderr)
    assert "not-environment" in lab.alarms(report)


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
        ("dtype = 'bfloat16' if torch.cuda.is_available() else 'float16'", "gpus-hidden"),
    ],
)
def test_a_call_of_cuda_is_the_programs_fault_only_if_it_falls_back_to_the_cpu(tmp_path, start, rule):
    write(tmp_path, train=f"import torch\n{start}\ntorch.ones(1).cuda()\n")
    _, report = watch(tmp_path, scenario="a100", CUDA_VISIBLE_DEVICES="")
    assert lab.alarms(report) == [rule]


def test_an_error_of_the_machine_is_diagnosed_by_the_probes(tmp_path):
    write(tmp_path, train="import torch\ntorch.ones(1).cuda()\n")
    _, report = watch(tmp_path, scenario="error802")
    assert (lab.alarms(report), report["facts"]["source"]) == (["fabric-manager"], "run")
    assert report["facts"]["driver"]["libcuda"]["init"] == 802


def test_a_torch_that_kills_the_program_as_it_loads_is_diagnosed_too(tmp_path, install):
    library = install.site / "torch/lib/libc10.so"
    first_part = library.read_bytes()[:100_000]
    library.unlink()
    library.write_bytes(first_part)
    done, report = watch(tmp_path, install.python, "-c", "import torch")
    assert done.returncode < 0
    assert lab.alarms(report)[0] == "install-corrupt"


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


class Framework(NamedTuple):
    package: str
    program: str
    steps: int
    scenario: str | None = None


FRAMEWORKS = {
    "transformers": Framework(package="accelerate", program=samples.TRAINER, steps=10),
    "lightning": Framework(package="lightning", program=samples.LIGHTNING, steps=30, scenario="a100"),
    "sacred": Framework(package="sacred", program=samples.SACRED, steps=1500),
}


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_inside_a_framework(tmp_path, name):
    framework = FRAMEWORKS[name]
    if not (lab.SITE / framework.package).exists():
        lab.unavailable(f"needs {framework.package}")
    due = write(tmp_path, train=framework.program)
    done, report = watch(tmp_path, scenario=framework.scenario, HF_HUB_OFFLINE=1)
    assert (done.returncode, found(report), loops(report)[0][2]) == (0, due, framework.steps)
