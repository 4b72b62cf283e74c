"""How each kind of container is started with a GPU."""

from collections.abc import Iterator

from envdoctor.fixes.values import Values
from envdoctor.machine import Patient
from envdoctor.model.findings import Fix

# A title and a note for each runtime. Any other is told Docker's, whose options most of them copy.
NVIDIA = {
    "docker": (
        "Start it again with `docker run --gpus all`",
        "In a Compose file, that is `gpus: all`. If Docker refuses it, the host needs the NVIDIA Container Toolkit.",
    ),
    "podman": ("Start it again with `podman run --device nvidia.com/gpu=all`", None),
    "kubernetes": ("Give the pod a GPU, with `nvidia.com/gpu: 1` under the container's resources.limits", None),
    "apptainer": ("Start it again with `apptainer exec --nv`", None),
    "enroot": (
        "Start it again with NVIDIA_VISIBLE_DEVICES=all and NVIDIA_DRIVER_CAPABILITIES=compute,utility",
        "Export both before `enroot start` or `srun --container-image`. Without them, enroot mounts no driver.",
    ),
    "lxc": ("On the host, give the container a gpu device, and set nvidia.runtime=true", None),
}
# Where the container has the devices, and lacks the driver's libraries.
NVIDIA_LIBRARIES = NVIDIA | {
    "docker": ("Start the container again with `--gpus all -e NVIDIA_DRIVER_CAPABILITIES=compute,utility`", None),
    "kubernetes": (
        "In the pod's spec, set NVIDIA_DRIVER_CAPABILITIES to compute,utility under env",
        "If the cluster has a RuntimeClass for NVIDIA, also set `runtimeClassName: nvidia`.",
    ),
}
AMD = {
    "docker": ("Start it again with `docker run --device=/dev/kfd --device=/dev/dri --group-add video`", None),
    "podman": (
        "Start it again with `podman run --device=/dev/kfd --device=/dev/dri --group-add keep-groups`",
        "Under SELinux, the host also needs `sudo setsebool container_use_devices=1`.",
    ),
    "kubernetes": ("Give the pod a GPU, with `amd.com/gpu: 1` under the container's resources.limits", None),
    "apptainer": ("Start it again with `apptainer exec --rocm`", None),
    "enroot": ("Start it again with /dev/kfd and /dev/dri among its mounts", None),
}


def _for_this_runtime(advice: dict[str, tuple[str, str | None]], patient: Patient) -> Fix:
    title, note = advice.get(patient.facts.machine.container or "docker", advice["docker"])
    if "SLURM_JOB_ID" in patient.facts.environment:
        note = f"{note or ''} The Slurm job must also have a GPU, with --gres=gpu:1.".strip()
    return Fix(title, [], note)


def pass_nvidia(patient: Patient, _: Values) -> Iterator[Fix]:
    has_devices = patient.facts.driver.device_nodes or patient.facts.gpus
    if patient.facts.machine.jetson:
        yield Fix("Start it again with `docker run --runtime nvidia`", [])
    else:
        yield _for_this_runtime(NVIDIA_LIBRARIES if has_devices else NVIDIA, patient)


def pass_amd(patient: Patient, _: Values) -> Iterator[Fix]:
    yield _for_this_runtime(AMD, patient)
