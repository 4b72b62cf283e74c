"""bench-transfer must measure what the simulator was set to. The rates are low, so that the host can keep up."""

import json
import subprocess

import pytest

from envdoctor.render.views.benchmark import RECIPES
from tests import lab

# Large copies take their time and move no data.
FAST = "skip_copy_above_mib=4"
FACTORY = """
import torch
def make():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8))
    model[1].weight = model[0].weight
    return model.cuda()
def broken():
    raise KeyError("no such checkpoint")
def other():
    return 3
"""


def bench(python, scenario, *flags, **options):
    return lab.check(python, *flags, command="bench-transfer", inside=lab.simulated(scenario), **options)


def test_each_gpus_own_rates_and_the_copies_between_them(cuda_python):
    rates = "gpu0.pinned_gbps=1 gpu0.pageable_gbps=0.6 gpu1.pinned_gbps=0.5 gpu1.pageable_gbps=0.25 peer_gbps=0.4"
    report = bench(
        cuda_python,
        f"a100 gpu_count=2 pcie_gen_max=3 pcie_width_max=2 skip_copy_above_mib=16 {rates}",
        "--device",
        "all",
    )
    for result, pinned, pageable in zip(report["benchmarks"], (1, 0.5), (0.6, 0.25), strict=True):
        expected = {"h2d_pinned": pinned, "d2h_pinned": pinned, "h2d_pageable": pageable, "d2h_pageable": pageable}
        # A busy machine can only slow a copy down. benchmarks/transfers.py shows how close the rates come.
        assert all(0 < result["gbps"][name] <= 1.01 * rate for name, rate in expected.items())
        assert result["gbps"]["link_limit"] == 1.97
        assert result["model"] == {"name": "densenet121", "tensors": 727, "bytes": 32_250_984, "parameters": 7_978_856}
        assert result["seconds"]["warm_transfer"] >= 32_250_984 / pageable / 1e9
        # The pinned copies are queued, so only a wait on the right device makes them take this long.
        assert result["alternatives"][0]["seconds"]["median"] >= 32_250_984 / pinned / 1e9
        assert [(peer["intact"], peer["gbps"] <= 0.404) for peer in result["peers"]] == [(True, True)]
    first, second = ([way["setup"] for way in result["alternatives"]] for result in report["benchmarks"])
    assert first == second


@pytest.mark.parametrize(
    ("scenario", "phase", "rule"),
    [
        ("jit-stall jit_s=5", "first_kernel", "slow-first-kernel"),
        ("a100 persistence=no cuda_init_s=2 context_s=3", "context", "persistence-off"),
    ],
)
def test_a_delay_lands_in_its_own_phase(cuda_python, scenario, phase, rule):
    report = bench(cuda_python, f"{scenario} {FAST}", "--model", "1MB")
    seconds = report["benchmarks"][0]["seconds"]
    assert seconds[phase] >= 5
    assert max(seconds.keys() - {"import"}, key=seconds.get) == phase
    assert lab.alarms(report) == [rule]


def test_at_the_deadline_it_names_the_phase_and_keeps_the_rest(cuda_python):
    report = bench(cuda_python, "jit-stall jit_s=600", "--timeout", "25", CUDA_CACHE_DISABLE="1")
    (result,) = report["benchmarks"]
    assert (set(result["seconds"]), result["stalled"]["phase"]) == ({"import", "context"}, "first_kernel")
    assert "compiled again on every run" in " ".join(report["findings"][0]["evidence"])


@pytest.mark.parametrize(
    ("scenario", "flags", "expected"),
    [
        (f"rtx5090 {FAST}", "", []),
        ("pcie-x1", "--repeat 2", ["pcie-degraded"]),
        (f"a100 pinned_gbps=1 {FAST}", "--repeat 1", ["transfer-slow"]),
        (
            "a100 gpu_count=2 pcie_gen_max=2 pcie_width_max=2 gpu1.peer_corrupt=yes",
            "--device all --repeat 1",
            ["p2p-broken"],
        ),
        (f"a100 gpu_count=2 gpu0.used_mib=40300 {FAST}", "--device 1", []),
    ],
)
def test_verdicts(cuda_python, scenario, flags, expected):
    assert lab.alarms(bench(cuda_python, scenario, *flags.split())) == expected


@pytest.mark.parametrize(
    ("scenario", "rule"), [("no-driver", "no-gpu"), ("driver535", "driver-too-old"), ("gtx1080", "gpu-too-old")]
)
def test_without_a_working_gpu_there_is_a_diagnosis_and_no_figure(cuda_python, scenario, rule):
    report = bench(cuda_python, scenario)
    assert (lab.alarms(report), report["verdict"], report["benchmarks"]) == ([rule], "error", [])


