"""Whether each GPU is there, visible, free, sound, and one that the build has code for."""

import re
from functools import partial

from envdoctor.base.text import first_line
from envdoctor.base.versions import major
from envdoctor.diagnosis.per_gpu import FEWEST, per_gpu, spans
from envdoctor.diagnosis.signs import Detector, Signs, sign
from envdoctor.machine import Patient
from envdoctor.machine.architectures import Targets, sm
from envdoctor.machine.hardware import CUDA_NO_DEVICE, held_by_others, label, locked, nearly_full
from envdoctor.model.facts import Gpu
from envdoctor.model.findings import Severity

FIRST_RECENT_SM = 80  # with no list to go by: no build has dropped a GPU this recent
LAST_FERMI_DRIVER = 392
SMALLEST_CONTEXT_MIB = 512
CUDA_REFUSALS = (102, 801)  # not licensed, not supported
NVML_FAULTS = {8: "unpowered", 11: "interrupts", 16: "reset"}
FATAL_XID = re.compile(r"Xid .*: (79|119|120)$|fallen off the bus")


def gpu_lost(patient: Patient) -> Signs:
    facts = patient.facts
    # Once the user has chosen GPUs that work, the dead one is no longer in the way.
    avoided = "CUDA_VISIBLE_DEVICES" in facts.environment and bool(patient.libcuda.devices)
    severity: Severity | None = "info" if avoided else None
    lost = [gpu for gpu in patient.gpus if gpu.lost]
    yield from per_gpu((gpu, sign("lost", severity, status=gpu.nvml_status)) for gpu in lost)
    for status, fault in NVML_FAULTS.items():
        if any(gpu.nvml_status == status for gpu in lost):
            yield sign(fault)
    vanished = patient.has_nvidia and patient.libcuda.init in (100, 101, 999) and not facts.gpus
    fatal = [line for line in facts.driver.log if FATAL_XID.search(line)]
    if fatal and (lost or vanished):
        yield sign("xid", severity, line=fatal[-1])


def _meant(value: str, count: int) -> str | None:
    """Returns the numbers in a malformed CUDA_VISIBLE_DEVICES, written properly, if they are all of GPUs."""
    wanted = list(dict.fromkeys(re.findall(r"(?<![\w-])\d+", value)))
    return ",".join(wanted) if wanted and all(int(number[:9]) < count for number in wanted) else None


def _hidden_by_refusal(value: str, patient: Patient) -> Signs:
    """Blames the variable where CUDA found no device, and its value cannot be read against a list of GPUs."""
    if patient.pasted:
        if patient.selection is None and not value.startswith(("0", "GPU", "MIG")):
            yield sign("suspect")
    # NVML lists no instance's UUID here, so CUDA's own refusal is the test. A GPU with no instance is gpu-busy.
    elif value.startswith("MIG-") and patient.facts.gpus and patient.by_bus:
        yield sign("unknown-uuid")


def gpus_hidden(patient: Patient) -> Signs:
    selection, value = patient.selection, patient.facts.environment.get("CUDA_VISIBLE_DEVICES")
    if value is None:
        return
    if patient.libcuda.init == CUDA_NO_DEVICE:
        yield from _hidden_by_refusal(value, patient)
    if selection is None or selection.flaw is None:
        return
    count = len(patient.by_bus)
    if not selection.gpus and not patient.libcuda.devices:
        yield sign(selection.flaw, meant=_meant(value, count), entry=selection.entry, count=count)
    # Only where CUDA's own count bears our reading out.
    elif selection.flaw not in ("beyond", "disabled") and len(selection.gpus) == len(patient.visible):
        yield sign("partly", seen=len(patient.visible), entry=selection.entry, count=count)


