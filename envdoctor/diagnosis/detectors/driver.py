"""Whether a driver is there, answers, and is new enough."""

from envdoctor.base.versions import major, numbers
from envdoctor.diagnosis.signs import Detector, Signs, sign
from envdoctor.knowledge import tables
from envdoctor.machine import Patient
from envdoctor.machine.hardware import (
    CUDA_COMPAT,
    CUDA_MISMATCH,
    CUDA_NO_DEVICE,
    CUDA_STUB,
    NVIDIA,
    NVML_MISMATCH,
    label,
)

NVML_NOT_LOADED, NVML_NO_LIBRARY, NVML_NO_GPUS = 9, 12, 28
# A deadline that passes just after a stage began says nothing about the driver.
SHORTEST_HANG_S = {"nvml": 2.0, "libcuda": 2.0, "live": 10.0}
# Stages that wait for nothing but the driver, and are brief whatever the model and the link.
DRIVER_STAGES = (
    "nvml-init",
    "nvml-query",
    "libcuda-load",
    "cuda-init",
    "available",
    "context",
    "round-trip",
    "transfer",
    "link",
)
VENDORS = {"1002": "AMD", "8086": "Intel"}


def _starts(patient: Patient) -> bool:
    return patient.libcuda.init == 0 or (patient.kernel_ran and patient.facts.torch.backend == "cuda")


def _needed(patient: Patient) -> bool:
    """Whether there is an NVIDIA GPU that CUDA fails to start, and the build is not for another maker's."""
    backend = patient.facts.torch.backend
    elsewhere = backend in ("rocm", "xpu") and (patient.kernel_ran or (backend == "rocm" and bool(patient.rocm_gpus)))
    # Someone who pastes the driver's own complaint has the driver's files, and so very likely its GPU.
    present = patient.has_nvidia or (patient.pasted and patient.has_nvidia is None and patient.libcuda.found)
    return bool(present) and not _starts(patient) and not elsewhere


def _gpu(patient: Patient) -> str:
    return label(patient.gpus[0]) if patient.gpus else "an NVIDIA GPU"


def no_gpu(patient: Patient) -> Signs:
    facts = patient.facts
    other_backend = facts.torch.backend in ("rocm", "xpu") or facts.machine.os == "macos"
    if patient.has_nvidia is not False or patient.kernel_ran or (other_backend and facts.options.quick):
        return
    if patient.pasted and not facts.options.require_gpu:  # whoever pastes knows that, and asks about something else
        return
    if facts.machine.apple_silicon or (facts.torch.backend == "rocm" and (patient.pasted or patient.amd.cards)):
        return
    if facts.machine.wsl:
        yield sign("wsl")
    elif facts.machine.pci is None:
        yield sign("unseen")
    elif patient.pasted:  # it may have that from a sentence rather than from the bus
        yield sign("stated")
    elif makers := [name for vendor, name in VENDORS.items() if patient.on_bus(vendor)]:
        yield sign("others", makers=" and ".join(makers))
    else:
        yield sign("bus")


def _pasted_from_a_bare_container(patient: Patient) -> bool:
    if not patient.pasted or not patient.in_container or patient.has_nvidia is False:
        return False
    nothing_found = patient.libcuda.found is False or patient.libcuda.init == CUDA_NO_DEVICE
    hidden = not patient.facts.environment.get("CUDA_VISIBLE_DEVICES", "0").startswith("0")
    return nothing_found and not hidden and patient.facts.driver.nvml_status in (None, 0)


def container_no_gpu(patient: Patient) -> Signs:
    facts, driver = patient.facts, patient.facts.driver
    if _pasted_from_a_bare_container(patient):
        yield sign("inside")
    if _starts(patient) or facts.gpus or not driver.module.loaded:
        return
    if patient.in_container and driver.device_nodes == []:
        # With the driver's libraries mounted, the runtime did its part, and their own answer counts.
        if driver.nvml_status != NVML_MISMATCH:
            yield sign("container")
    elif facts.machine.container in ("apptainer", "enroot") and patient.libcuda.found is False and not driver.folders:
        yield sign("no-libraries")
    elif "SLURM_JOB_ID" in facts.environment and facts.gpus == []:
        yield sign("job")


def driver_missing(patient: Patient) -> Signs:
    driver = patient.facts.driver
    if not _needed(patient) or patient.libcuda.found is not False:
        return
    if driver.folders:
        yield sign("off-the-path", folder=driver.folders[0])
    else:
        present = driver.module.loaded or driver.nvml_status == 0 or driver.wsl_libcuda
        yield sign("no-libcuda" if present else "nothing", gpu=_gpu(patient))


def _unreachable(patient: Patient) -> bool:
    """Whether NVML's failure to start means that the driver's kernel side is not running."""
    driver, machine = patient.facts.driver, patient.facts.machine
    if driver.nvml_status in (None, 0, NVML_NOT_LOADED):
        return driver.nvml_status == NVML_NOT_LOADED
    if machine.os == "windows":  # no module to look for, and NVML's code for a disabled card varies
        return patient.libcuda.init == CUDA_NO_DEVICE and driver.nvml_status != NVML_NO_LIBRARY
    # A Jetson's module has another name, and before JetPack 6 it has no NVML.
    return driver.module.loaded is False and not machine.jetson


