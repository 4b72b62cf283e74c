import pytest

from envdoctor.knowledge.conditions import lookup
from tests.sources.paste.samples import SMI, causes, explained

QUERY = """Driver Version                            : 570.133.20
CUDA Version                              : 12.8
GPU 00000000:17:00.0
    Product Name                          : NVIDIA A100 80GB PCIe
    Clocks Event Reasons
        HW Slowdown                       : Not Active
            HW Thermal Slowdown           : {thermal}
    Compute Mode                          : Default
    ECC Errors
        Volatile
            DRAM Uncorrectable            : {volatile}
        Aggregate
            DRAM Uncorrectable            : 7
"""
XML = """<nvidia_smi_log><driver_version>535.54.03</driver_version><cuda_version>12.2</cuda_version>
<gpu id="00000000:01:00.0"><product_name>Tesla T4</product_name><ecc_errors><volatile>
<dram_uncorrectable>0</dram_uncorrectable></volatile><aggregate><dram_uncorrectable>9</dram_uncorrectable></aggregate>
<remapped_row_failure>Yes</remapped_row_failure></gpu><gpu id="00000000:02:00.0"><product_name>NVIDIA L4</produ"""
CONFIG = "  - CUDA Runtime 10.1\n  - NVCC architecture flags: -gencode;arch=compute_35,code=sm_35;-gencode;arch=compute_50,code=compute_50"

