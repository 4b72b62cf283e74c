"""Machines that raise the rules of knowledge/rules/gpu.toml."""

from tests.diagnosis.changes import (
    BLACKWELL,
    CPU,
    HELD,
    NO_IMAGE,
    PASCAL,
    Row,
    hidden,
    trial,
)
from tests.machines import (
    NO_GPU,
    WINDOWS,
    bus,
    cards,
    env,
    failed,
    gpu,
    init,
    ran,
    stage,
    torch,
)

XPU = NO_GPU | torch("2.14.1+xpu", None) | {"torch.backend": "xpu"}


def second_fails(error, outcome="failed"):
    return {"stages": [*ran()["stages"], stage("kernel", outcome, device=1, error=error)]}


ROWS = [
    Row(
        "gpu-fails",
        "warning",
        fault=cards(gpu(), gpu(1), gpu(2), visible=[2, 1])
        | env(CUDA_VISIBLE_DEVICES="2,1")
        | second_fails("CUDA error: launch failure"),
        says="export CUDA_VISIBLE_DEVICES=2\n",
        near_miss=ran(),
    ),
    Row(
        "gpu-fails",
        "error",
        fault=XPU | second_fails("SIGSEGV", "crashed") | {"live.backend": "xpu"},
        says="On xpu:1, the stage kernel ended with SIGSEGV\nShow PyTorch only the GPU that it should use\n"
        "export ZE_AFFINITY_MASK=0",
        near_miss=failed("kernel", "UR error", 0),
    ),
    Row(
        "xpu-unavailable",
        "error",
        fault=XPU | bus("8086", "56a0") | {"live.available": False},
        says="apt install libze-intel-gpu1",
        near_miss=bus("8086", "9a49"),
    ),
    Row(
        "gpu-lost",
        "error",
        fault=init(100) | {"gpus": [{"index": 0, "lost": True, "nvml_status": 15}]},
        says="error 15",
        near_miss={"gpus": [{"index": 0, "lost": False, "nvml_status": 4}]},
    ),
    Row(
        "gpu-lost",
        "error",
        fault=init(100) | bus("10de", "2204") | {"gpus": [], "driver.log": ["NVRM: Xid (PCI:0000:01:00): 79"]},
        says="Xid",
        near_miss=cards(gpu()),
    ),
    Row("gpus-hidden", "error", fault=hidden(""), says="unset CUDA_VISIBLE_DEVICES", near_miss=NO_GPU),
    Row("gpus-hidden", "error", fault=hidden("-1"), says="negative", near_miss=hidden("0,-1", visible=[0])),
    Row("gpus-hidden", "error", fault=hidden("1"), says="numbered from 0", near_miss=hidden("1", 2, [1])),
    Row(
        "gpus-hidden",
        "error",
        fault=hidden('"1"', 2),
        says="export CUDA_VISIBLE_DEVICES=1",
        near_miss=hidden("+1", 2, [1]),
    ),
    Row(
        "gpus-hidden",
        "error",
        fault=hidden("[0,1]", 2),
        says="export CUDA_VISIBLE_DEVICES=0,1",
        near_miss=hidden("0, 1", 2, [0, 1]),
    ),
    Row("gpus-hidden", "error", fault=hidden("0,0", 2), says="named twice", near_miss=hidden("0,", 2, [0])),
    Row("gpus-hidden", "error", fault=hidden("GPU-ffff"), says="UUID", near_miss=hidden("GPU-0a1b", visible=[0])),
    Row(
        "gpus-hidden", "warning", fault=hidden("0 1", 2, [0]), says="sees 1 of 2", near_miss=hidden("MIG-1234", 2, [0])
    ),
    Row(
        "gpus-hidden",
        "warning",
        fault=hidden("0,,1", 2, [0]),
        says="sees 1 of 2",
        near_miss=cards(gpu(uuid=None)) | env(CUDA_VISIBLE_DEVICES="GPU-0a1b"),
    ),
    Row(
        "gpu-too-new",
        "error",
        fault=cards(BLACKWELL) | torch("2.2.2", "12.1"),
        says="torch==2.7.0+cu128",
        near_miss=cards(gpu(capability="8.9")),
    ),
    Row(
        "gpu-too-new",
        "error",
        fault=cards(BLACKWELL)
        | torch("2.2.2+custom", "12.1", sass=["90"], ptx=["90"])
        | failed("matmul", "CUBLAS_STATUS_ARCH_MISMATCH", 0),
        says="sm_120",
        near_miss=ran(),
    ),
    Row(
        "gpu-too-new",
        "error",
        fault=cards(BLACKWELL) | {"torch.sass": ["100a"]},
        says="sm_100a",
        near_miss={"torch.sass": ["120f"]},
    ),
    Row(
        "gpu-too-new",
        "error",
        fault=cards(BLACKWELL) | {"torch.sass": ["90"], "torch.ptx": ["90"]} | failed("kernel", NO_IMAGE, 0),
        says="no kernel image",
        near_miss=ran(),
    ),
    Row(
        "gpu-too-old",
        "error",
        fault=cards(PASCAL) | failed("kernel", NO_IMAGE, 0),
        says="torch==2.14.1+cu126",
        near_miss=ran(),
    ),
    Row(
        "gpu-too-old",
        "error",
        fault=cards(PASCAL) | torch("2.14.1", "13.0"),
        says="sm_61",
        near_miss=torch("2.14.1", "13.0", installer="conda"),
    ),
    Row("gpu-too-old", "error", fault=cards(PASCAL) | torch("2.7.1", "12.8"), says="sm_61", near_miss=WINDOWS),
    Row(
        "gpu-too-old",
        "error",
        fault=cards(gpu(capability="3.0")),
        says="No published build",
        near_miss=cards(gpu(capability=None, name="Unheard of")),
    ),
    Row(
        "gpu-too-old",
        "error",
        fault=cards(gpu(capability="7.5")) | failed("kernel", NO_IMAGE, 0),
        says="whatever",
        near_miss=ran(),
    ),
    Row(
        "gpu-too-new",
        "error",
        fault=failed("kernel", NO_IMAGE, 0),
        says="whatever the build's list",
        near_miss=env(CUDA_FORCE_PTX_JIT="1"),
    ),
    Row(
        "gpu-too-old",
        "warning",
        fault=cards(gpu(), gpu(1, "GT 1030", "6.1")),
        says="CUDA_VISIBLE_DEVICES=0\n",
        near_miss=cards(gpu(), gpu(1, "GT 1030", "6.1"), visible=[0]),
    ),
    Row(
        "gpu-too-old",
        "error",
        fault=cards(gpu(), gpu(1, "GT 1030", "6.1"))
        | failed("cudnn", "cuDNN version 92400 is not compatible with devices with SM < 7.5."),
        says="CUDA_VISIBLE_DEVICES=0\n",
        near_miss=cards(gpu()) | ran(),
    ),
    Row(
        "gpu-busy",
        "error",
        fault=cards(gpu(compute_mode="exclusive", processes=HELD)),
        says="process 4242 (python)",
        near_miss=cards(gpu(compute_mode="exclusive")),
    ),
    Row("gpu-busy", "error", fault=cards(gpu(compute_mode="prohibited")), says="-i 0 -c DEFAULT", near_miss=ran()),
    Row(
        "gpu-busy",
        "error",
        fault=cards(gpu(free_mib=100, processes=HELD)),
        says="100 of 40960",
        near_miss=cards(gpu(free_mib=8000, processes=HELD)),
    ),
    Row(
        "gpu-busy",
        "warning",
        fault=cards(gpu(free_mib=900)),
        says="900 of 40960",
        near_miss=cards(gpu(free_mib=900, memory_mib=2048)),
    ),
    Row(
        "gpu-busy",
        "error",
        fault=failed("context", "CUDA error: out of memory", 0),
        says="out of memory",
        near_miss=ran(),
    ),
    Row(
        "gpu-busy",
        "error",
        fault=cards(gpu(mig_instances=0), visible=[]),
        says="-mig 0",
        near_miss=cards(gpu(mig_instances=1)),
    ),
    Row(
        "gpu-busy",
        "info",
        fault=cards(gpu(), gpu(1, free_mib=100)),
        says="GPU 1",
        near_miss=cards(gpu(), gpu(1, free_mib=100), visible=[0]),
    ),
    Row(
        "gpu-memory-errors",
        "warning",
        fault=cards(gpu(ecc_uncorrected=2, remap_pending=True)),
        says="--gpu-reset -i 0",
        near_miss=cards(gpu(ecc_uncorrected=2), gpu(1), visible=[1]),
    ),
    Row(
        "gpu-memory-errors",
        "error",
        fault=cards(gpu(remap_failed=True)),
        says="replaced",
        near_miss=cards(gpu(remap_failed=False, ecc_uncorrected=0)),
    ),
    Row(
        "gpu-memory-errors",
        "error",
        fault=trial(round_trip=False),
        says="had changed",
        near_miss=trial(round_trip=True),
    ),
    Row(
        "gpu-memory-errors",
        "error",
        fault=failed("kernel", "CUDA error: uncorrectable ECC error encountered", 0),
        says="ECC",
        near_miss=ran(),
    ),
    Row(
        "device-ordinal", "warning", fault=env(LOCAL_RANK="1"), says="--nproc-per-node 1", near_miss=env(LOCAL_RANK="0")
    ),
    Row(
        "device-ordinal",
        "info",
        fault=hidden("0,1", visible=[0]),
        says="names GPU 1",
        near_miss=hidden("0,1", 2, [0, 1]),
    ),
    Row(
        "device-order",
        "info",
        fault=cards(gpu(0, "T4", "7.5"), gpu(1), visible=[1, 0]),
        says="number 0 is nvidia-smi's GPU 1",
        near_miss=cards(gpu(0), gpu(1, "T4", "7.5")),
    ),
    Row(
        "gpu-busy",
        "error",
        fault=cards(gpu(), gpu(1, free_mib=100)) | {"options.device": "cuda:1"},
        says="It is then cuda:0",
        near_miss={"options.device": "cuda:0"},
    ),
    Row(
        "gpu-too-old",
        "error",
        fault=cards(PASCAL) | {"options.device": "auto"},
        says="sm_61",
        near_miss={"options.device": "cpu"},
    ),
    Row(
        "vgpu-unlicensed",
        "warning",
        fault=cards(gpu(vgpu_licensed=False)),
        says="licence server",
        near_miss=cards(gpu(vgpu_licensed=True)),
    ),
    Row(
        "vgpu-unlicensed",
        "error",
        fault=failed("context", "CUDA error: device doesn't have valid Grid license", 0),
        says="Grid",
        near_miss=ran(),
    ),
    Row(
        "mps-unavailable",
        "warning",
        fault=NO_GPU
        | CPU
        | {
            "machine.apple_silicon": True,
            "machine.arch": "aarch64",
            "live.available": False,
            "stages": [stage("available")],
        },
        says="Update macOS",
        near_miss={"live.available": True},
    ),
]