def _why_not_loaded(patient: Patient) -> Signs:
    for holder in ("nouveau", "vfio-pci"):
        if any(card.driver == holder for card in patient.on_bus(NVIDIA)):
            yield sign(holder)
    last = tables.last_branch(patient.capabilities[0]) if patient.capabilities else None
    last_driver = tables.branch(str(last)) if last else None
    if last_driver and numbers(patient.ceiling) > numbers(last_driver.max_cuda):
        yield sign("dropped", last=last)
    if patient.facts.driver.module.open is False and patient.needs_open_modules:
        yield sign("needs-open")


def driver_not_loaded(patient: Patient) -> Signs:
    driver = patient.facts.driver
    if not _needed(patient) or not patient.libcuda.found or patient.libcuda.init == CUDA_STUB:
        return
    refused = driver.nvml_status == NVML_NO_GPUS and driver.module.loaded
    empty = driver.nvml_status == 0 and patient.facts.gpus == []
    if (refused or empty) and patient.on_bus(NVIDIA):
        yield sign("no-devices", gpu=_gpu(patient))
    elif _unreachable(patient):
        yield sign("not-loaded", gpu=_gpu(patient))
    else:
        return
    yield from _why_not_loaded(patient)


def _foreign_libcuda(patient: Patient) -> bool:
    """Whether the driver is whole, and the libcuda that was loaded is not part of it."""
    libcuda, driver = patient.libcuda, patient.facts.driver
    if driver.nvml_status == NVML_MISMATCH:
        return False
    if patient.pasted and "compat" not in (libcuda.path or ""):
        # Only images carry a compat libcuda as a rule. On the machine itself, the same errors mean half an update.
        container = patient.facts.machine.container
        return container != "none" and (bool(container) or driver.nvml_status == 0 or libcuda.init == CUDA_COMPAT)
    differs = patient.branch_cuda and libcuda.cuda and libcuda.cuda != patient.branch_cuda
    return "compat" in f"{libcuda.path} {libcuda.file}" or bool(differs) or libcuda.init == CUDA_COMPAT


def driver_library_mismatch(patient: Patient) -> Signs:
    if patient.facts.driver.nvml_status == NVML_MISMATCH:
        yield sign("nvml", "warning" if patient.works else None)
    if patient.libcuda.init in (CUDA_MISMATCH, CUDA_COMPAT) and not _foreign_libcuda(patient):
        yield sign("libcuda")


def driver_compat_conflict(patient: Patient) -> Signs:
    libcuda, facts = patient.libcuda, patient.facts
    beside_wsl = facts.driver.wsl_libcuda and not (libcuda.file or "/usr/lib/wsl/").startswith("/usr/lib/wsl/")
    if libcuda.init in (CUDA_MISMATCH, CUDA_COMPAT) and _foreign_libcuda(patient):
        yield sign("compat", stray=libcuda.path, folder=patient.split(libcuda.path or "")[0] or None)
    elif beside_wsl and libcuda.init not in (None, 0, CUDA_STUB) and facts.machine.container == "none":
        yield sign("wsl", stray=libcuda.path)


def driver_stub(patient: Patient) -> Signs:
    if patient.libcuda.init == CUDA_STUB and patient.has_nvidia is not False:
        yield sign("stub", stray=patient.libcuda.path)


def driver_hang(patient: Patient) -> Signs:
    for stage in patient.facts.stages:
        if stage.outcome != "timeout":
            continue
        long_enough = stage.seconds >= SHORTEST_HANG_S.get(stage.probe, float("inf"))
        compiling = stage.name == "context" and any(not patient.loads_lazily(gpu) for gpu in patient.examined)
        # Then most of the time went to something else, such as an import from a slow disk.
        used_up = stage.seconds < sum(done.seconds for done in patient.facts.stages if done.probe == stage.probe) / 2
        if long_enough and stage.name in DRIVER_STAGES and not compiling and not used_up:
            answered = stage.probe == "live" and patient.libcuda.init == 0 and patient.facts.driver.nvml_status == 0
            yield sign("in-torch" if answered else "hang", stage=stage.name, seconds=round(stage.seconds))


def driver_too_old(patient: Patient) -> Signs:
    torch, version = patient.facts.torch, patient.facts.driver.version
    if torch.backend != "cuda" or not patient.has_nvidia or patient.driver_runs(torch.cuda) is not False:
        return
    # What was seen to work beats the tables.
    if patient.passed("context", patient.default) or patient.kernel_ran:
        return
    if patient.pasted and patient.facts.live.available:
        return
    row = tables.cuda(torch.cuda)
    yield sign(
        "old",
        least=row.min_driver(patient.windows_driver) if row else f"one for CUDA {major(torch.cuda)}",
        ceiling=f"CUDA {patient.ceiling}" if patient.ceiling else "only much older CUDA",
        this=f"Driver {version}" if version else "This driver",
    )


DETECTORS: dict[str, Detector] = {
    "no-gpu": no_gpu,
    "container-no-gpu": container_no_gpu,
    "driver-missing": driver_missing,
    "driver-not-loaded": driver_not_loaded,
    "driver-library-mismatch": driver_library_mismatch,
    "driver-compat-conflict": driver_compat_conflict,
    "driver-stub": driver_stub,
    "driver-hang": driver_hang,
    "driver-too-old": driver_too_old,
}
