"""Each row is a machine with one fault, what the finding must say, and a near miss that must stay silent."""

import pytest

from envdoctor.diagnosis import engine
from envdoctor.knowledge import rulebook
from envdoctor.machine import Patient
from tests.machines import (
    DOCKER,
    DROP,
    NO_DRIVER,
    NO_GPU,
    NO_TORCH,
    SITE,
    WINDOWS,
    alarms,
    bus,
    cards,
    driver,
    env,
    failed,
    gpu,
    init,
    machine,
    package,
    ran,
    report,
    stage,
    torch,
    words,
)
from tests.sources.paste.samples import PASTES, explained

PASCAL = gpu(name="NVIDIA GeForce GTX 1080", capability="6.1")
BLACKWELL = gpu(name="NVIDIA GeForce RTX 5090", capability="12.0")
HELD = [{"pid": 4242, "program": "python", "memory_mib": 39000, "compute": True}]
CPU = torch("2.13.0+cpu", None)
ROCM = torch("2.14.1+rocm7.2", None)
UNLOADED = NO_DRIVER | {"driver.nvml_status": 9, "driver.libcuda": {"found": True, "init": 100, "cuda": "13.0"}}
MISMATCH = init(803) | {"driver.nvml_status": 18, "driver.version": DROP, "gpus": DROP}
HOST_ONLY = NO_DRIVER | DOCKER | {"driver.module.loaded": True, "driver.device_nodes": []}
WSL = {"machine.wsl": True, "driver.wsl_libcuda": True}
BUILDING = {"options.building": True}
REQUIRED = {"options.require_gpu": True}
NCCL = f"{SITE}/nvidia/nccl/lib/libnccl.so.2"
CUDNN = f"{SITE}/nvidia/cudnn/lib/libcudnn.so.9"
TORCH_CUDA = f"{SITE}/torch/lib/libtorch_cuda.so"
OLD_CUDA = torch("1.3.0", "10.1") | {"python.version": "3.7.4"}
NO_IMAGE = "RuntimeError: CUDA error: no kernel image is available for execution on the device"


def beside(*packages):
    return {"packages": [package("torch", "2.14.1"), *packages]}


def damaged(name, **damage):
    return {
        "packages": [package("torch", "2.14.1", damage=[{"path": f"{SITE}/torch/{name}", "recorded": 900, **damage}])]
    }


def problem(kind, missing, provider=None):
    return {"kind": kind, "path": TORCH_CUDA, "missing": missing, "provider": provider}


def unlinked(*arguments):
    return {"torch.link_problems": [problem(*arguments)]}


def loads(path, **more):
    return {"torch.libraries": [{"name": path.rpartition("/")[2], "path": path, **more}]}


def old_nccl(path=NCCL, **more):
    return loads(path, **more) | unlinked("symbol", "ncclCommResume", path)


def hidden(value, count=1, visible=()):
    return cards(*map(gpu, range(count)), visible=visible) | env(CUDA_VISIBLE_DEVICES=value)


def stuck(name, seconds, probe="live", device=None):
    return {"stages": [stage(name, "timeout", seconds, device, probe=probe)], "probes": {probe: {"outcome": "timeout"}}}


def died(name, how, probe="live"):
    return {
        "stages": [stage(name, "crashed", error=how, probe=probe)],
        "probes": {probe: {"outcome": "crashed", "detail": how}},
    }


def trial(**more):
    return ran() | {"live.devices": [{"device": "cuda:0", **more}]}


def link(gen, width, gbps=0.5):
    return trial(link={"gen": gen, "width": width, "max_gen": 4, "max_width": 16}, copy_gbps=gbps)


def copies(gbps, size=64 << 20, device=0, **more):
    curve = [{"bytes": size, "seconds": [size / gbps / 1e9] * 3}]
    return {"device": f"cuda:{device}", "copies": {"h2d_pinned": curve, "d2h_pinned": curve}, **more}


def benched(*arguments, **more):
    return link(4, 16) | {"options.device": "cuda", "measurements": [copies(*arguments, **more)]}


def between(gbps, intact=True, outcome="ok"):
    peer = {"to": "cuda:1", "bytes": 10**9, "seconds": [1 / gbps] if gbps else [], "intact": intact}
    stages = [*ran()["stages"], *ran(1)["stages"], stage("peer", outcome, 60, 0)]
    return cards(gpu(), gpu(1)) | {"stages": stages, "measurements": [copies(24, peers=[peer]), copies(24, device=1)]}


def nvcc(version, *others):
    found = [(version, True), *((each, False) for each in others)]
    return {"toolkit.nvccs": [{"path": f"/opt/cuda-{v}/bin/nvcc", "version": v, "selected": s} for v, s in found if v]}


