"""The NVML and libcuda probes with the real bindings, over simulated drivers of several ages and kinds."""

import os

import pytest

from probes import nvml, pci
from tests import lab


def facts(python, scenario, **variables):
    return lab.check(python, "--quick", inside=lab.simulated(scenario), **variables)["facts"]


@pytest.mark.parametrize("driver", ["418.87.00", "470.256.02", "535.54.03", "580.65.06"])
def test_processes_whichever_version_of_the_call_the_driver_has(cuda_python, driver):
    (gpu,) = facts(cuda_python, f"a100 driver_version={driver} processes=11,22,33 used_mib=900")["gpus"]
    assert gpu["processes"] == [
        {"pid": pid, "program": "python", "memory_mib": 300, "compute": True} for pid in (11, 22, 33)
    ]


def test_processes_if_the_driver_drops_the_first_version(cuda_python):
    (gpu,) = facts(cuda_python, "a100 processes=11 nvml_unsupported=nvmlDeviceGetComputeRunningProcesses")["gpus"]
    assert [process["pid"] for process in gpu["processes"]] == [11]


def test_wddm_and_a_name_that_is_not_utf8(cuda_python):
    name = os.fsdecode("C:\\用户\\game.exe".encode("gbk"))
    (gpu,) = facts(cuda_python, f"a100 wddm=yes processes=11 used_mib=900 process_name={name}")["gpus"]
    assert (gpu["driver_model"], gpu["processes"]) == ("wddm", [{"pid": 11, "program": "game.exe", "compute": True}])


def test_the_temperature_once_its_deprecated_call_is_gone(cuda_python):
    (gpu,) = facts(cuda_python, "a100 temperature_c=71 nvml_unsupported=nvmlDeviceGetTemperature")["gpus"]
    assert gpu["temperature_c"] == 71


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ("", None),
        ("mig=yes", 0),
        ("mig=yes mig_instances=3", 3),
        ("mig=yes mig_instances=3 nvml_unsupported=nvmlDeviceGetMigDeviceHandleByIndex", None),
        ("mig=yes mig_instances=3 nvml_unsupported=nvmlDeviceGetMaxMigDeviceCount", None),
    ],
)
def test_mig_has_no_instance_only_if_nvml_says_so(cuda_python, scenario, expected):
    assert facts(cuda_python, f"a100 {scenario}")["gpus"][0].get("mig_instances") == expected


def test_gpus_that_differ_only_in_a_long_pci_domain(cuda_python):
    found = facts(cuda_python, "a100 gpu_count=2 pci_bus=1 gpu1.pci_domain=65536")
    for devices in (found["gpus"], found["driver"]["libcuda"]["devices"]):
        assert [device["bus_id"] for device in devices] == ["0000:01:00.0", "10000:01:00.0"]


@pytest.mark.parametrize(
    ("text", "expected"), [("0000000F:01:00.0", "000f:01:00.0"), ("0000:3B:00.0", "0000:3b:00.0"), ("", None)]
)
def test_bus_ids(text, expected):
    assert pci.bus_id(text) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("/opt/chrome/chrome --type=gpu --dir=/home/x/secret", "chrome"),
        (r"C:\Users\x\OneDrive - Contoso\env\python.exe", "python.exe"),
        ("", None),
    ],
)
def test_only_the_programs_name_is_kept(command, expected):
    assert nvml.program_name(command) == expected


def test_the_bytes_of_old_bindings():
    assert [nvml._text(answer) for answer in (b"Tesla T4", b"\xf8\x95\xa0\x81", 7)] == ["Tesla T4", None, 7]