FORMATS = {
    "vllm": (
        "PyTorch version              : 2.8.0+cu128\nIs CUDA available            : True\nNvidia driver version        : 570.86.10",
        {"torch.cuda": ["12.8"], "live.available": [True], "driver.version": ["570.86.10"]},
    ),
    "mmengine": (
        "sys.platform: linux\nCUDA available: True\nGPU 0,1: NVIDIA A10\nPyTorch: 1.13.1+cu117\nTorchVision: 0.14.1+cu117",
        {"gpus.capability": ["8.6", "8.6"], "torch.cuda": ["11.7"], "packages.torchvision.version": ["0.14.1+cu117"]},
    ),
    "detectron2": (
        "PyTorch                1.8.1+cu102 @/x/torch\nGPU available          Yes\nGPU 0                  Tesla T4 (arch=7.5)",
        {"torch.version": ["1.8.1+cu102"], "gpus.name": ["Tesla T4"], "live.available": [True]},
    ),
    "transformers": (
        "- Platform: Windows-10-10.0\n- Python version: 3.11.4\n- PyTorch version (GPU?): 2.1.0+cpu (False)",
        {"torch.backend": ["cpu"], "machine.os": ["windows"], "python.version": ["3.11.4"]},
    ),
    "ultralytics": (
        "Ultralytics 8.3.1 Python-3.10.12 torch-2.4.1+cu121 CUDA:0 (NVIDIA L40S, 45589MiB)",
        {"torch.cuda": ["12.1"], "gpus.capability": ["8.9"], "python.version": ["3.10.12"]},
    ),
    "comfyui": (
        "pytorch version: 2.6.0+cu126\nxformers version: 0.0.29.post3\nDevice: cuda:0 NVIDIA GeForce RTX 4070 : native",
        {"torch.cuda": ["12.6"], "gpus.capability": ["8.9"], "packages.xformers.version": ["0.0.29.post3"]},
    ),
    "unsloth": (
        "/| Tesla T4. Num GPUs = 1. Max memory: 14.7 GB.\nTorch: 2.6.0. CUDA: 7.5. CUDA Toolkit: 12.4. Triton: 3.2.0",
        {"gpus.name": ["Tesla T4"], "torch.cuda": ["12.4"], "toolkit.nvccs.version": []},
    ),
    "sglang": (
        "GPU 0,1: NVIDIA H20\nCUDA Driver Version: 550.144.03\nPyTorch: 2.5.1+cu124\nsgl_kernel: 0.0.3.post6",
        {"driver.version": ["550.144.03"], "packages.sgl-kernel.version": ["0.0.3.post6"]},
    ),
    "llama-factory": (
        "- `llamafactory` version: 0.9.1\n- PyTorch version: 2.4.0+cu121 (GPU)\n- DeepSpeed version: 0.14.4",
        {"live.available": [True], "packages.deepspeed.version": ["0.14.4"]},
    ),
    "smi": (
        SMI,
        {"driver.cuda": ["12.2"], "gpus.capability": ["8.6"], "gpus.free_mib": [576], "toolkit.nvccs.version": []},
    ),
    "smi from 610": (
        "| NVIDIA-SMI 610.43.02   KMD Version: 610.43.02   CUDA UMD Version: 13.3 |",
        {"driver.version": ["610.43.02"], "driver.cuda": ["13.3"]},
    ),
    "smi with a cut name": (SMI.replace("GeForce RTX 3090", "GeForce RTX 30..."), {"gpus.capability": []}),
    "smi -L": (
        "GPU 0: Tesla T4 (UUID: GPU-1)\nGPU 1: NVIDIA H100 80GB HBM3 (UUID: GPU-2)",
        {"gpus.capability": ["7.5", "9.0"]},
    ),
    "smi csv": (
        "index, name, driver_version, memory.total [MiB]\n0, NVIDIA A10G, 535.104.05, 23028 MiB\n",
        {"gpus.capability": ["8.6"], "driver.version": ["535.104.05"]},
    ),
    "smi -q": (
        QUERY.format(thermal="Active", volatile=2),
        {"gpus.throttle": ["hardware-thermal"], "gpus.ecc_uncorrected": [2], "driver.cuda": ["12.8"]},
    ),
    "smi -q -x, cut short": (
        XML,
        {"gpus.name": ["Tesla T4", "NVIDIA L4"], "gpus.ecc_uncorrected": [0], "gpus.remap_failed": [True, False]},
    ),
    "nvcc": ("Cuda compilation tools, release 12.4, V12.4.131", {"toolkit.nvccs.version": ["12.4"], "torch.cuda": []}),
    "pip list": (
        "open_clip_torch 2.20.0\npytorch-lightning 1.9.5\ntorch        2.3.1+cu118",
        {"torch.version": ["2.3.1+cu118"]},
    ),
    "pip log": (
        "Collecting torch>=1.8\nUninstalling torch-2.0.1:\nSuccessfully installed sympy-1.12 torch-2.1.0",
        {"torch.version": ["2.1.0"]},
    ),
    "uv log": (
        " - torch==2.8.0\n + torch==2.9.1+cu126",
        {"torch.version": ["2.9.1+cu126"], "packages.torch.installer": ["uv"]},
    ),
    "conda list": (
        "pytorch   2.0.1   py3.10_cuda11.8_cudnn8.7.0_0    pytorch",
        {"torch.cuda": ["11.8"], "packages.torch.installer": ["conda"]},
    ),
    "conda's CPU build": ("pytorch   2.0.1   py3.10_cpu_0    pytorch", {"torch.backend": ["cpu"]}),
    "config": (CONFIG + "\n  - CuDNN 7.6", {"torch.sass": ["35"], "torch.ptx": ["50"], "torch.cuda": ["10.1"]}),
    "config, cut short": (CONFIG, {"torch.sass": []}),
    "prompt": (
        ">>> torch.__version__\n'2.5.1'\n>>> torch.version.cuda\n'12.4'\n>>> torch.cuda.is_available()\nFalse",
        {"torch.cuda": ["12.4"], "live.available": [False]},
    ),
    "lspci": (
        "01:00.0 3D controller: NVIDIA Corporation TU117M [GeForce GTX 1650 Mobile]\n Kernel driver in use: nouveau",
        {"machine.pci.driver": ["nouveau"], "gpus.capability": ["7.5"]},
    ),
    "dmesg": (
        "[ 3.1] NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.54.14  Thu",
        {"driver.module.version": ["550.54.14"]},
    ),
    "key: value": (
        "**GPU**: 2x 4090\n**Driver**: 550.78\nCUDA: 12.1\nPyTorch Version (e.g., 1.0): 2.2",
        {"gpus.capability": ["8.9"], "torch.version": ["2.2.0"], "torch.cuda": []},
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats(name):
    text, expected = FORMATS[name]
    facts = explained(text).facts
    assert {path: lookup(facts, path) for path in expected} == expected


def test_lifetime_ecc_counts_are_no_alarm():
    assert causes(explained(QUERY.format(thermal="Not Active", volatile=0))) == []