def vision(version, **more):
    return package("torchvision", version.partition("+")[0], build=version, **more)


# id, severity, the fault, part of what is said, the change that makes it a near miss
# fmt: off
ROWS = [
    ("python-unsupported", "error", NO_TORCH | {"python.version": "3.17.0"}, "wheel for Python 3.17", {"python.version": "3.15.0"}),
    ("python-unsupported", "error", NO_TORCH | {"python.bits": 32}, "32-bit", {"python.bits": 64}),
    ("python-unsupported", "error", NO_TORCH | {"python.implementation": "pypy"}, "pypy", {"python.implementation": "cpython"}),
    ("python-unsupported", "warning", {"torch": {}, "python.version": "3.6.9", "probes": {"install": {"outcome": "unsupported"}}}, "3.6.9", {"probes": {}}),
    ("torch-shadowed", "error", {"torch.shadowed_by": "/my work/torch.py"}, "mv -i '/my work/torch.py' '/my work/my_torch.py'", {"torch.shadowed_by": DROP}),
    ("torch-missing", "error", NO_TORCH, "pip install torch==2.16.0", {"torch": {}}),
    ("torch-missing", "error", NO_TORCH | {"python.others_with_torch": ["/usr/bin/python3"]}, "--python /usr/bin/python3", CPU),
    ("install-corrupt", "error", beside(package("torch", "2.13.0+cpu")), "2.14.1 and 2.13.0+cpu", beside(package("torch", "2.13.0+cpu", site="/usr/lib/python3"))),
    ("install-corrupt", "error", damaged("lib/libc10.so", size=800) | {"torch.version": "2.13.0+cu130"}, "recorded 2.14.1", beside()),
    ("install-corrupt", "error", damaged("lib/libc10.so", size=16, truncated=True), "has 16 bytes", damaged("lib/libc10.so", size=16, truncated=False)),
    ("install-corrupt", "error", damaged("nn/__init__.py") | failed("import", "ModuleNotFoundError: No module named 'torch.nn'"), "torch/nn/__init__.py", failed("import", "undefined symbol: ncclCommResume")),
    ("install-corrupt", "error", beside(package("nvidia-nccl-cu13", "2.30.7", damage=[{"path": NCCL, "size": 9, "truncated": True}])), "--no-deps nvidia-nccl-cu13==2.30.7", {"torch.requires": {}}),
    ("install-corrupt", "error", unlinked("truncated", "libtorch_cuda.so"), "ends before", ran()),
    ("install-corrupt", "error", {"torch.complete": False, "torch.version": DROP, "torch.backend": DROP}, "pip install torch==2.14.1", {"torch.complete": True}),
    ("install-corrupt", "error", failed("import", "ImportError: Failed to load PyTorch C extensions:"), "Reinstall", ran()),
    ("torch-wrong-backend", "error", NO_GPU | bus("1002", "744c"), "torch==2.14.1+rocm7.14", bus("1002", "15bf")),
    ("torch-wrong-backend", "error", NO_GPU | CPU | bus("1002", "1586") | {"machine.rocm": True}, "+rocm7.2", {"machine.rocm": False}),
    ("torch-wrong-backend", "error", ROCM, "'torch==2.14.1,!=2.14.1+rocm7.2'", bus("1002", "744c")),
    ("torch-wrong-backend", "error", cards(gpu(name="Orin", capability="8.7")) | {"machine.jetson": True}, "JetPack", {"torch.sass": ["87"]}),
    ("torch-cpu-build", "error", CPU, "'torch==2.13.0,!=2.13.0+cpu'", NO_GPU),
    ("torch-cpu-build", "error", WINDOWS | torch("2.9.1", None), "torch==2.9.1+cu130 --index-url", NO_GPU),

    ("no-gpu", "info", NO_GPU, "none on the PCI bus", bus("10de", "2204")),
    ("no-gpu", "error", NO_GPU | REQUIRED | bus("8086", "a7a0"), "only from Intel", ROCM | ran()),
    ("no-gpu", "info", NO_GPU | {"machine.pci": DROP}, "No driver reports one", {"driver": {}}),
    ("no-gpu", "info", UNLOADED | {"machine.pci": []}, "libraries are installed", {"gpus": [gpu()]}),
    ("no-gpu", "error", NO_GPU | REQUIRED | {"machine.wsl": True}, "never inside WSL", WSL),
    ("container-lost-gpu", "error", DOCKER | init(100) | {"driver.nvml_status": 999, "gpus": DROP}, "Restart the container", {"machine.container": "none"}),
    ("container-no-gpu", "error", HOST_ONLY, "--gpus all", {"driver.module.loaded": False}),
    ("container-no-gpu", "error", HOST_ONLY | {"machine.container": "kubernetes"}, "nvidia.com/gpu: 1", cards(gpu())),
    ("container-no-gpu", "error", HOST_ONLY | {"machine.container": "apptainer", "driver.device_nodes": ["nvidia0"]}, "--nv", {"machine.container": "none"}),
    ("container-no-gpu", "error", init(100) | env(SLURM_JOB_ID="7") | {"gpus": [], "driver.module.loaded": True}, "--gres=gpu:1", cards(gpu())),
    ("container-toolkit-outdated", "error", DOCKER | WSL | driver("581.29", "13.0") | init(500), "4.31", driver("552.44", "13.0")),
    ("driver-stub", "error", init(34) | {"driver.libcuda.path": "/cuda/stubs/libcuda.so.1"} | env(LD_LIBRARY_PATH="/cuda/lib:/cuda/stubs/"), "export LD_LIBRARY_PATH=/cuda/lib\n", {"gpus": DROP, "driver.nvml_status": 9}),
    ("driver-library-mismatch", "error", MISMATCH | {"driver.module.version": "575.57.08", "driver.libcuda.file": "/usr/lib/libcuda.so.580.65.06"}, "module is 575.57.08", {"driver.nvml_status": 0, "driver.version": "535.54.03"}),
    ("driver-library-mismatch", "error", MISMATCH | init(804), "sudo reboot", {"driver.nvml_status": 0}),
    ("driver-compat-conflict", "error", torch("2.9.1", "12.8") | init(804) | {"driver.version": "535.54.03", "driver.libcuda.path": "/cuda/compat/libcuda.so.1"}, "mv -i /cuda/compat /cuda/compat.off", cards(gpu())),
    ("driver-compat-conflict", "error", WSL | init(100) | {"driver.libcuda.file": "/usr/lib/libcuda.so.550.54.15"}, "LD_LIBRARY_PATH=/usr/lib/wsl/lib", {"driver.libcuda.file": "/usr/lib/wsl/lib/libcuda.so.1"}),
    ("driver-missing", "error", NO_DRIVER | bus("10de", "2204", driver="nouveau"), "sudo apt install nvidia-driver-580\n", {"machine.pci": []}),
    ("driver-missing", "error", NO_DRIVER | bus("10de", "2b85"), "nvidia-driver-580-open", ROCM | ran()),
    ("driver-missing", "error", DOCKER | {"driver.libcuda": {"found": False}}, "compute,utility", {"driver.libcuda": {}}),
    ("driver-not-loaded", "error", UNLOADED, "sudo modprobe nvidia", {"machine.pci": []}),
    ("driver-not-loaded", "error", UNLOADED | {"driver.module.built": False}, "linux-headers-6.8.0-51-generic", {"driver.libcuda.init": 0}),
    ("driver-not-loaded", "error", UNLOADED | {"machine.secure_boot": True, "driver.log": ["NVRM: RmInitAdapter failed!"]}, "mokutil", {"driver.libcuda.init": 34}),
    ("driver-not-loaded", "error", UNLOADED | bus("10de", "2204", driver="nouveau"), "blacklist nouveau", NO_DRIVER),
    ("driver-not-loaded", "error", UNLOADED | bus("10de", "2204", driver="vfio-pci"), "virtual machine", NO_DRIVER),
    ("driver-not-loaded", "error", UNLOADED | torch("2.14.1", "12.6") | bus("10de", "1b80") | {"driver.libcuda.cuda": "13.1"}, "nvidia-driver-580\n", NO_DRIVER),
    ("driver-not-loaded", "error", init(100) | bus("10de", "2b85") | {"gpus": [], "driver.module.open": False}, "nvidia-driver-580-open", cards(BLACKWELL)),
    ("fabric-manager", "error", init(802), "The driver is 580.65.06", init(0)),
    ("driver-wedged", "error", init(999), "sudo rmmod nvidia_uvm", DOCKER | {"driver.nvml_status": 999}),
    ("driver-wedged", "error", init(999) | {"driver.module.uvm": False}, "nvidia-modprobe -c 0 -u", cards(gpu())),
    ("driver-hang", "error", stuck("cuda-init", 89, "libcuda"), "after 89 s", stuck("cuda-init", 0.3, "libcuda")),
    ("driver-hang", "error", stuck("context", 80, device=0), "stage context", stuck("import", 80)),
    ("driver-too-old", "error", driver("535.261.03", "12.2") | {"live.warnings": ["The NVIDIA driver on your system is too old (found version 12020). Please"]}, "torch==2.14.1+cu126", ran()),
    ("driver-too-old", "error", torch("2.2.2", "12.1") | driver("520.61.05", "11.8"), "525.60.13", driver("525.147.05", "12.0")),
    ("driver-too-old", "error", torch("2.2.2", "12.1") | driver("470.82.01", "11.4"), "+cu118", {"driver.libcuda.cuda": "12.1"}),
    ("driver-too-old", "error", WSL | torch("2.2.2", "12.1") | driver("527.41", "12.0"), "528.33", {"machine.wsl": False}),
    ("driver-too-old", "error", torch("2.19.0", "14.0"), "for CUDA 14.0", torch("2.19.0", "13.9")),

    ("gpu-lost", "error", init(100) | {"gpus": [{"index": 0, "lost": True, "nvml_status": 15}]}, "error 15", {"gpus": [{"index": 0, "lost": False, "nvml_status": 4}]}),
    ("gpu-lost", "error", init(100) | bus("10de", "2204") | {"gpus": [], "driver.log": ["NVRM: Xid (PCI:0000:01:00): 79"]}, "Xid", cards(gpu())),
    ("gpus-hidden", "error", hidden(""), "unset CUDA_VISIBLE_DEVICES", NO_GPU),
    ("gpus-hidden", "error", hidden("-1"), "negative", hidden("0,-1", visible=[0])),
    ("gpus-hidden", "error", hidden("1"), "numbered from 0", hidden("1", 2, [1])),
    ("gpus-hidden", "error", hidden('"1"', 2), "export CUDA_VISIBLE_DEVICES=1", hidden("+1", 2, [1])),
    ("gpus-hidden", "error", hidden("[0,1]", 2), "export CUDA_VISIBLE_DEVICES=0,1", hidden("0, 1", 2, [0, 1])),
    ("gpus-hidden", "error", hidden("0,0", 2), "named twice", hidden("0,", 2, [0])),
    ("gpus-hidden", "error", hidden("GPU-ffff"), "UUID", hidden("GPU-0a1b", visible=[0])),
    ("gpus-hidden", "warning", hidden("0 1", 2, [0]), "sees 1 of 2", hidden("MIG-1234", 2, [0])),
    ("gpus-hidden", "warning", hidden("0,,1", 2, [0]), "sees 1 of 2", cards(gpu(uuid=None)) | env(CUDA_VISIBLE_DEVICES="GPU-0a1b")),
    ("gpu-too-new", "error", cards(BLACKWELL) | torch("2.2.2", "12.1"), "torch==2.7.0+cu128", cards(gpu(capability="8.9"))),
    ("gpu-too-new", "error", cards(BLACKWELL) | torch("2.2.2+custom", "12.1", sass=["90"], ptx=["90"]) | failed("matmul", "CUBLAS_STATUS_ARCH_MISMATCH", 0), "sm_120", ran()),
    ("gpu-too-new", "error", cards(BLACKWELL) | {"torch.sass": ["100a"]}, "sm_100a", {"torch.sass": ["120f"]}),
    ("gpu-too-new", "error", cards(BLACKWELL) | {"torch.sass": ["90"], "torch.ptx": ["90"]} | failed("kernel", NO_IMAGE, 0), "no kernel image", ran()),
    ("gpu-too-old", "error", cards(PASCAL) | failed("kernel", NO_IMAGE, 0), "torch==2.14.1+cu126", ran()),
    ("gpu-too-old", "error", cards(PASCAL) | torch("2.14.1", "13.0"), "sm_61", torch("2.14.1", "13.0", installer="conda")),
    ("gpu-too-old", "error", cards(PASCAL) | torch("2.7.1", "12.8"), "sm_61", WINDOWS),
    ("gpu-too-old", "error", cards(gpu(capability="3.0")), "No published build", cards(gpu(capability=None, name="Unheard of"))),
    ("gpu-too-old", "error", cards(gpu(capability="7.5")) | failed("kernel", NO_IMAGE, 0), "whatever", ran()),
    ("gpu-too-new", "error", failed("kernel", NO_IMAGE, 0), "whatever the build's list", env(CUDA_FORCE_PTX_JIT="1")),
    ("gpu-too-old", "warning", cards(gpu(), gpu(1, "GT 1030", "6.1")), "CUDA_VISIBLE_DEVICES=0\n", cards(gpu(), gpu(1, "GT 1030", "6.1"), visible=[0])),
    ("gpu-too-old", "error", cards(gpu(), gpu(1, "GT 1030", "6.1")) | failed("cudnn", "cuDNN version 92400 is not compatible with devices with SM < 7.5."), "CUDA_VISIBLE_DEVICES=0\n", cards(gpu()) | ran()),
    ("gpu-busy", "error", cards(gpu(compute_mode="exclusive", processes=HELD)), "process 4242 (python)", cards(gpu(compute_mode="exclusive"))),
    ("gpu-busy", "error", cards(gpu(compute_mode="prohibited")), "-i 0 -c DEFAULT", ran()),
    ("gpu-busy", "error", cards(gpu(free_mib=100, processes=HELD)), "100 of 40960", cards(gpu(free_mib=8000, processes=HELD))),
    ("gpu-busy", "warning", cards(gpu(free_mib=900)), "900 of 40960", cards(gpu(free_mib=900, memory_mib=2048))),
    ("gpu-busy", "error", failed("context", "CUDA error: out of memory", 0), "out of memory", ran()),
    ("gpu-busy", "error", cards(gpu(mig_instances=0), visible=[]), "-mig 0", cards(gpu(mig_instances=1))),
    ("gpu-busy", "info", cards(gpu(), gpu(1, free_mib=100)), "GPU 1", cards(gpu(), gpu(1, free_mib=100), visible=[0])),
    ("gpu-memory-errors", "warning", cards(gpu(ecc_uncorrected=2, remap_pending=True)), "--gpu-reset -i 0", cards(gpu(ecc_uncorrected=2), gpu(1), visible=[1])),
    ("gpu-memory-errors", "error", cards(gpu(remap_failed=True)), "replaced", cards(gpu(remap_failed=False, ecc_uncorrected=0))),
    ("gpu-memory-errors", "error", trial(round_trip=False), "had changed", trial(round_trip=True)),
    ("gpu-memory-errors", "error", failed("kernel", "CUDA error: uncorrectable ECC error encountered", 0), "ECC", ran()),
    ("device-ordinal", "warning", env(LOCAL_RANK="1"), "--nproc-per-node 1", env(LOCAL_RANK="0")),
    ("device-ordinal", "info", hidden("0,1", visible=[0]), "names GPU 1", hidden("0,1", 2, [0, 1])),
    ("device-order", "info", cards(gpu(0, "T4", "7.5"), gpu(1), visible=[1, 0]), "number 0 is nvidia-smi's GPU 1", cards(gpu(0), gpu(1, "T4", "7.5"))),

    ("cuda-lib-missing", "error", unlinked("library", "libnccl.so.2"), "nvidia-nccl-cu13==2.30.7", ran()),
    ("cuda-lib-missing", "error", failed("import", "ImportError: libcudnn.so.9: cannot open shared object file"), "libcudnn.so.9", failed("import", "ImportError: libcurl.so.4: cannot open shared object file")),
    ("cuda-lib-missing", "warning", beside(package("nvidia-cudnn-cu13", "9.24.0.43", damage=[{"path": f"{SITE}/libcudnn_ops.so.9"}])), "nvidia-cudnn-cu13==9.24.0.43", ran()),
    ("cuda-lib-shadowed", "error", old_nccl(package="nvidia-nccl-cu13", version="2.27.7"), "is 2.27.7", {"torch.link_problems": []}),
    ("cuda-lib-shadowed", "error", old_nccl(package="nvidia-nccl-cu12", version="2.21.5"), "uninstall -y nvidia-nccl-cu12", ran()),
    ("cuda-lib-shadowed", "error", old_nccl("/old/libnccl.so.2", through="LD_PRELOAD") | env(LD_PRELOAD="/a/libjemalloc.so /old/libnccl.so"), "export LD_PRELOAD=/a/libjemalloc.so\n", {"torch.link_problems": []}),
    ("cuda-lib-shadowed", "error", loads(CUDNN, package="nvidia-cudnn-cu13", version="9.12.0.46"), "cuDNN 9.12", loads(CUDNN, package="nvidia-cudnn-cu13", version="9.25.0.1")),
    ("cuda-lib-shadowed", "error", loads("/usr/lib/libcudnn.so.9", through="system", file="/usr/lib/libcudnn.so.9.1.0"), "nvidia-cudnn-cu13==9.24.0.43", ran()),
    ("cuda-lib-shadowed", "warning", loads(NCCL, package="nvidia-nccl-cu12", replaced=["nvidia-nccl-cu13"]), "uninstall -y nvidia-nccl-cu12", loads(NCCL, package="nvidia-nccl-cu13", replaced=["nvidia-nccl-cu12"])),
    ("cuda-lib-shadowed", "error", failed("convolution", "CUDNN_STATUS_NOT_INITIALIZED", 0) | env(LD_LIBRARY_PATH="/cuda") | {"live.libraries": [CUDNN, "/cuda/libcudnn_ops.so.9"]}, "unset LD_LIBRARY_PATH", ran()),
    ("cuda-lib-shadowed", "error", failed("cudnn", "RuntimeError: cuDNN version incompatibility: PyTorch was"), "incompatibility", ran()),
    ("system-lib", "error", unlinked("symbol", "iJIT_NotifyEvent") | failed("import", "undefined symbol: iJIT_NotifyEvent"), "mkl=2024.0", ran()),
    ("system-lib", "error", unlinked("version", "GLIBC_2.28", "/lib64/libc.so.6") | {"machine.glibc": "2.17"}, "torch==2.6.0", ran()),
    ("system-lib", "error", unlinked("version", "GLIBCXX_3.4.30", "/old/libstdc++.so.6") | env(LD_LIBRARY_PATH="/old") | failed("import", "version `GLIBCXX_3.4.30' not found"), "unset LD_LIBRARY_PATH", ran()),
    ("system-lib", "error", unlinked("library", "libopenblas.so.0"), "provides libopenblas.so.0", unlinked("library", "libcudart.so.13")),
    ("system-lib", "error", WINDOWS | failed("import", r'OSError: [WinError 126] Not found. Error loading "C:\torch\lib\fbgemm.dll"'), "VCRedist", ran()),
    ("system-lib", "error", died("import", "SIGABRT") | {"probes.live.output": "OMP: Error #15: Initializing libiomp5md.dll"}, "OpenMP", died("import", "SIGABRT")),
    ("companion-mismatch", "error", beside(vision("0.24.1+cu130", requires_torch="==2.9.1")), "torchvision==0.29.1", beside(vision("0.29.2+cu132", requires_torch=">=2.14.0"))),
    ("companion-mismatch", "error", torch("2.4.1", "12.1", vision("0.18.1+cu121", requires_torch="==2.3.1")), "==0.19.1", torch("2.4.1", "12.1", vision("0.19.0+cu121", requires_torch="==2.4.0"))),
    ("companion-mismatch", "error", beside(vision("0.29.1+cu126")), "different CUDA variants", beside(vision("0.29.1+cu132"))),
    ("companion-mismatch", "error", torch("2.15.0", "13.2", package("torchaudio", "2.11.0", build="2.11.0+cu130")), "torchaudio==2.11.1", torch("2.15.0", "13.2", package("torchaudio", "2.11.1", build="2.11.1+cu130"))),
    ("companion-mismatch", "error", beside(vision("0.28.0+cu130", link_problems=[problem("symbol", "_ZN3c10x")])), "_ZN3c10x", beside(vision("0.28.0+cu130", link_problems=[]))),
    ("companion-mismatch", "warning", beside(vision("0.28.0+cu130")), "goes with torchvision 0.29.1", torch("2.17.0.dev1", "13.0", vision("0.28.0+cu130"))),
    ("companion-mismatch", "warning", beside(vision("0.29.1+cpu")), "nms", NO_GPU),
    ("extension-abi", "error", beside(package("flash-attn", "2.8", link_problems=[problem("symbol", "_ZN3c10x")])), "--no-binary flash-attn flash-attn", beside(package("flash-attn", "2.8", link_problems=[]))),
    ("extension-abi", "warning", beside(package("xformers", "0.0.29", requires_torch="==2.6.0")), "'xformers!=0.0.29' torch==2.14.1", beside(package("xformers", "0.0.29", requires_torch="==2.6.0", link_problems=[]))),
    ("numpy-abi", "error", torch("2.2.2", "12.1", package("numpy", "2.2.6")), "'numpy<2'", torch("2.2.2", "12.1", package("numpy", "1.26.4"))),
    ("numpy-abi", "error", WINDOWS | torch("2.4.0", "12.1", package("numpy", "2.0.0")), '"numpy<2"', {"machine.os": "linux"}),
    ("numpy-abi", "error", beside(package("numpy", "1.19.5")) | {"live.warnings": ["module compiled against API version 0x10 but this version of numpy is 0xd"]}, "--upgrade", {"live.warnings": ["Failed to initialize NumPy: No module named 'numpy'"]}),
    ("numpy-abi", "error", beside(package("numpy", "2.2.6")) | failed("numpy", "RuntimeError: Numpy is not available"), "numpy==2.2.6", ran()),

    ("toolkit-missing", "info", nvcc(None), "toolkit 13.0", CPU),
    ("toolkit-missing", "error", BUILDING | nvcc(None, "13.0") | {"toolkit.home": "/nowhere", "toolkit.chosen_by": "CUDA_HOME"}, "CUDA_HOME=/opt/cuda-13.0", nvcc("13.0")),
    ("toolkit-mismatch", "info", nvcc("12.4"), "toolkit 13.0", nvcc("13.2")),
    ("toolkit-mismatch", "error", BUILDING | nvcc("12.8", "12.4", "13.1"), "CUDA_HOME=/opt/cuda-13.1", nvcc("13.1", "11.8")),
    ("toolkit-mismatch", "error", BUILDING | cards(gpu(capability="8.9")) | torch("2.0.1", "11.7") | nvcc("11.7"), "toolkit 11.8", nvcc("11.8")),
    ("host-compiler", "error", BUILDING | {"toolkit.compiler": {"found": False}}, "build-essential", {"toolkit.compiler": {}}),
    ("host-compiler", "info", {"toolkit.compiler.version": "16.1.0"}, "CXX=g++-15", {"toolkit.compiler.family": "clang"}),

    ("ptx-jit", "warning", torch("1.3.0", "10.1") | {"python.version": "3.7.4"} | env(CUDA_CACHE_DISABLE="1"), "torch==1.7.0+cu110", cards(gpu(capability="7.0"))),
    ("ptx-jit", "warning", cards(gpu(capability="7.0")) | driver("418.87.00", "10.1") | {"python.version": "3.7.4"} | torch("1.3.0", "10.1", sass=["35", "50"], ptx=["50"], installer="conda"), "PTX for sm_50", {"torch.sass": ["50", "70"]}),
    *(("launch-blocking", "warning", env(**{name: "1"}), f"unset {name}", env(**{name: "0"})) for name in ("CUDA_LAUNCH_BLOCKING", "PYTORCH_NO_CUDA_MEMORY_CACHING", "TORCH_CUDA_SANITIZER")),
    ("launch-blocking", "error", env(CUDA_FORCE_PTX_JIT="1") | failed("kernel", NO_IMAGE, 0), "unset CUDA_FORCE_PTX_JIT", env()),
    ("persistence-off", "warning", cards(gpu(persistence=False)) | ran(context=6), "nvidia-smi -pm 1", ran(context=1)),
    ("persistence-off", "warning", cards(gpu(persistence=False)) | ran(context=6), "6.1 s", torch("1.12.1", "11.3")),
    ("slow-first-kernel", "warning", ran(kernel=8) | cards(gpu(utilization=99)), "took 8 s", ran(kernel=1, convolution=8)),
    ("slow-first-kernel", "warning", stuck("kernel", 80, device=0) | env(CUDA_MODULE_LOADING="EAGER"), "CUDA_MODULE_LOADING=LAZY", stuck("kernel", 1, device=0)),
    ("pcie-degraded", "warning", link(3, 1), "gen 3 x1", link(4, 8)),
    ("pcie-degraded", "warning", link(3, 8, 6), "gen 3 x8", link(3, 8, 20)),
    ("pcie-degraded", "warning", link(1, 16), "gen 1 x16", trial() | cards(gpu(link={"gen": 1, "width": 16, "max_gen": 4, "max_width": 16}))),
    ("pcie-degraded", "warning", link(4, 1), "gen 4 x1", cards(gpu(name="NVIDIA GH200 480GB", capability="9.0"))),
    ("transfer-slow", "warning", benched(3), "reach 3 GB/s, and its link carries 31.5", benched(9)),
    ("transfer-slow", "warning", benched(3), "nvidia-smi topo -m", benched(3, 65536)),
    ("transfer-slow", "warning", benched(3), "from cuda:0", {"machine.jetson": True}),
    ("transfer-slow", "info", benched(3, utilization=90), "Others are using", benched(20, utilization=90)),
    ("p2p-broken", "error", between(20, intact=False), "had changed", between(20)),
    ("p2p-broken", "error", between(0, None, "timeout"), "after 60 s", between(20)),
    ("p2p-broken", "warning", between(1.2), "would reach 12 GB/s", between(8)),
    ("ptx-jit", "warning", OLD_CUDA | stuck("context", 80, device=0), "context on device 0 had not ended", {"torch.sass": ["80"]}),
    ("ptx-jit", "warning", OLD_CUDA | {"jit_cache.writable": False, "jit_cache.path": "/ro"}, "/ro, cannot be written", {"torch.sass": ["80"]}),
    ("ptx-jit", "warning", OLD_CUDA | env(CUDA_CACHE_MAXSIZE="10485760"), "only 10 MiB", {"torch.sass": ["80"]}),
    ("slow-first-kernel", "warning", ran(kernel=60) | {"jit_cache": {"bytes_before": 0, "bytes_after": 300 << 20}}, "compiled 300 MiB", ran()),
    ("slow-first-kernel", "warning", ran(context=8), "Creating a context", torch("1.12.1", "11.3")),
    ("gpu-busy", "error", cards(gpu(), gpu(1, free_mib=100)) | {"options.device": "cuda:1"}, "It is then cuda:0", {"options.device": "cuda:0"}),
    ("gpu-too-old", "error", cards(PASCAL) | {"options.device": "auto"}, "sm_61", {"options.device": "cpu"}),
    ("gpu-throttled", "warning", cards(gpu(throttle=["hardware-thermal"])), "hardware-thermal", cards(gpu(throttle=["power-cap"]))),
    ("gpu-throttled", "warning", cards(gpu(throttle=["software-thermal"], temperature_c=87)), "87 C", cards(gpu(throttle=["software-thermal"], temperature_c=45))),
    ("shm-small", "warning", DOCKER | {"machine.shm_mib": 64}, "--shm-size", {"machine.shm_mib": 1024}),

    ("vgpu-unlicensed", "warning", cards(gpu(vgpu_licensed=False)), "licence server", cards(gpu(vgpu_licensed=True))),
    ("vgpu-unlicensed", "error", failed("context", "CUDA error: device doesn't have valid Grid license", 0), "Grid", ran()),
    ("mps-unavailable", "warning", NO_GPU | CPU | {"machine.apple_silicon": True, "machine.arch": "aarch64", "live.available": False, "stages": [stage("available")]}, "Update macOS", {"live.available": True}),

    ("native-crash", "error", died("cuda-init", "SIGSEGV", "libcuda"), "PyTorch is not at fault", died("toolkit", "SIGSEGV", "machine")),
    ("native-crash", "error", died("import", "SIGBUS"), "faulthandler", damaged("lib/libc10.so", size=16, truncated=True)),
    ("native-crash", "error", died("available", "exit status 0xc0000005"), "0xc0000005", died("available", "exit status 1")),
    ("native-crash", "error", died("import", "SIGKILL"), "more memory", ran()),
    ("import-failed", "error", failed("import", "ValueError: odd"), "ValueError: odd", unlinked("library", "libnccl.so.2")),
    ("import-failed", "error", failed("import", "ModuleNotFoundError: No module named 'sympy'"), "pip install torch", ran()),
    ("import-failed", "warning", unlinked("symbol", "gzopen64"), "probably", ran()),
    ("cuda-failed", "error", failed("matmul", "RuntimeError: odd", 0), "RuntimeError: odd", failed("link", "RuntimeError: odd", 0)),
    ("cuda-failed", "error", init(304) | {"stages": [stage("available")], "live.available": False}, "error 304", NO_GPU),
    ("probe-failed", "warning", died("toolkit", "exit status 3", "machine") | {"probes.machine.output": "oops"}, "oops", {"probes": {}, "stages": []}),
    ("probe-failed", "warning", {"probes": {"nvml": {"outcome": "garbled", "detail": "Expected `int`"}}}, "Expected", {"probes": {"nvml": {"outcome": "ok"}}}),
    ("probe-failed", "warning", {"probes": {"nvml": {"outcome": "ok"}}, "stages": [stage("nvml-query", "failed", error="KeyError", probe="nvml")]}, "KeyError", {"stages": []}),
    ("probe-failed", "info", stuck("import", 80), "--timeout 300", stuck("cuda-init", 80, "libcuda")),
]
# fmt: on
rows = pytest.mark.parametrize(("rule", "severity", "fault", "said", "near_miss"), ROWS, ids=[row[0] for row in ROWS])


