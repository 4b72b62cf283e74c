"""What made-up Windows laptops, Macs, Jetsons and virtual GPUs are told."""

import pytest

from envdoctor.diagnosis.per_gpu import spans
from envdoctor.machine import Patient
from envdoctor.model.facts import Gpu
from tests.machines import (
    DROP,
    NO_GPU,
    NO_TORCH,
    WINDOWS,
    alarms,
    bus,
    cards,
    failed,
    gpu,
    init,
    machine,
    ran,
    report,
    stage,
    torch,
    words,
)
from tests.sources.paste.samples import explained

MAC = NO_GPU | torch("2.14.1", None) | {"machine": {"os": "macos", "arch": "aarch64", "apple_silicon": True}}
NO_MPS = {
    "stages": [stage("import"), stage("available")],
    "live": {"available": False, "mps_error": "The MPS backend is supported on macOS 14.0+."},
}
LAPTOP = "NVIDIA GeForce RTX 3050 Laptop GPU"
DESKTOP = [{"pid": 4, "program": "explorer.exe", "compute": True}]


def test_a_mac_whose_gpu_works():
    result = report(MAC, ran(), {"live": {"available": True, "backend": "mps"}})
    assert (result.findings, result.headline) == ([], "PyTorch runs on the GPU")


@pytest.mark.parametrize(
    ("change", "severity", "said"),
    [
        ({}, "warning", "Update macOS"),
        ({"options.require_gpu": True}, "error", "macOS 14.0+"),
        ({"machine.arch": "x86_64"}, "warning", "built for arm64"),
        (torch("1.11.0", None), "warning", "pip install --upgrade torch"),
    ],
)
def test_a_mac_whose_gpu_does_not_is_not_told_to_find_an_nvidia_one(change, severity, said):
    (finding,) = report(MAC, NO_MPS, change).findings
    assert (finding.id, finding.severity, len(finding.fixes)) == ("mps-unavailable", severity, 1)
    assert said in words(finding)


def test_a_mac_without_torch_and_an_intel_mac():
    assert [finding.id for finding in report(MAC, NO_TORCH).findings] == ["torch-missing"]
    assert [finding.id for finding in report(MAC, NO_MPS, {"machine.apple_silicon": False}).findings] == ["no-gpu"]


@pytest.mark.parametrize(
    ("model", "severity", "said"),
    [("wddm", "warning", "Task Manager"), (None, "warning", "Task Manager"), ("tcc", "error", "explorer.exe")],
)
def test_under_wddm_full_memory_stops_nothing_and_no_bystander_is_blamed(model, severity, said):
    full = gpu(name=LAPTOP, capability="8.6", memory_mib=4096, free_mib=200, processes=DESKTOP, driver_model=model)
    (finding,) = report(WINDOWS, cards(full)).findings
    assert (finding.id, finding.severity) == ("gpu-busy", severity)
    assert said in words(finding) and ("explorer" in words(finding)) == (model == "tcc")


@pytest.mark.parametrize(
    ("name", "gen", "expected"),
    [(LAPTOP, 4, []), ("GeForce MX450", 4, []), (LAPTOP, 1, ["pcie-degraded"]), ("RTX 3050", 4, ["pcie-degraded"])],
)
def test_a_laptops_lanes_are_no_fault(name, gen, expected):
    trial = {"device": "cuda:0", "copy_gbps": 0.8, "link": {"gen": gen, "width": 4, "max_gen": 4, "max_width": 16}}
    assert alarms(report(cards(gpu(name=name)), ran(), {"live.devices": [trial]})) == expected


def test_links_that_are_alike_are_named_once_whatever_each_measured():
    link = {"gen": 4, "width": 1, "max_gen": 4, "max_width": 16}
    trials = [{"device": f"cuda:{at}", "copy_gbps": 1 + at / 10, "link": link} for at in range(4)]
    (finding,) = report(cards(*map(gpu, range(4))), ran(), {"live.devices": trials}).findings
    assert len(finding.evidence) == 1 and "likewise GPUs 1-3" in finding.evidence[0]


@pytest.mark.parametrize("status", [4, 9, 28])
def test_a_card_that_is_disabled_in_windows(status):
    result = report(WINDOWS, bus("10de", "25a2"), init(100), {"gpus": DROP, "driver.nvml_status": status})
    assert alarms(result) == ["driver-not-loaded"] and "Device Manager" in words(result.findings[0])


