"""What made-up pods, cluster containers and NVSwitch machines are told."""

from typing import NamedTuple

import pytest

from envdoctor.knowledge import driver_recipes
from tests.diagnosis.changes import HOST_ONLY, UNLOADED, benched, copies, old_nccl, trial
from tests.machines import NO_GPU, alarms, bus, cards, driver, env, gpu, init, report, words
from tests.sources.paste.samples import explained

WITH_DEVICES = HOST_ONLY | {"driver.device_nodes": ["nvidia0"], "driver.folders": []}


def inside(container):
    return {"machine.container": container}


def board(device, count=8, switches=None):
    found = [{"vendor": "10de", "device": device, "bus_id": f"0000:0{slot}:00.0"} for slot in range(count)]
    return NO_GPU | {"machine.pci": found, "machine.nvswitches": switches}


def first_fix(*changes):
    (fix, *_) = report(*changes).findings[0].fixes
    return "\n".join([fix.title, *fix.commands, fix.note or ""])


class Row(NamedTuple):
    container: str
    fault: dict
    says: str


@pytest.mark.parametrize(
    "row",
    [
        Row("kubernetes", HOST_ONLY, "nvidia.com/gpu: 1"),
        Row("kubernetes", WITH_DEVICES, "runtimeClassName"),
        Row("kubernetes", WITH_DEVICES | {"driver.folders": ["/usr/local/nvidia/lib64"]}, "in the pod's spec"),
        Row("enroot", WITH_DEVICES, "NVIDIA_VISIBLE_DEVICES=all"),
        Row("apptainer", WITH_DEVICES | env(SLURM_JOB_ID="7"), "--nv`\nThe Slurm job must also have a GPU"),
        Row("podman", WITH_DEVICES, "--device nvidia.com/gpu=all"),
    ],
    ids=lambda row: row.container,
)
def test_each_runtime_gets_its_own_advice(row):
    said = first_fix(row.fault, inside(row.container))
    assert row.says in said and "--gpus all" not in said
    assert row.says not in first_fix(row.fault, inside("docker"))


@pytest.mark.parametrize("container", ["docker", "kubernetes", "enroot", "apptainer"])
@pytest.mark.parametrize(
    "fault", [driver("535.54.03", "12.2"), NO_GPU | bus("10de", "2204"), UNLOADED | {"driver.module.built": False}]
)
def test_no_driver_is_installed_inside_a_container(container, fault):
    assert "apt install" not in words(report(fault, inside(container)).findings[0])
    assert "apt install" in words(report(fault).findings[0])


def test_a_sandbox_that_shows_only_the_devices_and_the_folder():
    sandbox = NO_GPU | {"machine.pci": None, "driver.folders": ["/usr/local/nvidia/lib64"]}
    assert alarms(report(sandbox, {"driver.device_nodes": ["nvidia0"]})) == ["driver-missing"]
    assert alarms(report(sandbox, {"driver.device_nodes": []})) == []


@pytest.mark.parametrize(
    ("folder", "stays"), [("/usr/local/nvidia/lib64", True), ("/usr/lib", True), ("/opt/nccl/lib", False)]
)
def test_the_drivers_folder_stays_on_the_path_even_with_a_wrong_library_in_it(folder, stays):
    fault = old_nccl(f"{folder}/libnccl.so.2", through="LD_LIBRARY_PATH") | env(LD_LIBRARY_PATH=folder)
    assert ("unset LD_LIBRARY_PATH" not in words(report(fault).findings[0])) == stays


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("/usr/lib64-nvidia", "python -m pip uninstall -y nvidia-nccl-cu11 nvidia-nccl-cu12 nvidia-nccl-cu13"),
        ("/usr/local/cuda/lib64:/usr/lib64-nvidia", "export LD_LIBRARY_PATH=/usr/lib64-nvidia"),
        ("/usr/local/cuda/lib64", "unset LD_LIBRARY_PATH"),
    ],
)
def test_a_paste_from_colab_keeps_its_driver(path, command):
    text = f"LD_LIBRARY_PATH={path}\nImportError: /env/torch/lib/libtorch_cuda.so: undefined symbol: ncclCommSplit"
    assert explained(text).findings[0].fixes[0].commands[0] == command


@pytest.mark.parametrize(
    ("machine", "needed"),
    [
        (board("2330", switches=4), True),
        (board("2330"), True),
        (board("2901", switches=0), True),
        (board("2330", switches=0), False),
        (board("2330", count=4), False),
        (board("233b"), False),  # eight H200 NVL are PCIe cards
        (board("1db5"), False),  # a DGX-1 has no switches
    ],
)
def test_which_machines_get_the_fabric_manager_with_the_driver(machine, needed):
    assert ("nvidia-fabricmanager" in first_fix(machine)) == needed


def test_every_distribution_and_container_is_told_of_the_fabric_manager():
    systems = {system for recipe in driver_recipes.load().driver for system in recipe.systems}
    hosts = [
        {"machine.distribution": system, "machine.distribution_version": version}
        for system in systems
        for version in ("9", "10", "12", "20.04", "24.04", "2023")
    ]
    for host in [*hosts, inside("docker"), inside("kubernetes")]:
        (fix,) = report(board("2330", switches=4), host).findings[0].fixes
        assert "fabric manager" in fix.title
        assert not fix.commands or fix.commands[-2] == "sudo systemctl enable nvidia-fabricmanager"


def test_a_newer_driver_for_a_working_board_brings_its_fabric_manager():
    h100s = cards(*(gpu(index, "NVIDIA H100 80GB HBM3", "9.0") for index in range(8)))
    assert "nvidia-driver-580-server nvidia-fabricmanager-580" in words(
        report(h100s, driver("550.90.07", "12.4")).findings[0]
    )
    assert "nvidia-fabricmanager-580" in words(report(h100s, init(802)).findings[0])


def test_a_healthy_p5_is_not_slow():
    gen5 = trial(link={"gen": 5, "width": 16, "max_gen": 5, "max_width": 16}, copy_gbps=9)
    p5 = gen5 | {"options.device": "cuda", "measurements": [copies(14.2)]}
    assert alarms(report(p5)) == []
    assert alarms(report(p5, bus("10de", "2330", uplinks=[]))) == ["transfer-slow"]


def test_a_narrow_link_on_the_way_is_named_beside_the_figures():
    (result,) = report(benched(6), bus("10de", "20f1", uplinks=[{"gen": 3, "width": 8}])).benchmarks
    assert result.notes == ["On the way to the processor, a link of gen 3 x8 allows 7.9 GB/s."]
    assert report(benched(6), bus("10de", "20f1", uplinks=[{"gen": 5, "width": 16}])).benchmarks[0].notes == []


@pytest.mark.parametrize(
    ("gpu_name", "capability", "newest", "expected"),
    [
        ("GB10", "12.1", "12.0", []),
        ("GB10", "12.1", "9.0", ["gpu-too-new"]),
        ("Tesla P40", "6.1", "12.0", ["gpu-too-old"]),
    ],
)
def test_the_warning_about_a_gb10_is_harmless(gpu_name, capability, newest, expected):
    text = (
        f"Found GPU0 NVIDIA {gpu_name} which is of cuda capability {capability}.\n"
        f"    Minimum and Maximum cuda capability supported by this version of PyTorch is\n    (8.0) - ({newest})\n"
    )
    assert alarms(explained(text)) == expected
