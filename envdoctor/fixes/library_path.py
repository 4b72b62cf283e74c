"""The fixes that change where the loader looks. None takes the driver's own folder off the path."""

import re
from collections.abc import Iterator

from envdoctor.fixes.commands import Commands
from envdoctor.fixes.values import Values, distinct
from envdoctor.machine import Patient
from envdoctor.model.findings import Fix

GKE = "/usr/local/nvidia/lib64"
# Where GKE, Colab, WSL, NixOS, Apptainer and the GPU operator keep the driver, often with no other way to it.
DRIVER_FOLDER = re.compile(
    r"/nvidia/lib(64)?$|^/usr/lib(64)?-nvidia$|^/usr/lib/wsl/|^/run/(opengl-driver|nvidia/driver)/|^/\.singularity\.d/"
)
WHERE_IT_IS_SET = "Make the same change where the variable is set, such as a shell profile or a Dockerfile."


def _entries(patient: Patient, variable: str) -> list[str]:
    return [entry for entry in re.split(":| (?=/)", patient.facts.environment.get(variable, "")) if entry]


def _normalised(entry: str) -> str:
    return re.sub("/+", "/", entry).rstrip("/")


def _holds_the_driver(entry: str, patient: Patient) -> bool:
    folder, libcuda = _normalised(entry), patient.libcuda
    in_use = libcuda.init == 0 and folder == (libcuda.path or "").rpartition("/")[0]
    return in_use or bool(DRIVER_FOLDER.search(folder))


def _leads_to(variable: str, entry: str, path: str) -> bool:
    folder, _, name = path.rpartition("/")
    entry = _normalised(entry)
    if variable == "LD_PRELOAD":
        return entry.rpartition("/")[2].partition(".so")[0] == name.partition(".so")[0]
    return folder.startswith(entry + "/nvidia/") if variable == "PYTHONPATH" else folder == entry


def _drop(commands: Commands, variable: str, unwanted: list[str]) -> bool:
    """Adds the line that takes entries out of a variable, and returns whether there were any to take."""
    entries = _entries(commands.patient, variable)
    kept = [entry for entry in entries if entry not in unwanted or _holds_the_driver(entry, commands.patient)]
    if kept == entries:
        return False
    if kept:
        commands.export(variable, ":".join(kept))
    else:
        commands.unset(variable)
    commands.note(WHERE_IT_IS_SET)
    return True


def drop_from_path(patient: Patient, values: Values) -> Iterator[Fix]:
    """Takes the entries that lead to a wrong library out of their variables, and keeps the rest."""
    commands, strays, changed = Commands(patient), distinct(values, "stray"), []
    for variable in ("LD_PRELOAD", "LD_LIBRARY_PATH", "PYTHONPATH"):
        entries = _entries(patient, variable)
        unwanted = [entry for entry in entries if any(_leads_to(variable, entry, path) for path in strays)]
        if _drop(commands, variable, unwanted):
            changed.append(variable)
    if changed:
        yield commands.fix(f"Take it out of {' and '.join(changed)}")


def drop_cuda_folders(patient: Patient, _: Values) -> Iterator[Fix]:
    """Takes out every folder that looks like CUDA's, where it is not known which has the wrong library."""
    if patient.has_vendor_torch:  # such a build takes its own libraries from there
        return
    commands = Commands(patient)
    suspects = [
        entry for entry in _entries(patient, "LD_LIBRARY_PATH") if re.search("(?i)cuda|cudnn|nccl|nvidia", entry)
    ]
    # In an image, a compat folder holds the libcuda that is in use.
    if _drop(commands, "LD_LIBRARY_PATH", [entry for entry in suspects if "/compat" not in entry]):
        yield commands.fix("Run without the other CUDA libraries on the library path")


def add_driver_folder(patient: Patient, _: Values) -> Iterator[Fix]:
    """Puts the folder that holds the driver's libcuda ahead of the others."""
    driver, commands = patient.facts.driver, Commands(patient)
    entries = _entries(patient, "LD_LIBRARY_PATH")
    in_a_pod = patient.facts.machine.container == "kubernetes"
    if driver.wsl_libcuda:
        folder = "/usr/lib/wsl/lib"
    elif driver.folders:
        folder = driver.folders[0]
    elif driver.folders is None and in_a_pod and driver.device_nodes and GKE not in entries:
        folder = GKE
        commands.note("That is where GKE mounts it. Elsewhere, the pod needs `runtimeClassName: nvidia`.")
    else:
        return
    if entries[:1] == [folder]:
        return
    commands.export("LD_LIBRARY_PATH", ":".join(dict.fromkeys([folder, *entries])))
    if in_a_pod:
        commands.note("For good, set the variable under env in the pod's spec.")
    yield commands.fix(f"Tell the loader that the driver is in {folder}")
