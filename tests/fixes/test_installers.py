import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from envdoctor.machine import Patient
from envdoctor.repair import staging
from tests.machines import NO_GPU, PYTHON, WINDOWS, bus, cards, driver, gpu, package, report, torch

PIP = f"{PYTHON} -m pip"
INDEX = "https://download.pytorch.org/whl"
PASCAL = cards(gpu(capability="6.1"))
VISION = package("torchvision", "0.29.1", build="0.29.1+cu130")


def commands(*changes):
    return report(*changes).findings[0].fixes[0].commands


def test_a_change_of_cuda_major_first_removes_both_owners_of_a_file():
    names = ["nvidia-nccl-cu13", "nvidia-nccl-cu12", "nvidia-cudnn-cu13", "nvidia-ml-py", "nvidia-dali-cu13"]
    packages = [package("torch", "2.14.1"), VISION, *(package(name, "1") for name in names)]
    assert commands(PASCAL, {"packages": packages}) == [
        f"{PIP} uninstall -y nvidia-cudnn-cu13 nvidia-nccl-cu12 nvidia-nccl-cu13",
        f"{PIP} install torch==2.14.1+cu126 torchvision==0.29.1+cu126 --index-url {INDEX}/cu126",
    ]


def test_wheels_stay_within_one_cuda_major():
    installed = torch("2.11.0", "12.8", package("nvidia-nccl-cu12", "2")) | {
        "torch.requires": {"nvidia-nccl-cu12": "==2"}
    }
    assert commands(installed, PASCAL) == [f"{PIP} install torch==2.11.0+cu126 --index-url {INDEX}/cu126"]


def test_an_untagged_build_of_the_same_version_is_removed_first():
    assert commands(torch("2.14.1", None)) == [f"{PIP} uninstall -y torch", f"{PIP} install torch==2.14.1"]


def test_uv_is_told_which_interpreter():
    assert commands(torch("2.14.1", "13.0", installer="uv"), PASCAL) == [
        f"uv pip install --python {PYTHON} torch==2.14.1+cu126 --index-url {INDEX}/cu126"
    ]


@pytest.mark.parametrize(
    ("python", "upgraded"),
    [
        ({"python.pip": "23.0.1"}, True),
        ({"python.pip": "22.3"}, True),
        ({"python.pip": "20.0.2"}, True),
        ({"python.pip": "22.0.2"}, False),
        ({"python.pip": "23.2"}, False),
        ({"python.pip": "23.0.1", "options.installer": "uv"}, False),
        ({"python.externally_managed": True, "python.version": "3.11.2"}, True),
        ({"python.externally_managed": True, "python.version": "3.12.3", "python.pip": "23.0.1"}, False),
    ],
)
def test_a_pip_that_cannot_read_pytorchs_index_is_upgraded_first(python, upgraded):
    assert any(line.endswith("pip install --upgrade pip") for line in commands(PASCAL, python)[:-1]) == upgraded


def test_an_old_pip_will_do_for_pypi():
    assert "--upgrade" not in " ".join(commands(torch("2.14.1", None), {"python.pip": "23.0.1"}))


def test_apply_upgrades_such_a_pip_before_it_downloads(tmp_path):
    result = report(PASCAL, {"python.pip": "23.0.1"})
    first, *_ = staging.stage(result.findings[0].fixes[0].operations, Patient(result.facts), tmp_path)
    assert first.argv[-2:] == ["--upgrade", "pip"]


@pytest.mark.parametrize(
    ("present", "card", "triton"),
    [
        (torch("2.14.1", "13.0"), bus("8086", "e20b"), "triton-xpu"),
        (torch("2.9.1", "13.0"), bus("8086", "e20b"), "pytorch-triton-xpu"),
        (torch("2.9.1", "13.0"), bus("1002", "744c"), "pytorch-triton-rocm"),
    ],
)
def test_a_project_takes_the_triton_of_its_release_from_the_same_index(present, card, triton):
    project = {"python.project": {"tool": "uv", "file": "/app/pyproject.toml"}}
    assert report(NO_GPU, present, card, project).findings[0].fixes[0].edit.lines[-1].startswith(f"{triton} = ")
    assert "triton" not in str(report(PASCAL, present, project).findings[0].fixes[0])


def test_an_environment_without_pip_gets_it_first():
    assert commands(PASCAL, {"python.has_pip": False})[0] == f"{PYTHON} -m ensurepip"


