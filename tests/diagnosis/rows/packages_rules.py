"""Machines that raise the rules of knowledge/rules/packages.toml."""

from tests.diagnosis.changes import BLACKWELL, CUDNN, Row, beside, loads
from tests.machines import NO_GPU, NO_TORCH, SITE, cards, driver, env, gpu, package, torch
from tests.stacks import bitsandbytes, compiled, requiring, tried, without_gpu_code

ONNX_CPU = package("onnxruntime", "1.32.0", shares_files_with=["onnxruntime-gpu"])
OUT_OF_REACH = {
    "kind": "unreachable",
    "path": f"{SITE}/ctranslate2.libs/libctranslate2.so",
    "missing": "libcublas.so.12",
    "provider": f"{SITE}/nvidia/cublas/lib/libcublas.so.12",
}
TRITON = {"torch.triton": [{"package": "torch", "version": "2.14.1", "range": "~=3.8.0"}]}
OLD_DRIVER = driver("535.183.01", "12.2")


def onnx(**more):
    return compiled("onnxruntime-gpu", "1.32.0", shares_files_with=["onnxruntime"], **more)


ROWS = [
    Row(
        "package-unsupported",
        "error",
        fault=cards(gpu(capability="7.5")) | beside(compiled("flash-attn", "2.8.3", asked_as="flash-attn")),
        says="has 7.5. No build of it changes that.\nRun without flash-attn",
        near_miss=cards(gpu(capability="8.6")),
    ),
    Row(
        "package-conflict",
        "warning",
        fault=beside(compiled("jax-cuda12-plugin", "0.8.0", "12", native={"wheels": ["nvidia-cudnn-cu12"]}))
        | loads(CUDNN, package="nvidia-cudnn-cu13", version="9.24.0.43", replaced=["nvidia-cudnn-cu12"]),
        says="--upgrade 'jax[cuda13]'",
        near_miss=loads(CUDNN, package="nvidia-cudnn-cu13", version="9.24.0.43"),
    ),
    Row(
        "package-unsupported",
        "warning",
        fault=OLD_DRIVER | NO_TORCH | {"packages": [compiled("jax-cuda13-plugin", "0.8.0")]},
        says="--upgrade 'jax[cuda12]'",
        near_miss=driver("580.65.06", "13.0"),
    ),
    Row(
        "package-missing",
        "error",
        fault={"options.packages": ["bitsandbytes"]},
        says="pip install bitsandbytes==",
        near_miss=beside(bitsandbytes("0.50.1", "13.0", asked_as="bitsandbytes")),
    ),
    Row(
        "package-conflict",
        "warning",
        fault=beside(onnx(overwritten=True), ONNX_CPU),
        says="-y onnxruntime onnxruntime-gpu\n/env/bin/python -m pip install --no-deps onnxruntime-gpu==1.32.0",
        near_miss=beside(compiled("onnxruntime-gpu", "1.32.0")),
    ),
    Row("package-conflict", "info", fault=beside(onnx(), ONNX_CPU), says="next upgraded", near_miss=beside(ONNX_CPU)),
    Row(
        "package-conflict",
        "warning",
        fault=beside(compiled("mmcv", "2.2.0"), package("mmcv-lite", "2.2.0")),
        says="--no-binary mmcv mmcv",
        near_miss=beside(package("mmcv-lite", "2.2.0")),
    ),
    Row(
        "package-unsupported",
        "warning",
        fault=OLD_DRIVER | torch("2.14.1", "12.6", compiled("onnxruntime-gpu", "1.32.0")),
        says="Install onnxruntime-gpu 1.26.0, which is for CUDA 12",
        near_miss=driver("580.65.06", "13.0"),
    ),
    Row(
        "package-unsupported",
        "warning",
        fault=cards(BLACKWELL) | beside(compiled("flash-attn", "2.8.3", abi="c++")),
        says="export TORCH_CUDA_ARCH_LIST=12.0",
        near_miss=cards(gpu(capability="8.9")),
    ),
    Row(
        "package-unsupported",
        "warning",
        fault=beside(compiled("flash-attn", "2.8.3", abi="c++", lacks=["GLIBC_2.32"])),
        says="export FLASH_ATTENTION_FORCE_BUILD=TRUE",
        near_miss=beside(compiled("flash-attn", "2.8.3", abi="c++")),
    ),
    Row(
        "package-lib-missing",
        "warning",
        fault=beside(compiled("onnxruntime-gpu", "1.23.2", "12", ["libcublasLt.so.12"])),
        says="It is built for CUDA 12, and PyTorch for CUDA 13.0.\nIt will run on the CPU instead",
        near_miss=NO_GPU,
    ),
    Row(
        "package-lib-missing",
        "error",
        fault=beside(compiled("ctranslate2", "4.9.2", "12", link_problems=[OUT_OF_REACH], asked_as="ctranslate2")),
        says=f"export LD_LIBRARY_PATH={SITE}/nvidia/cublas/lib",
        near_miss=beside(compiled("ctranslate2", "4.9.2", "12")),
    ),
    Row(
        "package-lib-missing",
        "warning",
        fault=beside(compiled("torchcodec", "1.0.0", lacks=["libavutil.so.60"], abi="stable")),
        says="sudo apt install ffmpeg",
        near_miss=beside(compiled("torchao", "0.10.0", lacks=["libcudart.so.12"], abi="c++")),
    ),
    Row(
        "package-cpu-only",
        "warning",
        fault=beside(without_gpu_code("llama-cpp-python", "0.3.16")),
        says="https://abetlen.github.io/llama-cpp-python/whl/cu130",
        near_miss=NO_GPU,
    ),
    Row(
        "package-cpu-only",
        "warning",
        fault=beside(bitsandbytes("0.45.5", "11.8", "12.8")),
        says="only those for 11.8 and 12.8",
        near_miss=beside(bitsandbytes("0.50.1", "12.8", "13.2")),
    ),
    Row(
        "package-cpu-only",
        "warning",
        fault=beside(bitsandbytes("0.50.1", "12.8", "13.0")) | env(BNB_CUDA_VERSION="122"),
        says="unset BNB_CUDA_VERSION",
        near_miss=env(BNB_CUDA_VERSION="130"),
    ),
    Row(
        "package-cpu-only",
        "warning",
        fault=beside(package("jax", "0.8.0"), package("jaxlib", "0.8.0")),
        says="'jax[cuda13]==0.8.0'",
        near_miss=beside(package("jax", "0.8.0"), compiled("jax-cuda13-plugin", "0.8.0")),
    ),
    Row(
        "package-cpu-only",
        "warning",
        fault=beside(package("jax", "0.8.0"), package("jaxlib", "0.8.0"), compiled("jax-cuda13-plugin", "0.7.2")),
        says="are 0.7.2 and 0.8.0",
        near_miss=beside(package("jax", "0.8.0"), package("jaxlib", "0.8.0"), compiled("jax-cuda13-plugin", "0.8.0")),
    ),
    Row(
        "package-cpu-only",
        "info",
        fault=beside(package("onnxruntime", "1.32.0")),
        says="Install onnxruntime-gpu in its place",
        near_miss=NO_GPU,
    ),
    Row(
        "package-cpu-only",
        "error",
        fault=beside(compiled("tensorflow", "2.20.0", asked_as="tensorflow"))
        | tried("tensorflow", on_gpu=False)
        | {"probes.subject:tensorflow.output": "Starting\nCannot dlopen some GPU libraries"},
        says="with the CPU.\nIt printed: Cannot dlopen some GPU libraries\n",
        near_miss=tried("tensorflow", on_gpu=True),
    ),
    Row(
        "torch-requirement",
        "warning",
        fault=torch("2.2.2", "12.1", package("transformers", "5.0.0")) | requiring("transformers", "5.0.0", ">=2.4"),
        says="'transformers[torch]' torch==2.2.2",
        near_miss=requiring("transformers", "4.0.0", ">=2.2"),
    ),
    Row(
        "torch-requirement",
        "info",
        fault=requiring("fastai", "2.7.0", "<2.7"),
        says="It asks for torch<2.7",
        near_miss=requiring("fastai", "2.7.0", "==2.14.0"),
    ),
    Row(
        "triton-mismatch",
        "warning",
        fault=TRITON | beside(package("triton", "3.2.0")),
        says="pip install 'triton~=3.8.0'",
        near_miss=beside(package("triton", "3.8.1")),
    ),
    Row("triton-mismatch", "info", fault=TRITON, says="which is not installed", near_miss=NO_GPU),
    Row(
        "triton-mismatch",
        "warning",
        fault=cards(BLACKWELL) | beside(package("triton", "3.2.0")) | {"toolkit.ptxas": "12.4"},
        says="export TRITON_PTXAS_PATH=/usr/local/cuda/bin/ptxas",
        near_miss={"toolkit.ptxas": "12.8"},
    ),
    Row(
        "package-failed",
        "info",
        fault=beside(package("ours", "1", asked_as="ours"))
        | tried("ours", "failed", "TypeError", step="package-trial"),
        says="The trial ended with TypeError",
        near_miss=tried("ours"),
    ),
    Row(
        "package-failed",
        "error",
        fault=beside(package("ours", "1", asked_as="ours")) | tried("ours", "failed", "KeyError: 'HOME'"),
        says="`import ours` ended with KeyError: 'HOME'",
        near_miss=tried("ours"),
    ),
    Row(
        "package-failed",
        "error",
        fault=beside(package("ours", "1", asked_as="ours")) | tried("ours", "crashed", "SIGILL"),
        says="It died of SIGILL",
        near_miss=tried("ours"),
    ),
]