def test_a_running_driver_that_found_no_gpu():
    nvml = {"gpus": DROP, "driver.nvml_status": 28, "driver.module.loaded": True}
    assert "has not taken the GPU" in report(bus("10de", "25a2"), init(100), nvml).findings[0].title


def test_an_abort_on_windows_keeps_what_it_printed():
    died = {
        "stages": [stage("import", "crashed", error="exit status 3")],
        "probes": {"live": {"outcome": "crashed", "detail": "exit status 3", "output": "OMP: Error #179"}},
    }
    assert "exit status 3, after printing: OMP: Error #179" in words(report(WINDOWS, died).findings[0])


def test_a_crash_under_a_windows_path_is_one_of_the_import():
    text = 'Fatal Python error: Segmentation fault\n  File "C:\\env\\Lib\\site-packages\\torch\\__init__.py", line 9\n'
    assert alarms(explained(text)) == ["native-crash"]


def test_a_jetsons_gpu_is_one_gpu_although_nvml_gives_no_address():
    orin = {"index": 0, "name": "Orin (nvgpu)", "uuid": "GPU-1"}
    device = {"name": "Orin", "capability": "8.7", "bus_id": "0000:00:00.0"}
    (seen,) = Patient(machine({"gpus": [orin], "driver.libcuda.devices": [device]})).visible
    assert (seen.uuid, seen.capability) == ("GPU-1", "8.7")


def test_a_jetson_is_not_told_to_load_the_desktops_module():
    jetpack5 = {"machine.jetson": True, "gpus": DROP, "driver.nvml_status": 12, "driver.module.loaded": False}
    assert alarms(report(jetpack5, init(801))) == ["cuda-failed"]


@pytest.mark.parametrize(("status", "said"), [(8, "plug in all"), (11, "interrupts"), (16, "needs a reset")])
def test_nvmls_reason_for_a_lost_gpu(status, said):
    result = report(init(100), {"gpus": [{"index": 0, "lost": True, "nvml_status": status}]})
    assert alarms(result) == ["gpu-lost"] and said in words(result.findings[0])


@pytest.mark.parametrize(
    ("change", "severity"),
    [(ran(), "warning"), (init(102), "error"), (failed("context", "CUDA error: operation not supported", 0), "error")],
)
def test_an_unlicensed_vgpu_is_an_error_once_cuda_refuses(change, severity):
    (finding,) = report(cards(gpu(vgpu_licensed=False)), change).findings
    assert (finding.id, finding.severity) == ("vgpu-unlicensed", severity)


def test_gpus_with_the_same_fault_are_named_once_and_an_odd_one_apart():
    counts = [1, 1, 0, 1, 1, 7, 1]
    (finding,) = report(cards(*(gpu(at, "A100", ecc_uncorrected=count) for at, count in enumerate(counts)))).findings
    assert [line.partition(" uncorrected")[0] for line in finding.evidence] == [
        "GPU 0 (A100; likewise GPUs 1, 3-4, 6) has had 1",
        "GPU 5 (A100) has had 7",
    ]
    assert [line.rpartition(" ")[2] for line in finding.fixes[-1].commands] == ["0,1,3,4,6", "5"]
    assert spans(map(Gpu, range(16))) == "0-15"


def test_a_mac_has_its_gpu_before_anything_is_launched():
    assert "  GPU      Apple GPU\n" in str(report(MAC, {"options.quick": True}))


def test_a_laptop_that_has_switched_its_gpu_off():
    off = WINDOWS | bus("8086", "a7a0") | {"gpus": DROP, "driver.nvml_status": 9}
    assert "switch that on" in words(report(off, init(100)).findings[0])
    assert "switch that on" not in words(report(off, NO_GPU).findings[0])


def test_an_intel_python_on_a_mac_has_wheels_only_up_to_3_12():
    intel = MAC | NO_TORCH | {"machine.arch": "x86_64"}
    (finding,) = report(intel, {"python.version": "3.13.1"}).findings
    assert finding.id == "python-unsupported" and "--python 3.12" in words(finding)
    assert alarms(report(intel, {"python.version": "3.12.1"})) == ["torch-missing"]