def device_ordinal(patient: Patient) -> Signs:
    rank, selection = patient.facts.environment.get("LOCAL_RANK", ""), patient.selection
    count = len(patient.libcuda.devices or [])
    if count and re.fullmatch("[0-9]{1,6}", rank) and int(rank) >= count:
        # Launchers that give each rank a GPU of its own leave LOCAL_RANK as it is.
        yield sign("rank", "info" if count == 1 and selection else None, count=count)
    if selection and selection.gpus and selection.flaw == "beyond":
        yield sign("beyond", entry=selection.entry, count=len(patient.by_bus))


def device_order(patient: Patient) -> Signs:
    if not patient.libcuda.devices or not patient.facts.gpus or len({gpu.name for gpu in patient.by_bus}) < 2:
        return
    value = patient.facts.environment.get("CUDA_VISIBLE_DEVICES")
    if patient.facts.environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or (value or "").startswith(("GPU", "MIG")):
        return
    asked = [int(digits) for digits in re.findall(r"\d{1,9}", value)] if value else range(len(patient.visible))
    for number, gpu in zip(asked, patient.visible, strict=False):
        if number != gpu.index:
            yield sign("differs", number=number, gpu=label(gpu))
            return


def _is_too_new(number: int, targets: Targets | None) -> bool:
    if targets and targets.fit(number) != "sass":
        return number > targets.numbers[-1]
    return number >= FIRST_RECENT_SM


def _without_code(gpu: Gpu, number: int, patient: Patient) -> Signs:
    targets = patient.targets
    if targets and targets.fit(number) != "sass":
        case = "unsupported"
    else:
        case = "unlisted" if patient.pasted else "observed"
    in_the_way = gpu is patient.examined[0] or patient.lacks_kernels
    yield sign(case, "error" if in_the_way else "warning", sm=f"sm_{number}", targets=targets)
    if error := patient.error_on(gpu):
        yield sign("failed", error=first_line(error))


def _no_kernels(too_new: bool, patient: Patient) -> Signs:
    if patient.pasted and patient.facts.machine.jetson:
        return
    legacy_driver = 0 < (major(patient.facts.driver.version) or 0) <= LAST_FERMI_DRIVER
    found = []
    for gpu in patient.examined:
        number = sm(gpu.capability)
        if not number:
            if not too_new and legacy_driver and patient.driver_runs(patient.facts.torch.cuda) is False:
                found.append((gpu, sign("legacy")))
        elif patient.fit(gpu) == "none" and _is_too_new(number, patient.targets) == too_new:
            found += [(gpu, seen) for seen in _without_code(gpu, number, patient)]
    yield from per_gpu(found)


def _why_busy(gpu: Gpu, patient: Patient) -> Signs:
    error = patient.error_on(gpu)
    if locked(gpu):
        yield sign(gpu.compute_mode or "", gpu=label(gpu), index=gpu.index)
    elif nearly_full(gpu):
        squeezes_in = ((gpu.free_mib or 0) >= SMALLEST_CONTEXT_MIB or patient.under_wddm(gpu)) and not error
        yield sign("full", "warning" if squeezes_in else None, gpu=label(gpu), free=gpu.free_mib, total=gpu.memory_mib)
    if error:
        yield sign("refused", gpu=label(gpu), error=first_line(error))
    # WDDM lists every program that has a window, without its memory, so naming three would blame them at random.
    if patient.under_wddm(gpu):
        return
    for process in (gpu.processes or [])[:3]:
        memory = f", with {process.memory_mib} MiB" if process.memory_mib else ""
        yield sign("holder", pid=process.pid, program=process.program or "name not visible", memory=memory)


def gpu_busy(patient: Patient) -> Signs:
    memory = patient.facts.paste and patient.facts.paste.memory
    if memory and held_by_others(memory):
        yield sign("others-memory", own=memory.own_mib, total=memory.total_mib, free=memory.free_mib)
    without_instance = [gpu for gpu in patient.gpus if gpu.mig_instances == 0]
    if without_instance and not patient.libcuda.devices and not patient.by_bus:
        yield sign("mig", gpu=label(without_instance[0]), index=without_instance[0].index)
    busy = [gpu for gpu in patient.examined if patient.busy(gpu)]
    if busy and busy[0] is patient.examined[0]:
        yield from _why_busy(busy[0], patient)
    elif busy:
        yield sign("others", names=", ".join(map(label, busy)) if len(busy) < FEWEST else f"GPUs {spans(busy)}")


