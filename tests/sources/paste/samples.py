"""Pastes written for the tests, in the shapes of the real tools' output."""

from envdoctor import pipeline
from envdoctor.knowledge import rulebook
from envdoctor.sources import files


def explained(*texts, redact=False):
    named = [(f"file{at}", files.unwrap(text)) for at, text in enumerate(texts, 1)]
    return pipeline.explain(named, rulebook.builtin(), redact)


def causes(report):
    return [each.id for each in report.findings if each.severity != "info" or each.id == "not-environment"]


def collect_env(
    torch="2.14.1+cu130", cuda="13.0", gpu="NVIDIA A100-SXM4-80GB", driver="580.95.05", available="True", more=""
):
    return f"""Collecting environment information...
PyTorch version: {torch}
CUDA used to build PyTorch: {cuda}

OS: Ubuntu 22.04.4 LTS (x86_64)
GCC version: (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0
Libc version: glibc-2.35

Python version: 3.12.5 (main, Aug  6 2024, 19:08:49) [GCC 11.4.0] (64-bit runtime)
Is CUDA available: {available}
CUDA runtime version: 11.8.89
GPU models and configuration: GPU 0: {gpu}
Nvidia driver version: {driver}
{more}"""


SMI = """+-----------------------------------------------------------------------------+
| NVIDIA-SMI 535.54.03    Driver Version: 535.54.03    CUDA Version: 12.2     |
|===============================+======================+======================|
|   0  NVIDIA GeForce RTX 3090 Off  | 00000000:01:00.0 Off |                  N/A |
| 30%   62C    P2   280W / 350W |  24000MiB / 24576MiB |     99%      Default |
"""
V100_2019 = "Tesla V100 - Driver 418.87.00\nCuda toolkit 10.1\nPyTorch 1.3.0\n"
NO_IMAGE = "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"
OOM = "CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 24.00 GiB total capacity; {0} GiB already allocated; 90.50 MiB free; {0} GiB reserved in total by PyTorch)"
PEERS = "Unidirectional P2P=Disabled Bandwidth Matrix (GB/s)\n D\\D 0 1\n 0 800.10 11.20\n 1 11.30 801.00\nUnidirectional P2P=Enabled Bandwidth (P2P Writes) Matrix (GB/s)\n D\\D 0 1\n 0 800.10 {0}\n 1 {0} 801.00\n"
SITE = "/env/lib/python3.10/site-packages"

