"""The fixes that change the machine or the shell rather than packages: drivers, the choice of GPU and stray files."""

from collections.abc import Iterator

from envdoctor.base.versions import numbers
from envdoctor.fixes import drivers
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.torch import builds
from envdoctor.fixes.values import Values, distinct
from envdoctor.knowledge import tables
from envdoctor.machine import Patient
from envdoctor.machine.hardware import label
from envdoctor.model.facts import Gpu
from envdoctor.model.findings import Fix


def install_driver(patient: Patient, values: Values) -> Iterator[Fix]:
    commands = Commands(patient)
    least = builds.driver_for(patient, patient.facts.torch.cuda, patient.capabilities)
    # Code that is compiled as it loads, and a container's own check, need the whole of that CUDA's support.
    if any(case.get("whole") for case in values):
        row = tables.cuda(next(iter(distinct(values, "cuda")), patient.facts.torch.cuda))
        is_newer = row and numbers(row.driver_branch) > numbers(patient.facts.driver.version)[:1]
        least = row.driver_branch if row and is_newer else None
    # The GPU may need a later driver than the build does: the first whose CUDA can compile for it.
    for gpu in patient.capabilities:
        first = next((row for row in tables.cudas().values() if str(gpu) in row.sm_list.split()), None)
        if first and least and numbers(first.driver_branch) > numbers(least):
            least = first.driver_branch
    driver = drivers.install(commands, least)
    has_one = patient.pasted and not least and distinct(values, "error")
    yield commands.fix(f"Update {driver}" if has_one else f"Install {driver}")


def container_toolkit(patient: Patient, values: Values) -> Iterator[Fix]:
    commands = Commands(patient)
    # This error is printed by an image as it starts. The others are Docker's own.
    from_the_image = any("was not detected" in error for error in distinct(values, "error"))
    drivers.install_container_toolkit(commands, on_host=not from_the_image)
    yield commands.fix("On the host, give Docker the NVIDIA Container Toolkit, and then run with `--gpus all`")


def _is_sound(gpu: Gpu, patient: Patient) -> bool:
    damaged = gpu.ecc_uncorrected or gpu.remap_failed or gpu.remap_pending or patient.error_on(gpu)
    return not (damaged or patient.busy(gpu) or gpu.mig_instances or patient.fit(gpu) in ("none", "ptx"))


def _gpus_to_use(patient: Patient) -> list[Gpu]:
    # In a job, the variable holds what the scheduler gave: the other GPUs are someone else's.
    allowed = patient.visible if "SLURM_JOB_ID" in patient.facts.environment else patient.by_bus
    sound = [gpu for gpu in allowed if _is_sound(gpu, patient)]
    if sound and patient.examined and patient.busy(patient.examined[0]):
        return [max(sound, key=lambda gpu: gpu.free_mib or 0)]
    return [gpu for gpu in sound if patient.ordinal(gpu) is not None] or sound


def another_gpu(patient: Patient, _: Values) -> Iterator[Fix]:
    if patient.pasted or not patient.facts.gpus or patient.driver_runs(patient.facts.torch.cuda) is False:
        return
    good = _gpus_to_use(patient)
    if not good:
        return
    usable = [gpu.index for gpu in patient.by_bus]
    positions = [usable.index(gpu.index) for gpu in good]
    commands = Commands(patient)
    commands.export("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    commands.export("CUDA_VISIBLE_DEVICES", ",".join(map(str, positions)))
    if patient.default:
        commands.note("It is then cuda:0.")
    if positions != [gpu.index for gpu in good]:
        commands.note("The number is not nvidia-smi's, because CUDA does not count a GPU that it cannot use.")
    yield commands.fix(f"Use {label(good[0])}" if len(good) == 1 else f"Use the {len(good)} GPUs that work")


def _variable_in_force(patient: Patient) -> str:
    if patient.facts.torch.backend == "rocm":
        return patient.amd.hip_variable or "HIP_VISIBLE_DEVICES"
    return "ZE_AFFINITY_MASK" if patient.facts.torch.backend == "xpu" else "CUDA_VISIBLE_DEVICES"


def keep_gpus(patient: Patient, values: Values) -> Iterator[Fix]:
    """Hides all GPUs but those that a case lists under `keep`, by PyTorch's present numbers for them."""
    keep = next((case["keep"] for case in values if case.get("keep")), None)
    if not keep:
        return
    commands, variable = Commands(patient), _variable_in_force(patient)
    # Where the variable is set already, PyTorch's numbers are positions in it.
    present = patient.facts.environment.get(variable)
    entries = dict(enumerate(dict.fromkeys(present.split(",")))) if present else {}
    commands.export(variable, ",".join(entries.get(ordinal, str(ordinal)) for ordinal in keep))
    commands.note("Set it wherever your programs start, such as a shell profile.")
    yield commands.fix("Show PyTorch only the GPU that it should use" if len(keep) == 1 else "Hide that GPU")


def rename(patient: Patient, _: Values) -> Iterator[Fix]:
    path = patient.facts.torch.shadowed_by or ""
    name = patient.split(path)[1]
    if not name.startswith("torch") or path.startswith("-"):
        return
    commands, renamed = Commands(patient), f"{path.removesuffix(name)}my_{name}"
    if commands.shell == "cmd":
        commands.run("ren", path, f"my_{name}")
    elif commands.shell == "powershell":
        commands.run("mv", path, renamed)
    else:
        commands.run("mv", "-i", path, renamed)
    yield commands.fix(f"Rename {name}, and any import of it in your code")
