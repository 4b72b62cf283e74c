"""Pastes that name a cause, each with a near miss."""

from typing import NamedTuple

from tests.sources.paste.samples import NO_IMAGE, OOM, PEERS, SITE, SMI, V100_2019, collect_env


class Row(NamedTuple):
    """A `text` that must raise a rule, part of what the finding `says`, and a text that must not raise it."""

    rule: str
    text: str
    says: str
    near_miss: str


PASTES = [
    Row(
        "fork-after-cuda",
        text="RuntimeError: Cannot re-initialize CUDA in forked subproc",
        says="spawn",
        near_miss="we fork before CUDA",
    ),
    Row(
        "fork-after-cuda",
        text="Caught RuntimeError in DataLoader worker process 0.\nRuntimeError: CUDA error: initialization error",
        says="worker",
        near_miss="RuntimeError: CUDA error: initialization error",
    ),
    Row(
        "not-environment",
        text="CUDA_LAUNCH_BLOCKING=1 python a.py\nRuntimeError: CUDA error: device-side assert triggered",
        says="labels",
        near_miss="Compile with TORCH_USE_CUDA_DSA to enable device-side assertions.",
    ),
    Row("not-environment", text=SMI + OOM.format("22.90"), says="23450 of", near_miss=OOM.format("1.20")),
    Row(
        "not-environment",
        text="CUDA out of memory. Tried to allocate 2.00 Gi",
        says="smaller batch",
        near_miss="CUDA error: out of memory",
    ),
    Row(
        "not-environment",
        text="Expected all tensors to be on the same device",
        says=".to(device)",
        near_miss="all tensors are on the same device",
    ),
    Row(
        "not-environment",
        text="mat1 and mat2 shapes cannot be multiplied (1x2 and 3x4)",
        says="Shapes",
        near_miss="mat1 and mat2 shapes cannot be multiplied\n" + NO_IMAGE + "GPU: RTX 5090",
    ),
    Row("not-environment", text="has been modified by an inplace operation", says="Autograd", near_miss="inplace=True"),
    Row(
        "python-unsupported",
        text="Python 3.13.1\nERROR: No matching distribution found for torch==2.1.2",
        says="--python 3.11",
        near_miss="Python 3.11.1\nERROR: No matching distribution found for torch==2.1.2",
    ),
    Row(
        "python-unsupported",
        text="Using CPython 3.14.0\nhint: `torch` (v2.8.0) only has wheels with the following Python ABI tags",
        says="ABI",
        near_miss="Using CPython 3.14.0",
    ),
    Row(
        "python-unsupported",
        text="Could not find a version that satisfies the requirement torch (from versions: none)",
        says="32-bit",
        near_miss="satisfies the requirement torchfoo (from versions: none)",
    ),
    Row(
        "torch-shadowed",
        text="AttributeError: partially initialized module 'torch' has no attribute 'rand'",
        says="Rename",
        near_miss="partially initialized module 'torchvision' has no attribute 'extension'",
    ),
    Row(
        "torch-missing",
        text="Getting requirements to build wheel ... error\nModuleNotFoundError: No module named 'torch'",
        says="--no-build-isolation",
        near_miss="No module named 'torch_scatter'",
    ),
    Row(
        "install-corrupt",
        text=f"ImportError: {SITE}/torch/lib/libshm.so: undefined symbol: _ZN3c105ErrorC1E",
        says="Remove PyTorch",
        near_miss=f"{SITE}/mmcv/_ext.so: undefined symbol: _ZN3c105ErrorC1E",
    ),
    Row(
        "torch-wrong-backend",
        text="GPU: AMD Radeon RX 7900\nOS: Ubuntu 24.04\nFound no NVIDIA driver on your system",
        says="+rocm",
        near_miss="GPU: AMD Radeon RX 7900\nPyTorch 2.9.1+rocm6.4",
    ),
    Row(
        "torch-wrong-backend",
        text="Jetson Orin NX\n" + NO_IMAGE,
        says="JetPack",
        near_miss="Jetson Orin NX\nPyTorch version: 2.8.0\nCUDA used to build PyTorch: 12.6",
    ),
    Row(
        "torch-cpu-build",
        text=collect_env("2.9.1", "Could not collect", available="False"),
        says="2.9.1 for CUDA",
        near_miss=collect_env("2.9.1", "None", "No CUDA", "No CUDA", "False"),
    ),
    Row(
        "torch-cpu-build",
        text="AssertionError: Torch not compiled with CUDA enabled",
        says="does not show the GPU",
        near_miss="OS: macOS 14\nAssertionError: Torch not compiled with CUDA enabled",
    ),
    Row(
        "no-gpu",
        text="00:02.0 VGA compatible controller: Intel Corporation Iris Xe\nFound no NVIDIA driver",
        says="Intel",
        near_miss="00:02.0 VGA compatible controller: Intel Corporation Iris Xe",
    ),
    Row(
        "container-lost-gpu",
        text="Failed to initialize NVML: Unknown Error",
        says="Restart the container",
        near_miss="Runs on: bare metal\nFailed to initialize NVML: Unknown Error",
    ),
    Row(
        "container-no-gpu",
        text='could not select device driver "" with capabilities: [[gpu]]',
        says="nvidia-ctk",
        near_miss="docker run --gpus all image",
    ),
    Row(
        "container-no-gpu",
        text=SMI + "docker run image\nFound no NVIDIA driver on your system",
        says="--gpus all",
        near_miss=SMI + "docker run image",
    ),
    Row(
        "container-toolkit-outdated",
        text="Driver: 556.12\nError 500: named symbol not found",
        says="4.31",
        near_miss="Driver: 552.22\nError 500: named symbol not found",
    ),
    Row(
        "driver-stub",
        text="Error 34: CUDA driver is a stub li\n  candidates: /usr/lib/libcuda.so\n  /cuda/lib64/stubs/libcuda.so",
        says="mv -i /cuda/lib64/stubs/libcuda.so",
        near_miss="-L/cuda/lib64/stubs/libcuda.so",
    ),
    Row(
        "driver-library-mismatch",
        text="Error 803: system has unsupported display driver",
        says="sudo reboot",
        near_miss="docker run image\nError 803: system has unsupported display driver",
    ),
    Row(
        "driver-compat-conflict",
        text="Error 804: forward compatibility was attempted",
        says="cuda-compat",
        near_miss="Error 804: forward compatibility\nFailed to initialize NVML: Driver/library version mismatch",
    ),
    Row(
        "driver-missing",
        text="01:00.0 VGA compatible controller: NVIDIA Corporation GA102 [GeForce RTX 3090]\nbash: nvidia-smi: command not found",
        says="Install the NVIDIA driver",
        near_miss="bash: nvidia-smi: command not found",
    ),
    Row(
        "driver-not-loaded",
        text="modprobe: ERROR: could not insert 'nvidia': Key was rejected by service",
        says="mokutil",
        near_miss="modprobe nvidia",
    ),
    Row(
        "driver-not-loaded",
        text="NVRM: installed in this system requires use of the NVIDIA open kernel modules.",
        says="open kernel",
        near_miss="NVIDIA UNIX Open Kernel Module",
    ),
    Row(
        "fabric-manager",
        text="fabric manager NVIDIA GPU driver interface version 550.127.05 don't match",
        says="nvidia-fabricmanager",
        near_miss="Started NVIDIA fabric manager",
    ),
    Row(
        "driver-wedged",
        text="CUDA unknown error - this may be due to changing env variable CUDA_VISIBLE_DEVICES after",
        says="rmmod nvidia_uvm",
        near_miss="an unknown error",
    ),
    Row(
        "driver-hang",
        text="NVRM: Timeout after 45s of waiting for RPC response from GPU0 GSP!",
        says="reboot",
        near_miss="GSP firmware 570",
    ),
    Row(
        "driver-too-old",
        text=collect_env(driver="550.54.15", available="False"),
        says="torch==2.14.1+cu126",
        near_miss=collect_env(driver="550.54.15"),
    ),
    Row(
        "driver-too-old",
        text="The NVIDIA driver on your system is too old (found version 11040). Please",
        says="+cu118",
        near_miss="the driver is not too old",
    ),
    Row(
        "driver-too-old",
        text="CUDA driver version is insufficient for CUDA runtime version",
        says="insufficient",
        near_miss="GPU: AMD Vega\nOS: Linux\nCUDA driver version is insufficient",
    ),
    Row(
        "gpu-lost",
        text="Unable to determine the device handle for GPU0000:01:00.0: Unknown Error",
        says="Power",
        near_miss="NVRM: Xid (PCI:0000:01:00): 31, pid=7",
    ),
    Row(
        "gpus-hidden",
        text="CUDA_VISIBLE_DEVICES=3 python a.py\nRuntimeError: No CUDA GPUs are available",
        says="unset CUDA_VISIBLE_DEVICES",
        near_miss="GPU: RTX 3090\nCUDA_VISIBLE_DEVICES=3 python a.py",
    ),
    Row(
        "gpu-too-new",
        text=collect_env("2.6.0+cu124", "12.4", "NVIDIA GeForce RTX 5070 Ti"),
        says="From line 2: PyTorch version: 2.6.0+cu124",
        near_miss=collect_env("2.6.0+cu124", "12.4", "NVIDIA GeForce RTX 4090"),
    ),
    Row("gpu-too-new", text="my RTX5090 says\n" + NO_IMAGE, says="sm_120", near_miss="my RTX5090 is fine"),
    Row(
        "gpu-too-new",
        text="nvrtc: error: invalid value for --gpu-architecture (-arch)",
        says="too old for the GPU",
        near_miss="nvcc --gpu-architecture=sm_86",
    ),
    Row(
        "gpu-too-old",
        text="GPU: GTX 1080Ti\ntorch 2.11.0+cu128",
        says="torch==2.11.0+cu126",
        near_miss="GPU: GTX 1080Ti\ntorch 2.11.0",
    ),
    Row("gpu-too-old", text="GPU: Tesla P40\n" + NO_IMAGE, says="sm_61", near_miss=NO_IMAGE),
    Row(
        "gpu-too-old",
        text="PyTorch no longer supports this GPU because it is too old.",
        says="too old",
        near_miss="no longer supports Python 3.8",
    ),
    Row(
        "gpu-too-old",
        text=collect_env("1.4.0", "10.1", "GeForce GT 220", "340.108", "No"),
        says="any build",
        near_miss=collect_env("1.4.0", "10.1", "GeForce GTX 1080", "390.48", "No"),
    ),
    Row("gpu-busy", text=OOM.format("1.20"), says="only 1229 of 24576", near_miss=SMI),
    Row(
        "gpu-busy",
        text="all CUDA-capable devices are busy or unavailable",
        says="nvidia-smi",
        near_miss="Compute mode: Exclusive_Process\nGPU: A100",
    ),
    Row(
        "gpu-memory-errors",
        text="NVRM: Xid (PCI:0000:01:00): 48, pid=1, An uncorrectable double bit",
        says="Reboot",
        near_miss="Volatile Uncorr. ECC",
    ),
    Row(
        "device-ordinal",
        text="RuntimeError: CUDA error: invalid device ordinal",
        says="device_count",
        near_miss="No CUDA GPUs are available, invalid device ordinal",
    ),
    Row(
        "cuda-lib-missing",
        text="Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so.9}",
        says="Install the CUDA libraries",
        near_miss="libcurl.so.4: cannot open shared object file",
    ),
    Row(
        "cuda-lib-shadowed",
        text=f"{SITE}/nvidia/cublas/lib/libcublas.so.11: undefined symbol: getHeuristic",
        says="other copy",
        near_miss=f"{SITE}/foo/libfoo.so: undefined symbol: getHeuristic",
    ),
    Row(
        "system-lib",
        text="/lib64/libm.so.6: version `GLIBC_2.27' not found",
        says="GLIBC_2.27",
        near_miss="Libc version: glibc-2.27",
    ),
    Row(
        "system-lib",
        text='OSError: [WinError 127] Not found. Error loading "C:\\env\\torch\\lib\\torch_cuda.dll"',
        says="VCRedist",
        near_miss="[WinError 127] Error loading foo.dll",
    ),
    Row(
        "companion-mismatch",
        text="C:\\app> pip list\ntorch 2.4.0+cu121\nRuntimeError: operator torchvision::nms does not exist",
        says="torchvision==0.19.0+cu121",
        near_miss="torchvision::nms is slow",
    ),
    Row(
        "companion-mismatch",
        text=collect_env(more="[pip3] torch==2.14.1\n[pip3] torchvision==0.24.1"),
        says="torchvision==0.29.1",
        near_miss=collect_env(more="[pip3] torch==2.9.1\n[pip3] torchvision==0.24.1"),
    ),
    Row(
        "companion-mismatch",
        text=f"{SITE}/torchaudio/lib/libtorchaudio.so: cannot open it\nlibcudart.so.12: cannot open shared object file",
        says="another CUDA",
        near_miss="libcudart.so.12: cannot open shared object file",
    ),
    Row(
        "companion-mismatch",
        text=f'File "{SITE}/torchaudio/_extension.py"\nOSError: libtorch_cuda.so: cannot open shared object',
        says="another build",
        near_miss="libtorch_cuda.so: cannot open shared object",
    ),
    Row(
        "companion-mismatch",
        text="Failed to load image Python extension: '[WinError 127] The specified",
        says="torchvision",
        near_miss="Failed to load image Python extension: 'libjpeg.so.9",
    ),
    Row(
        "extension-abi",
        text=f"{SITE}/flash_attn_2_cuda.cpython-310.so: undefined symbol: _ZN3c105Error",
        says="--no-binary flash-attn",
        near_miss=f"{SITE}/torchaudio/lib/x.so: undefined symbol: _ZN3c105Error",
    ),
    Row(
        "extension-abi",
        text=f"{SITE}/vllm/_C.so: cannot open it\nlibcudart.so.11.0: cannot open shared object file",
        says="vllm",
        near_miss="libcudart.so.11.0: cannot open shared object file",
    ),
    Row(
        "extension-abi",
        text="libtorch_cuda_cu.so: cannot open shared object file",
        says="another build",
        near_miss="libtorch_cuda_cu.so is large",
    ),
    Row(
        "extension-abi",
        text="WARNING[XFORMERS]: xFormers can't load C++/CUDA extensions.",
        says="xformers",
        near_miss="xformers 0.0.29",
    ),
    Row("extension-abi", text=collect_env() + NO_IMAGE, says="an extension's", near_miss=collect_env()),
    Row(
        "numpy-abi",
        text="Failed to initialize NumPy: _ARRAY_API not found",
        says="numpy<2",
        near_miss="Failed to initialize NumPy: No module named 'numpy'",
    ),
    Row("numpy-abi", text="torch  2.1.2\nnumpy  2.0.1", says="numpy<2", near_miss="torch  2.4.1\nnumpy  2.0.1"),
    Row(
        "toolkit-missing",
        text="OSError: CUDA_HOME environment variable is not set.",
        says="CUDA_HOME",
        near_miss="No CUDA runtime is found, using CUDA_HOME='/usr/local/cuda'",
    ),
    Row(
        "toolkit-mismatch",
        text="The detected CUDA version (12.2) mismatches the version that was used to compile\nPyTorch (11.7).",
        says="toolkit 11.7",
        near_miss="The detected CUDA version (11.8) has a minor version mismatch",
    ),
    Row(
        "host-compiler",
        text="#error -- unsupported GNU version! gcc versions later than 11",
        says="CC and CXX",
        near_miss="GCC version: (GCC) 14.1.0",
    ),
    Row(
        "host-compiler",
        text="RuntimeError: Failed to find C compiler.",
        says="C++ compiler",
        near_miss="found C compiler",
    ),
    Row(
        "ptx-jit",
        text=V100_2019,
        says="A suspicion",
        near_miss=V100_2019 + "Successfully installed numpy-1.17.3 torch-1.3.0",
    ),
    Row(
        "ptx-jit",
        text=V100_2019,
        says="1.3.0+cu100",
        near_miss=V100_2019 + "['sm_35', 'sm_50', 'sm_60', 'sm_70', 'compute_50']",
    ),
    Row(
        "ptx-jit",
        text="requires CUDA_VERSION >= 9000 for optimal performance and fast startup time",
        says="JIT cache",
        near_miss="fast startup",
    ),
    Row(
        "slow-first-kernel",
        text="the first model.cuda() takes 4 minutes",
        says="4 minutes",
        near_miss="model.cuda() takes 4 seconds",
    ),
    Row(
        "launch-blocking",
        text="training is slow\nexport CUDA_LAUNCH_BLOCKING=1",
        says="unset",
        near_miss="training is slow\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1",
    ),
    Row(
        "shm-small",
        text="DataLoader worker (pid 12) is killed by signal: Bus error.",
        says="--shm-size",
        near_miss="DataLoader worker (pid 12) is killed by signal: Killed.",
    ),
    Row("p2p-broken", text=PEERS.format("1.10"), says="1.1 GB/s", near_miss=PEERS.format("48.00")),
    Row(
        "p2p-broken", text="Verification error @ element 1: val = 0.0", says="NCCL_P2P_DISABLE", near_miss="Test passed"
    ),
    Row(
        "native-crash",
        text=">>> import torch\nIllegal instruction (core dumped)",
        says="faulthandler",
        near_miss="./a.out\nIllegal instruction (core dumped)",
    ),
]
