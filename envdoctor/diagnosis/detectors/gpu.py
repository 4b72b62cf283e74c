"""Whether each GPU is there, visible, free, sound, and one that the build has code for."""

import re
from functools import partial

from envdoctor.base.text import first_line
from envdoctor.base.versions import major
from envdoctor.diagnosis.per_gpu import FEWEST, per_gpu, spans
from envdoctor.diagnosis.signs import Detector, Signs, sign
from envdoctor.machine import Patient
from envdoctor.machine.architectures import Targets, sm
from envdoctor.machine.hardware import held_by_others, label, locked, nearly_full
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
    lost = [gpu for gpu in patient.gpus if gpu.lost]
    yield from per_gpu((gpu, sign("lost", "info" if avoided else None, status=gpu.nvml_status)) for gpu in lost)
    yield from (sign(fault) for status, fault in NVML_FAULTS.items() if any(gpu.nvml_status == status for gpu in lost))
    if lost or (patient.has_nvidia and patient.libcuda.init in (100, 101, 999) and not facts.gpus):
        for line in [line for line in facts.driver.log if FATAL_XID.search(line)][-1:]:
            yield sign("xid", "info" if avoided else None, line=line)


def gpus_hidden(patient: Patient) -> Signs:
    selection, value = patient.selection, patient.facts.environment.get("CUDA_VISIBLE_DEVICES", "")
    if (
        selection is None
        and patient.pasted
        and patient.libcuda.init == 100
        and not value.startswith(("0", "GPU", "MIG"))
    ):
        yield from [sign("suspect")] if "CUDA_VISIBLE_DEVICES" in patient.facts.environment else []
    # NVML lists no instance's UUID here, so CUDA's own refusal is the test. A GPU with no instance is gpu-busy.
    if value.startswith("MIG-") and patient.libcuda.init == 100 and patient.facts.gpus and patient.by_bus:
        yield from [] if patient.pasted else [sign("unknown-uuid")]
    if selection is None or selection.flaw is None:
        return
    values = {"entry": selection.entry, "count": len(patient.by_bus)}
    if not selection.gpus and not patient.libcuda.devices:
        meant = ",".join(dict.fromkeys(re.findall(r"(?<![\w-])\d+", value)))
        valid = meant and all(int(each[:9]) < len(patient.by_bus) for each in meant.split(","))
        yield sign(selection.flaw, meant=meant if valid else None, **values)
    # Only where CUDA's own count bears our reading out.
    elif selection.flaw not in ("beyond", "disabled") and len(selection.gpus) == len(patient.visible):
        yield sign("partly", seen=len(patient.visible), **values)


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
    asked = [int(each) for each in re.findall(r"\d{1,9}", value)] if value else range(len(patient.visible))
    for number, gpu in zip(asked, patient.visible, strict=False):
        if number != gpu.index:
            yield sign("differs", number=number, gpu=label(gpu))
            return


def _is_too_new(number: int, targets: Targets | None) -> bool:
    if targets and targets.fit(number) != "sass":
        return number > targets.numbers[-1]
    return number >= FIRST_RECENT_SM


def _no_kernels(too_new: bool, patient: Patient) -> Signs:
    if patient.pasted and patient.facts.machine.jetson:
        return
    found = []
    for ordinal, gpu in enumerate(patient.examined):
        number, targets = sm(gpu.capability), patient.targets
        legacy = 0 < (major(patient.facts.driver.version) or 0) <= LAST_FERMI_DRIVER
        if not number and not too_new and legacy and patient.driver_runs(patient.facts.torch.cuda) is False:
            found.append((gpu, sign("legacy")))
        if number and patient.fit(gpu) == "none" and _is_too_new(number, targets) == too_new:
            severity: Severity = "warning" if ordinal and not patient.lacks_kernels else "error"
            listed = targets and targets.fit(number) != "sass"
            case = "unsupported" if listed else "unlisted" if patient.pasted else "observed"
            found.append((gpu, sign(case, severity, sm=f"sm_{number}", targets=targets)))
            if error := patient.error_on(gpu):
                found.append((gpu, sign("failed", error=first_line(error))))
    yield from per_gpu(found)


def _holders(gpu: Gpu) -> Signs:
    for process in (gpu.processes or [])[:3]:
        memory = f", with {process.memory_mib} MiB" if process.memory_mib else ""
        yield sign("holder", pid=process.pid, program=process.program or "name not visible", memory=memory)


def gpu_busy(patient: Patient) -> Signs:
    if (memory := patient.facts.paste and patient.facts.paste.memory) and held_by_others(memory):
        yield sign("others-memory", own=memory.own_mib, total=memory.total_mib, free=memory.free_mib)
    if not patient.libcuda.devices and not patient.by_bus:
        for gpu in [gpu for gpu in patient.gpus if gpu.mig_instances == 0][:1]:
            yield sign("mig", gpu=label(gpu), index=gpu.index)
    busy = [gpu for gpu in patient.examined if patient.busy(gpu)]
    if not busy:
        return
    gpu, error = busy[0], patient.error_on(busy[0])
    if gpu is not patient.examined[0]:
        yield sign("others", names=", ".join(map(label, busy)) if len(busy) < FEWEST else f"GPUs {spans(busy)}")
        return
    if locked(gpu):
        yield sign(gpu.compute_mode or "", gpu=label(gpu), index=gpu.index)
    elif nearly_full(gpu):
        squeezes_in = ((gpu.free_mib or 0) >= SMALLEST_CONTEXT_MIB or patient.under_wddm(gpu)) and not error
        yield sign("full", "warning" if squeezes_in else None, gpu=label(gpu), free=gpu.free_mib, total=gpu.memory_mib)
    if error:
        yield sign("refused", gpu=label(gpu), error=first_line(error))
    # WDDM lists every program with a window and none's memory, so to name three would blame them at random.
    yield from [] if patient.under_wddm(gpu) else _holders(gpu)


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
    return per_gpu((gpu, each) for gpu in patient.examined for each in _memory_faults(patient, gpu))


def vgpu_unlicensed(patient: Patient) -> Signs:
    refused = patient.libcuda.init in CUDA_REFUSALS
    return per_gpu(
        (gpu, sign("unlicensed", "error" if refused or "not supported" in patient.error_on(gpu) else None))
        for gpu in patient.examined
        if gpu.vgpu_licensed is False
    )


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
    "mps-unavailable": mps_unavailable,
}