# The cause, the paste, part of what is said, and a near miss that must not give that cause.
# fmt: off
PASTES = [
    ("fork-after-cuda", "RuntimeError: Cannot re-initialize CUDA in forked subproc", "spawn", "we fork before CUDA"),
    ("fork-after-cuda", "Caught RuntimeError in DataLoader worker process 0.\nRuntimeError: CUDA error: initialization error", "worker", "RuntimeError: CUDA error: initialization error"),
    ("not-environment", "CUDA_LAUNCH_BLOCKING=1 python a.py\nRuntimeError: CUDA error: device-side assert triggered", "labels", "Compile with TORCH_USE_CUDA_DSA to enable device-side assertions."),
    ("not-environment", SMI + OOM.format("22.90"), "23450 of", OOM.format("1.20")),
    ("not-environment", "CUDA out of memory. Tried to allocate 2.00 Gi", "smaller batch", "CUDA error: out of memory"),
    ("not-environment", "Expected all tensors to be on the same device", ".to(device)", "all tensors are on the same device"),
    ("not-environment", "mat1 and mat2 shapes cannot be multiplied (1x2 and 3x4)", "Shapes", "mat1 and mat2 shapes cannot be multiplied\n" + NO_IMAGE + "GPU: RTX 5090"),
    ("not-environment", "has been modified by an inplace operation", "Autograd", "inplace=True"),
    ("python-unsupported", "Python 3.13.1\nERROR: No matching distribution found for torch==2.1.2", "--python 3.11", "Python 3.11.1\nERROR: No matching distribution found for torch==2.1.2"),
    ("python-unsupported", "Using CPython 3.14.0\nhint: `torch` (v2.8.0) only has wheels with the following Python ABI tags", "ABI", "Using CPython 3.14.0"),
    ("python-unsupported", "Could not find a version that satisfies the requirement torch (from versions: none)", "32-bit", "satisfies the requirement torchfoo (from versions: none)"),
    ("torch-shadowed", "AttributeError: partially initialized module 'torch' has no attribute 'rand'", "Rename", "partially initialized module 'torchvision' has no attribute 'extension'"),
    ("torch-missing", "Getting requirements to build wheel ... error\nModuleNotFoundError: No module named 'torch'", "--no-build-isolation", "No module named 'torch_scatter'"),
    ("install-corrupt", f"ImportError: {SITE}/torch/lib/libshm.so: undefined symbol: _ZN3c105ErrorC1E", "Remove PyTorch", f"{SITE}/mmcv/_ext.so: undefined symbol: _ZN3c105ErrorC1E"),
    ("torch-wrong-backend", "GPU: AMD Radeon RX 7900\nOS: Ubuntu 24.04\nFound no NVIDIA driver on your system", "+rocm", "GPU: AMD Radeon RX 7900\nPyTorch 2.9.1+rocm6.4"),
    ("torch-wrong-backend", "Jetson Orin NX\n" + NO_IMAGE, "JetPack", "Jetson Orin NX\nPyTorch version: 2.8.0\nCUDA used to build PyTorch: 12.6"),
    ("torch-cpu-build", collect_env("2.9.1", "Could not collect", available="False"), "2.9.1 for CUDA", collect_env("2.9.1", "None", "No CUDA", "No CUDA", "False")),
    ("torch-cpu-build", "AssertionError: Torch not compiled with CUDA enabled", "does not show the GPU", "OS: macOS 14\nAssertionError: Torch not compiled with CUDA enabled"),
    ("no-gpu", "00:02.0 VGA compatible controller: Intel Corporation Iris Xe\nFound no NVIDIA driver", "Intel", "00:02.0 VGA compatible controller: Intel Corporation Iris Xe"),
    ("container-lost-gpu", "Failed to initialize NVML: Unknown Error", "Restart the container", "Runs on: bare metal\nFailed to initialize NVML: Unknown Error"),
    ("container-no-gpu", 'could not select device driver "" with capabilities: [[gpu]]', "nvidia-ctk", "docker run --gpus all image"),
    ("container-no-gpu", SMI + "docker run image\nFound no NVIDIA driver on your system", "--gpus all", SMI + "docker run image"),
    ("container-toolkit-outdated", "Driver: 556.12\nError 500: named symbol not found", "4.31", "Driver: 552.22\nError 500: named symbol not found"),
    ("driver-stub", "Error 34: CUDA driver is a stub li\n  candidates: /usr/lib/libcuda.so\n  /cuda/lib64/stubs/libcuda.so", "mv -i /cuda/lib64/stubs/libcuda.so", "-L/cuda/lib64/stubs/libcuda.so"),
    ("driver-library-mismatch", "Error 803: system has unsupported display driver", "sudo reboot", "docker run image\nError 803: system has unsupported display driver"),
    ("driver-compat-conflict", "Error 804: forward compatibility was attempted", "cuda-compat", "Error 804: forward compatibility\nFailed to initialize NVML: Driver/library version mismatch"),
    ("driver-missing", "01:00.0 VGA compatible controller: NVIDIA Corporation GA102 [GeForce RTX 3090]\nbash: nvidia-smi: command not found", "Install the NVIDIA driver", "bash: nvidia-smi: command not found"),
    ("driver-not-loaded", "modprobe: ERROR: could not insert 'nvidia': Key was rejected by service", "mokutil", "modprobe nvidia"),
    ("driver-not-loaded", "NVRM: installed in this system requires use of the NVIDIA open kernel modules.", "open kernel", "NVIDIA UNIX Open Kernel Module"),
    ("fabric-manager", "fabric manager NVIDIA GPU driver interface version 550.127.05 don't match", "nvidia-fabricmanager", "Started NVIDIA fabric manager"),
    ("driver-wedged", "CUDA unknown error - this may be due to changing env variable CUDA_VISIBLE_DEVICES after", "rmmod nvidia_uvm", "an unknown error"),
    ("driver-hang", "NVRM: Timeout after 45s of waiting for RPC response from GPU0 GSP!", "reboot", "GSP firmware 570"),
    ("driver-too-old", collect_env(driver="550.54.15", available="False"), "torch==2.14.1+cu126", collect_env(driver="550.54.15")),
    ("driver-too-old", "The NVIDIA driver on your system is too old (found version 11040). Please", "+cu118", "the driver is not too old"),
    ("driver-too-old", "CUDA driver version is insufficient for CUDA runtime version", "insufficient", "GPU: AMD Vega\nOS: Linux\nCUDA driver version is insufficient"),
    ("gpu-lost", "Unable to determine the device handle for GPU0000:01:00.0: Unknown Error", "Power", "NVRM: Xid (PCI:0000:01:00): 31, pid=7"),
    ("gpus-hidden", "CUDA_VISIBLE_DEVICES=3 python a.py\nRuntimeError: No CUDA GPUs are available", "unset CUDA_VISIBLE_DEVICES", "GPU: RTX 3090\nCUDA_VISIBLE_DEVICES=3 python a.py"),
    ("gpu-too-new", collect_env("2.6.0+cu124", "12.4", "NVIDIA GeForce RTX 5070 Ti"), "From line 2: PyTorch version: 2.6.0+cu124", collect_env("2.6.0+cu124", "12.4", "NVIDIA GeForce RTX 4090")),
    ("gpu-too-new", "my RTX5090 says\n" + NO_IMAGE, "sm_120", "my RTX5090 is fine"),
    ("gpu-too-new", "nvrtc: error: invalid value for --gpu-architecture (-arch)", "too old for the GPU", "nvcc --gpu-architecture=sm_86"),
    ("gpu-too-old", "GPU: GTX 1080Ti\ntorch 2.11.0+cu128", "torch==2.11.0+cu126", "GPU: GTX 1080Ti\ntorch 2.11.0"),
    ("gpu-too-old", "GPU: Tesla P40\n" + NO_IMAGE, "sm_61", NO_IMAGE),
    ("gpu-too-old", "PyTorch no longer supports this GPU because it is too old.", "too old", "no longer supports Python 3.8"),
    ("gpu-too-old", collect_env("1.4.0", "10.1", "GeForce GT 220", "340.108", "No"), "any build", collect_env("1.4.0", "10.1", "GeForce GTX 1080", "390.48", "No")),
    ("gpu-busy", OOM.format("1.20"), "only 1229 of 24576", SMI),
    ("gpu-busy", "all CUDA-capable devices are busy or unavailable", "nvidia-smi", "Compute mode: Exclusive_Process\nGPU: A100"),
    ("gpu-memory-errors", "NVRM: Xid (PCI:0000:01:00): 48, pid=1, An uncorrectable double bit", "Reboot", "Volatile Uncorr. ECC"),
    ("device-ordinal", "RuntimeError: CUDA error: invalid device ordinal", "device_count", "No CUDA GPUs are available, invalid device ordinal"),
    ("cuda-lib-missing", "Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so.9}", "Install the CUDA libraries", "libcurl.so.4: cannot open shared object file"),
    ("cuda-lib-shadowed", f"{SITE}/nvidia/cublas/lib/libcublas.so.11: undefined symbol: getHeuristic", "other copy", f"{SITE}/foo/libfoo.so: undefined symbol: getHeuristic"),
    ("system-lib", "/lib64/libm.so.6: version `GLIBC_2.27' not found", "GLIBC_2.27", "Libc version: glibc-2.27"),
    ("system-lib", 'OSError: [WinError 127] Not found. Error loading "C:\\env\\torch\\lib\\torch_cuda.dll"', "VCRedist", "[WinError 127] Error loading foo.dll"),
    ("companion-mismatch", "C:\\app> pip list\ntorch 2.4.0+cu121\nRuntimeError: operator torchvision::nms does not exist", "torchvision==0.19.0+cu121", "torchvision::nms is slow"),
    ("companion-mismatch", collect_env(more="[pip3] torch==2.14.1\n[pip3] torchvision==0.24.1"), "torchvision==0.29.1", collect_env(more="[pip3] torch==2.9.1\n[pip3] torchvision==0.24.1")),
    ("companion-mismatch", f"{SITE}/torchaudio/lib/libtorchaudio.so: cannot open it\nlibcudart.so.12: cannot open shared object file", "another CUDA", "libcudart.so.12: cannot open shared object file"),
    ("companion-mismatch", f'File "{SITE}/torchaudio/_extension.py"\nOSError: libtorch_cuda.so: cannot open shared object', "another build", "libtorch_cuda.so: cannot open shared object"),
    ("companion-mismatch", "Failed to load image Python extension: '[WinError 127] The specified", "torchvision", "Failed to load image Python extension: 'libjpeg.so.9"),
    ("extension-abi", f"{SITE}/flash_attn_2_cuda.cpython-310.so: undefined symbol: _ZN3c105Error", "--no-binary flash-attn", f"{SITE}/torchaudio/lib/x.so: undefined symbol: _ZN3c105Error"),
    ("extension-abi", f"{SITE}/vllm/_C.so: cannot open it\nlibcudart.so.11.0: cannot open shared object file", "vllm", "libcudart.so.11.0: cannot open shared object file"),
    ("extension-abi", "libtorch_cuda_cu.so: cannot open shared object file", "another build", "libtorch_cuda_cu.so is large"),
    ("extension-abi", "WARNING[XFORMERS]: xFormers can't load C++/CUDA extensions.", "xformers", "xformers 0.0.29"),
    ("extension-abi", collect_env() + NO_IMAGE, "an extension's", collect_env()),
    ("numpy-abi", "Failed to initialize NumPy: _ARRAY_API not found", "numpy<2", "Failed to initialize NumPy: No module named 'numpy'"),
    ("numpy-abi", "torch  2.1.2\nnumpy  2.0.1", "numpy<2", "torch  2.4.1\nnumpy  2.0.1"),
    ("toolkit-missing", "OSError: CUDA_HOME environment variable is not set.", "CUDA_HOME", "No CUDA runtime is found, using CUDA_HOME='/usr/local/cuda'"),
    ("toolkit-mismatch", "The detected CUDA version (12.2) mismatches the version that was used to compile\nPyTorch (11.7).", "toolkit 11.7", "The detected CUDA version (11.8) has a minor version mismatch"),
    ("host-compiler", "#error -- unsupported GNU version! gcc versions later than 11", "CC and CXX", "GCC version: (GCC) 14.1.0"),
    ("host-compiler", "RuntimeError: Failed to find C compiler.", "C++ compiler", "found C compiler"),
    ("ptx-jit", V100_2019, "A suspicion", V100_2019 + "Successfully installed numpy-1.17.3 torch-1.3.0"),
    ("ptx-jit", V100_2019, "1.3.0+cu100", V100_2019 + "['sm_35', 'sm_50', 'sm_60', 'sm_70', 'compute_50']"),
    ("ptx-jit", "requires CUDA_VERSION >= 9000 for optimal performance and fast startup time", "JIT cache", "fast startup"),
    ("slow-first-kernel", "the first model.cuda() takes 4 minutes", "4 minutes", "model.cuda() takes 4 seconds"),
    ("launch-blocking", "training is slow\nexport CUDA_LAUNCH_BLOCKING=1", "unset", "training is slow\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1"),
    ("shm-small", "DataLoader worker (pid 12) is killed by signal: Bus error.", "--shm-size", "DataLoader worker (pid 12) is killed by signal: Killed."),
    ("p2p-broken", PEERS.format("1.10"), "1.1 GB/s", PEERS.format("48.00")),
    ("p2p-broken", "Verification error @ element 1: val = 0.0", "NCCL_P2P_DISABLE", "Test passed"),
    ("native-crash", ">>> import torch\nIllegal instruction (core dumped)", "faulthandler", "./a.out\nIllegal instruction (core dumped)"),
]
# fmt: on