def test_the_cpu_is_labelled_and_its_verdict_ignores_cuda(cuda_python):
    report = bench(cuda_python, "driver535", "--device", "cpu", "--model", "8MB", "--repeat", "2")
    (result,) = report["benchmarks"]
    assert (report["verdict"], result["device"], set(result["gbps"])) == ("ok", "cpu", {"host"})
    assert result["warm_transfer"]["samples"] == 2 and "not to a GPU" in report["headline"]


def test_on_a_shared_gpu_the_buffers_fit_and_the_figures_carry_a_warning(cuda_python):
    scenario = f"a100 memory_mib=2048 reserved_mib=0 used_mib=1100 processes=9 utilization=80 {FAST}"
    (result,) = bench(cuda_python, scenario)["benchmarks"]
    assert result["shared"] and "Others are using this GPU" in result["notes"][0]
    assert result["curves"]["h2d_pinned"][-1]["bytes"] == 64 << 20


def test_a_factory_and_a_real_safetensors_file(cuda_python, tmp_path):
    (tmp_path / "mine.py").write_text(FACTORY)
    save = "import safetensors.numpy as s, numpy; s.save_file({'w': numpy.ones((3, 5), 'float16')}, 'w.safetensors')"
    subprocess.run([cuda_python, "-c", save], cwd=tmp_path, check=True)
    for model, expected in (("mine:make", (8, 64 + 4 * 8)), ("w.safetensors", (1, 15))):
        (result,) = bench(cuda_python, f"a100 {FAST}", "--model", model, cwd=tmp_path)["benchmarks"]
        assert (result["model"]["tensors"], result["model"]["parameters"]) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model vgg", "--model vgg: not known"),
        ("--model gone.safetensors", "No such file"),
        ("--model mine:broken", "raised KeyError: 'no such checkpoint'"),
        ("--model mine:other", "not a torch.nn.Module"),
        ("--model yours:make", "No module named 'yours'"),
        ("--model 100GB", "takes 100.0 GB, and cuda:0 has 42.0 GB free"),
        ("--device tpu", "--device tpu: not known"),
        ("--device cuda:1", "the last is cuda:0"),
        ("--device mps", "finds no such device"),
        ("--repeat 0", "--repeat must be"),
    ],
)
def test_bad_input_gets_one_line(cuda_python, tmp_path, arguments, message):
    (tmp_path / "mine.py").write_text(FACTORY)
    done = lab.run(
        "bench-transfer", "--python", cuda_python, *arguments.split(), inside=lab.simulated("a100"), cwd=tmp_path
    )
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert message in done.stderr


def test_the_lines_that_are_shown_really_move_a_model(cuda_python):
    code = """
import json, sys, torch
for lines in json.loads(sys.argv[1]).values():
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    before = {name: t.clone() for name, t in model.state_dict().items()}
    exec("\\n".join(lines), {"torch": torch, "model": model, "DEVICE": "cuda:0"})
    after = model.state_dict()
    print(all(t.is_cuda and torch.equal(t.cpu(), before[name].to(t.dtype)) for name, t in after.items()))
"""
    command = [*lab.simulated("a100"), cuda_python, "-c", code, json.dumps(RECIPES)]
    assert subprocess.check_output(command, env=lab.environment(), text=True).split() == ["True"] * 3


def test_the_terminal_report_fits_80_columns_in_ascii(cuda_python):
    inside = lab.simulated(f"a100 copy_latency_us=200 {FAST}")
    text = lab.run("bench-transfer", "--python", cuda_python, inside=inside, PYTHONIOENCODING="ascii").stdout
    assert "Fastest here: one flat buffer" in text and "256 MiB" in text and "#####" in text and "\\u" not in text
    assert max(map(len, text.splitlines())) <= 80


def test_a_gpu_inside_the_processor_has_the_hosts_memory_and_no_link(cuda_python):
    report = bench(cuda_python, f"a100 memory_kind=integrated cached_mib=41000 pcie_width=1 {FAST}", "--model", "1MB")
    (result,) = report["benchmarks"]
    assert lab.alarms(report) == []
    assert result["seconds"]["warm_transfer"] and "link_limit" not in result["gbps"]


def test_the_desktops_programs_do_not_make_a_gpu_shared_under_wddm(cuda_python):
    (result,) = bench(cuda_python, f"a100 wddm=yes processes=4,8 {FAST}", "--model", "1MB")["benchmarks"]
    assert result["gbps"]["h2d_pinned"] and "shared" not in result
