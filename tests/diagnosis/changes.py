"""Changes that give the healthy machine a fault, and the row in which a test names one."""

from typing import NamedTuple

from tests.machines import (
    DOCKER,
    DROP,
    NO_DRIVER,
    SITE,
    cards,
    env,
    gpu,
    init,
    package,
    ran,
    stage,
    torch,
)


class Row(NamedTuple):
    """A `fault` that must raise a rule, part of what the finding `says`, and a further change that silences it."""

    rule: str
    severity: str
    fault: dict
    says: str
    near_miss: dict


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
    found = [(version, True), *((other, False) for other in others)]
    return {"toolkit.nvccs": [{"path": f"/opt/cuda-{v}/bin/nvcc", "version": v, "selected": s} for v, s in found if v]}


def vision(version, **more):
    return package("torchvision", version.partition("+")[0], build=version, **more)