@rows
def test_one_fault_gives_one_alarm_with_a_fix(rule, severity, fault, said, near_miss):
    result = report(fault)
    finding = next(each for each in result.findings if each.id == rule)
    assert finding.severity == severity
    assert alarms(result) == ([] if severity == "info" else [rule])
    assert said in words(finding) + "\n"
    assert finding.evidence
    assert finding.fixes or severity == "info"


@rows
def test_a_near_miss_is_silent(rule, severity, fault, said, near_miss):
    assert rule not in [finding.id for finding in report(fault, near_miss).findings]


def test_the_rows_and_the_pastes_reach_every_rule_and_every_deciding_case():
    book = rulebook.builtin()
    patients = [Patient(machine(row[2])) for row in ROWS] + [Patient(explained(row[1]).facts) for row in PASTES]
    # What only `scan` and `run` observe is covered beside their own tests.
    rules = [rule for rule in book.rules.values() if rule.id in {row[0] for row in ROWS + PASTES}]
    observed = ("forked", "in-workers", "in-code", "in-code-late", "anomaly", "measured")
    seen = {id(each.case) for rule in rules for patient in patients for each in engine.observe(rule, patient)}
    assert {book.families[name] for name, rule in book.rules.items() if rule not in rules} <= {"code", "training"}
    assert [
        (r.id, case.evidence, case.signatures)
        for r in rules
        for case in r.case
        if not case.supporting and id(case) not in seen and case.name not in observed
    ] == []


@pytest.mark.parametrize(
    "change", [{}, ran(), DOCKER, WINDOWS, torch("2.19.0.dev1", "13.9"), cards(gpu(capability="12.1"))]
)
def test_a_healthy_machine_has_no_findings(change):
    result = report(change)
    assert (result.findings, result.verdict) == ([], "ok")
