"""The rules for AMD's GPUs."""

from tests.diagnosis.changes import CPU, Row
from tests.machines import DOCKER, env
from tests.radeons import NO_FUNCTION, TARGETS, UNAVAILABLE, device, radeons, tried

CARD = radeons("gfx1100")
UNSEEN = CARD | UNAVAILABLE
AMDS_OWN = {"torch.version": "2.12.0+rocm7.14.0", "packages": [{"name": "torch", "version": "2.12.0+rocm7.14.0"}]}


def kfd(access, **more):
    return {"amd.kfd": device("/dev/kfd", access, **more)}


def posing(value):
    return env(HSA_OVERRIDE_GFX_VERSION=value)


ROWS = [
    Row(
        "amd-wsl",
        "error",
        fault=UNSEEN | {"machine.wsl": True, "amd": None, "machine.pci": []},
        says="cp -b /opt/rocm/lib/libhsa-runtime64.so /env/lib",
        near_miss=tried(None),
    ),
    Row(
        "amd-wsl",
        "error",
        fault=UNSEEN | {"machine.wsl": True, "torch.hip": "7.2.1", "amd.loaded": False, "amd.gpus": []},
        says="export HSA_ENABLE_DXG_DETECTION=1",
        near_miss={"machine.wsl": False},
    ),
    Row(
        "amd-driver-missing",
        "error",
        fault=UNSEEN | kfd("absent") | {"amd.loaded": False, "amd.gpus": []},
        says="sudo modprobe amdgpu",
        near_miss=CPU,
    ),
    Row(
        "amd-driver-missing",
        "error",
        fault=UNSEEN | {"amd.gpus": []},
        says="has not taken the GPU",
        near_miss=DOCKER,
    ),
    Row(
        "amd-container-no-gpu",
        "error",
        fault=UNSEEN | DOCKER | kfd("absent"),
        says="--device=/dev/kfd --device=/dev/dri",
        near_miss=kfd("ok"),
    ),
    Row(
        "amd-container-no-gpu",
        "error",
        fault=radeons("gfx90a", render="absent") | {"machine.container": "kubernetes"},
        says="amd.com/gpu: 1",
        near_miss=tried(None),
    ),
    Row(
        "amd-container-no-gpu",
        "error",
        fault=UNSEEN | {"amd.gpus": []} | env(SLURM_JOB_ID="7"),
        says="--gres=gpu:1",
        near_miss=env(),
    ),
    Row(
        "amd-permission",
        "error",
        fault=UNSEEN | kfd("denied", gid=44, group="video"),
        says='sudo usermod -a -G video "$LOGNAME"',
        near_miss=kfd("ok"),
    ),
    Row(
        "amd-permission",
        "error",
        fault=UNSEEN | kfd("denied", gid=110, group="render", member=True),
        says="Log out and in again",
        near_miss=tried(None),
    ),
    Row(
        "amd-permission",
        "error",
        fault=radeons("gfx1100", render="denied") | DOCKER,
        says="--group-add 110",
        near_miss=CARD,
    ),
    Row(
        "amd-permission",
        "error",
        fault=UNSEEN | kfd("denied", gid=0, group="root"),
        says="sudo chgrp render /dev/kfd",
        near_miss=kfd("ok", gid=0),
    ),
    Row(
        "amd-gpus-hidden",
        "error",
        fault=UNSEEN | env(ROCR_VISIBLE_DEVICES=""),
        says="unset ROCR_VISIBLE_DEVICES",
        near_miss=env(HIP_VISIBLE_DEVICES=""),
    ),
    Row(
        "amd-gpus-hidden",
        "error",
        fault=UNSEEN | env(CUDA_VISIBLE_DEVICES="1"),
        says="unset CUDA_VISIBLE_DEVICES",
        near_miss=env(CUDA_VISIBLE_DEVICES="1", HIP_VISIBLE_DEVICES="0"),
    ),
    Row(
        "amd-gpus-hidden",
        "error",
        fault=radeons("gfx90a", "gfx90a") | env(ROCR_VISIBLE_DEVICES="1", HIP_VISIBLE_DEVICES="1"),
        says="counts only what that leaves",
        near_miss=env(ROCR_VISIBLE_DEVICES="1", HIP_VISIBLE_DEVICES="0"),
    ),
    Row(
        "amd-override",
        "error",
        fault=radeons("gfx1031") | UNAVAILABLE | posing("gfx1030"),
        says="export HSA_OVERRIDE_GFX_VERSION=10.3.0",
        near_miss=posing("10.3.0"),
    ),
    Row(
        "amd-override",
        "error",
        fault=CARD | posing("10.3.0"),
        says="of another generation",
        near_miss=posing("11.0.0"),
    ),
    Row(
        "amd-override",
        "error",
        fault=CARD | env(HSA_OVERRIDE_GFX_VERSION_1="10.3.0", HSA_OVERRIDE_GFX_VERSION="11.0.0"),
        says="unset HSA_OVERRIDE_GFX_VERSION_1",
        near_miss=env(HSA_OVERRIDE_GFX_VERSION_2="10.3.0"),
    ),
    Row(
        "amd-override",
        "error",
        fault=radeons("gfx1201") | posing("12.0.0") | tried("SIGABRT"),
        says="has the code of the Radeon RX 9070",
        near_miss=posing("12.0.1"),
    ),
    Row(
        "amd-override",
        "info",
        fault=radeons("gfx1102") | posing("11.0.0") | tried(None),
        says="Do without it",
        near_miss={"torch.gfx": ["gfx1030", "gfx1100"]},
    ),
    Row(
        "amd-override",
        "error",
        fault=radeons("gfx1151")
        | posing("11.0.0")
        | tried("SIGABRT")
        | {"probes": {"live": {"outcome": "crashed", "output": "Memory access fault by GPU node-1"}}},
        says="memory access fault",
        near_miss=env(),
    ),
    Row(
        "amd-integrated-gpu",
        "error",
        fault=radeons("gfx1036", "gfx1100") | tried(NO_FUNCTION, None),
        says="export HIP_VISIBLE_DEVICES=1",
        near_miss=env(HIP_VISIBLE_DEVICES="1") | tried(None),
    ),
    Row(
        "amd-integrated-gpu",
        "warning",
        fault=radeons("gfx1100", "gfx1036") | tried(None, NO_FUNCTION),
        says="export HIP_VISIBLE_DEVICES=0",
        near_miss=tried(None, None),
    ),
    Row(
        "amd-integrated-gpu",
        "warning",
        fault=radeons("gfx1100", "gfx1036") | env(CUDA_VISIBLE_DEVICES="1,0") | tried(None, None),
        says="export CUDA_VISIBLE_DEVICES=0\n",
        near_miss=radeons("gfx1151") | env() | tried(None),
    ),
    Row(
        "amd-no-kernels",
        "error",
        fault=radeons("gfx1151"),
        says="torch==2.10.0+rocm7.",
        near_miss={"torch.gfx": [*TARGETS, "gfx11-generic"]},
    ),
    Row(
        "amd-no-kernels",
        "error",
        fault=radeons("gfx1031") | tried(NO_FUNCTION),
        says="'torch[device-gfx1031]==2.12.0+rocm7.14.0'",
        near_miss=posing("10.3.0") | tried(None),
    ),
    Row(
        "amd-no-kernels",
        "error",
        fault=radeons("gfx1151") | {"torch.gfx": None} | tried(NO_FUNCTION),
        says="That build has kernels for gfx1151",
        near_miss=tried(None),
    ),
    Row(
        "amd-no-kernels",
        "warning",
        fault=radeons("gfx1100", "gfx1010"),
        says="export HIP_VISIBLE_DEVICES=0",
        near_miss=env(ROCR_VISIBLE_DEVICES="0"),
    ),
    Row(
        "amd-no-kernels",
        "error",
        fault=CARD | AMDS_OWN | {"torch.gfx_packages": []},
        says="'torch[device-gfx1100]==2.12.0+rocm7.14.0' --index-url https://repo.amd.com/",
        near_miss={"torch.gfx_packages": ["gfx11", "gfx1100"]},
    ),
]
