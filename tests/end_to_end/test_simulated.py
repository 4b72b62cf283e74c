"""The real command, the real CUDA build of torch and the real pynvml, over a simulated driver."""

import html
import json
import socket

import pytest

from tests import lab

SPARSE = "nvml_unsupported=nvmlDeviceGetMemoryInfo,nvmlDeviceGetPciInfo_v3,nvmlDeviceGetCurrPcieLinkWidth"


@pytest.mark.parametrize(
    ("scenario", "flags", "variables", "expected"),
    [
        ("rtx5090", "", {}, None),
        ("a100 name=L4 capability=8.9 pcie_width=8", "", {}, None),
        (f"a100 {SPARSE}", "", {}, None),
        ("a100 missing=libnvidia-ml", "", {}, None),
        ("a100 gpu_count=2 gpu0.ecc_uncorrected=1", "", {"CUDA_VISIBLE_DEVICES": "1"}, None),
        ("a100 gpu_count=16", "--quick", {}, None),
        ("no-driver", "--require-gpu", {}, "no-gpu"),
        ("driver535", "", {}, "driver-too-old"),
        ("gtx1080", "", {}, "gpu-too-old"),
        ("gtx1080", "--quick", {}, "gpu-too-old"),
        ("v100-driver418", "--quick", {}, "gpu-too-old"),  # whose NVML is older than the bindings
        ("a100 capability=13.0", "", {}, "gpu-too-new"),
        ("error802", "", {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}, "fabric-manager"),
        ("error804 driver_version=580.65.06 cuda_version=13.2", "--quick", {}, "driver-compat-conflict"),
        ("error999", "", {}, "driver-wedged"),
        ("version-mismatch", "--quick", {}, "driver-library-mismatch"),
        ("stub-library", "--quick", {}, "driver-stub"),
        ("a100 missing=libcuda", "--quick", {}, "driver-missing"),
        ("exclusive", "", {}, "gpu-busy"),
        ("mig-empty", "--quick", {}, "gpu-busy"),
        ("a100 lost=yes", "--quick", {}, "gpu-lost"),
        ("hang", "--quick --timeout 5", {}, "driver-hang"),
        ("crash", "", {}, "native-crash"),
        ("jit-stall jit_s=600", "--timeout 25", {}, "slow-first-kernel"),
        ("slow-context", "", {}, "persistence-off"),
        ("a100 throttle=0x48", "--quick", {}, "gpu-throttled"),
        ("a100 ecc_uncorrected=2", "--quick", {}, "gpu-memory-errors"),
        ("pcie-x1", "", {}, "pcie-degraded"),
        ("a100 gpu_count=2", "", {"CUDA_VISIBLE_DEVICES": "0,0"}, "gpus-hidden"),
        ("a100 cuda_init=304", "", {}, "cuda-failed"),
        ("a100 mig=yes mig_instances=2", "", {}, None),
        ("a100 mig=yes mig_instances=2", "--quick", {"CUDA_VISIBLE_DEVICES": "MIG-0bad"}, "gpus-hidden"),
        ("a100 memory_kind=coherent cached_mib=40000 pcie_width=1", "", {}, None),
        ("a100 memory_kind=coherent used_mib=40200 processes=77", "--quick", {}, "gpu-busy"),
        ("a100 vgpu=licensed", "--quick", {}, None),
        ("a100 vgpu=unlicensed", "--quick", {}, "vgpu-unlicensed"),
        ("a100 nvml_error=999", "--quick", {}, None),
        ("a100 nvml_error=8 lost=yes", "--quick", {}, "gpu-lost"),
        ("a100 throttle_once=8", "--quick", {}, None),
    ],
)
def test_scenarios(cuda_python, scenario, flags, variables, expected):
    report = lab.check(cuda_python, *flags.split(), inside=lab.simulated(scenario), **variables)
    assert lab.alarms(report) == ([expected] if expected else [])
    assert report["findings"][0]["fixes"] if expected else report["verdict"] == "ok"


def test_every_stage_runs_on_every_gpu(cuda_python):
    facts = lab.check(cuda_python, inside=lab.simulated("two-gpus pcie_gen_idle=1 pageable_gbps=0.1"))["facts"]
    stages = ["context", "kernel", "matmul", "convolution", "round-trip", "transfer", "link"]
    for device in (0, 1):
        assert [
            stage["name"] for stage in facts["stages"] if stage.get("device") == device and stage["outcome"] == "ok"
        ] == stages
    first, second = facts["live"]["devices"]
    assert (first["name"], first["link"]["gen"], second["name"], second["link"]["gen"]) == (
        "NVIDIA A100-PCIE-40GB",
        4,
        "Tesla T4",
        3,
    )
    assert first["round_trip"] and first["transfer_seconds"] >= first["transfer_bytes"] / 0.1e9
    assert any(path.endswith("libcudnn.so.9") for path in facts["live"]["libraries"])


def test_a_nearly_full_gpu_is_left_alone_and_the_fix_selects_the_free_one(cuda_python):
    machine = lab.simulated("two-gpus gpu1.used_mib=39500 gpu1.processes=77")
    report = lab.check(cuda_python, inside=machine)
    assert not [stage for stage in report["facts"]["stages"] if stage.get("device") == 0]
    assert "process 77" in " ".join(report["findings"][0]["evidence"])
    fixed = ["sh", "-c", "; ".join([*report["findings"][0]["fixes"][0]["commands"], 'exec "$@"']), "sh"]
    after = lab.check(cuda_python, inside=machine + fixed)
    assert (after["verdict"], [gpu["name"] for gpu in after["facts"]["live"]["devices"]]) == ("ok", ["Tesla T4"])


@pytest.mark.parametrize("form", ["json", "markdown", "html"])
def test_a_ticket_holds_nothing_private(cuda_python, tmp_path, form):
    home = tmp_path / "quillfeather"
    variables = {"HOME": home, "USER": "quillfeather", "CUDA_HOME": home / "cuda", "NCCL_AUTH_TOKEN": "zzsecret"}
    arguments = ["--python", cuda_python, "--quick", "--format", form]
    inside = [*lab.simulated("driver535"), "env", *(f"{name}={value}" for name, value in variables.items())]
    ticket, plain = (lab.run(*arguments, *more, inside=inside).stdout for more in ([], ["--no-redact"]))
    for secret in ("quillfeather", "GPU-a0000000", json.dumps(socket.gethostname())):
        assert secret in html.unescape(plain) and secret not in html.unescape(ticket)
    assert "535.261.03" in ticket and "zzsecret" not in plain