def _memory_faults(patient: Patient, gpu: Gpu) -> Signs:
    trial = patient.trial(gpu)
    if trial and trial.round_trip is False:
        yield sign("corrupt")
    if gpu.remap_failed:
        yield sign("remap-failed")
    if gpu.ecc_uncorrected:
        yield sign("uncorrected", count=gpu.ecc_uncorrected)
    if gpu.remap_pending:
        yield sign("remap-pending")


def gpu_memory_errors(patient: Patient) -> Signs:
    return per_gpu((gpu, fault) for gpu in patient.examined for fault in _memory_faults(patient, gpu))


def vgpu_unlicensed(patient: Patient) -> Signs:
    refused = patient.libcuda.init in CUDA_REFUSALS
    return per_gpu(
        (gpu, sign("unlicensed", "error" if refused or "not supported" in patient.error_on(gpu) else None))
        for gpu in patient.examined
        if gpu.vgpu_licensed is False
    )


def _is_busy_or_unsupported(patient: Patient, ordinal: int) -> bool:
    gpu = patient.at_ordinal(ordinal) if patient.facts.torch.backend == "cuda" else None
    return gpu is not None and (patient.busy(gpu) or patient.fit(gpu) == "none")


def _device(patient: Patient, ordinal: int) -> str:
    """Returns PyTorch's name for a GPU, with its model where that is known."""
    device = f"{patient.facts.live.backend or 'cuda'}:{ordinal}"
    for trial in patient.facts.live.devices:
        if trial.device == device and trial.name:
            return f"{device} ({trial.name})"
    return device


def gpu_fails(patient: Patient) -> Signs:
    """Names a GPU of any maker that fails, where another works."""
    tried = sorted({stage.device for stage in patient.facts.stages if stage.device is not None})
    keep = [ordinal for ordinal in tried if patient.passed("kernel", ordinal) and not patient.failure_on(ordinal)]
    if not keep:
        return
    for ordinal in tried:
        stage = patient.failure_on(ordinal)
        if stage and not _is_busy_or_unsupported(patient, ordinal):
            in_the_way = ordinal == patient.default or stage.outcome == "crashed"
            values = {"device": _device(patient, ordinal), "stage": stage.name, "error": first_line(stage.error)}
            yield sign("fails", "error" if in_the_way else None, keep=keep, **values)


def xpu_unavailable(patient: Patient) -> Signs:
    facts = patient.facts
    if facts.torch.backend == "xpu" and facts.live.available is False and patient.intel_gpus:
        yield sign("unavailable", gpu=patient.intel_gpus[0].name)


def mps_unavailable(patient: Patient) -> Signs:
    facts = patient.facts
    if facts.machine.apple_silicon and facts.live.available is False and patient.passed("available"):
        yield sign("unavailable", reason=facts.live.mps_error or "It gave no reason.")


DETECTORS: dict[str, Detector] = {
    "gpu-lost": gpu_lost,
    "gpus-hidden": gpus_hidden,
    "device-ordinal": device_ordinal,
    "device-order": device_order,
    "gpu-too-new": partial(_no_kernels, True),
    "gpu-too-old": partial(_no_kernels, False),
    "gpu-busy": gpu_busy,
    "gpu-memory-errors": gpu_memory_errors,
    "vgpu-unlicensed": vgpu_unlicensed,
    "gpu-fails": gpu_fails,
    "xpu-unavailable": xpu_unavailable,
    "mps-unavailable": mps_unavailable,
}