@pytest.mark.parametrize(
    "owner",
    [
        {"python.externally_managed": True},
        torch("2.14.1", "13.0", sass=["75"], installer="conda") | {"options.installer": "pip"},
    ],
)
def test_what_the_system_or_conda_installed_is_left_alone(owner):
    assert commands(PASCAL, owner) == [
        f"{PYTHON} -m venv torch-env",
        f"torch-env/bin/python -m pip install torch==2.14.1+cu126 --index-url {INDEX}/cu126",
    ]


def test_an_old_release_takes_numpy_down_with_it_and_its_dependencies_from_pypi():
    changes = torch("1.12.1", "10.2", package("numpy", "1.21.0")), {"python.version": "3.9.1"}
    assert commands(*changes) == [f"{PIP} install torch==1.12.1+cu116 'numpy<2' --extra-index-url {INDEX}/cu116"]


def test_powershell_needs_the_call_operator_for_a_quoted_program():
    path = {"python.executable": r"C:\My Env\python.exe"}
    assert commands(WINDOWS, path, PASCAL)[0].startswith(r'& "C:\My Env\python.exe" -m pip install')


def test_a_newer_driver_is_the_second_choice_and_is_not_offered_where_it_drops_the_gpu():
    old = driver("535.54.03", "12.2")
    assert report(old).findings[0].fixes[1].commands == ["sudo apt install nvidia-driver-580", "sudo reboot"]
    kepler = cards(gpu(capability="3.7")), driver("470.82.01", "11.4"), torch("2.2.2", "12.1", sass=["37"])
    assert [fix.install.variant for fix in report(*kepler).findings[0].fixes] == ["cu118"]


@pytest.mark.parametrize(
    ("gpus", "visible", "variables", "expected"),
    [
        # CUDA puts the faster, busy GPU first.
        ([gpu(0, "T4", "7.5"), gpu(1, free_mib=10)], [1, 0], {}, "0"),
        # The freest, even if it is hidden at present.
        ([gpu(0, free_mib=10), gpu(1, free_mib=9000), gpu(2)], [0], {"CUDA_VISIBLE_DEVICES": "0"}, "2"),
        # CUDA does not count a lost GPU.
        ([gpu(0, lost=True), gpu(1), gpu(2)], [1, 2], {}, "0,1"),
        ([gpu(0, mig_instances=0), gpu(1, free_mib=10), gpu(2)], [1, 2], {}, "1"),
        # Never a GPU that the scheduler did not give.
        ([gpu(0, free_mib=10), gpu(1)], [0], {"CUDA_VISIBLE_DEVICES": "0", "SLURM_JOB_ID": "1"}, None),
        ([gpu(0, free_mib=10), gpu(1, "GT 1030", "6.1")], [0], {"CUDA_VISIBLE_DEVICES": "0"}, None),
    ],
)
def test_another_gpu_is_named_by_cudas_own_count(gpus, visible, variables, expected):
    found = commands(cards(*gpus, visible=visible), {"environment": variables, "options.shell": "fish"})
    chosen = ["set -gx CUDA_DEVICE_ORDER PCI_BUS_ID", f"set -gx CUDA_VISIBLE_DEVICES {expected}"]
    assert found == (chosen if expected else ["nvidia-smi"])


def wheel(folder, version):
    path = folder / f"torch-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as file:
        info = f"torch-{version}.dist-info"
        file.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n")
        file.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        file.writestr(f"{info}/RECORD", "")
    return path


@pytest.mark.installers
@pytest.mark.skipif(os.name == "nt", reason="runs the commands in sh")
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_real_installer_replaces_the_variant_even_when_its_index_offers_both(installer, empty, tmp_path):
    cpu = wheel(tmp_path, "2.13.0+cpu")
    wheel(tmp_path, "2.13.0")
    (tmp_path / "uv.toml").write_text(f'no-index = true\nno-cache = true\nfind-links = ["{tmp_path}"]\n')
    variables = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(tmp_path),
    }
    subprocess.run([sys.executable, "-m", "pip", "--python", empty.python, "install", cpu], check=True, env=variables)
    python = {"python.executable": str(empty.python), "python.has_pip": False}
    for command in commands(torch("2.13.0+cpu", None, installer=installer), python):
        subprocess.run([shutil.which("sh"), "-c", command], check=True, env=variables, cwd=tmp_path)
    assert [path.name for path in empty.site.glob("torch-*")] == ["torch-2.13.0.dist-info"]
