"""The commands that install a CUDA toolkit, or another Python, for a paste that shows a failed build."""

from collections.abc import Iterator

from envdoctor.base.versions import major, numbers
from envdoctor.fixes.commands import NEW_ENVIRONMENT, Commands
from envdoctor.fixes.values import Values, distinct
from envdoctor.knowledge import tables
from envdoctor.machine import Patient
from envdoctor.model.findings import Fix

ARCHIVE = "https://developer.nvidia.com/cuda-toolkit-archive"
# The last CUDA 12 that PyTorch's default build used. It compiles for every GPU from Maxwell to the RTX 50.
USUAL = "12.8"
# Old enough for nearly every package to have a wheel, and new enough for today's PyTorch.
SETTLED_PYTHON = "3.12"
# For old pins. 3.12 dropped distutils, so few releases from before it can be built there.
EARLIER_PYTHON = "3.10"


def _torch_cuda(patient: Patient) -> str | None:
    build = patient.likely_build
    return patient.facts.torch.cuda or (build.cuda if build and build.backend == "cuda" else None)


def _version(patient: Patient, values: Values) -> str:
    """Returns the oldest toolkit from PyTorch's own on that has what the error and the GPUs ask for."""
    least = max([_torch_cuda(patient) or USUAL, *distinct(values, "least")], key=numbers)
    compilable = {target for row in tables.cudas().values() for target in row.sm_list.split()}
    targets = compilable & {*distinct(values, "sm"), *map(str, patient.capabilities)}
    for row in tables.cudas().values():
        if numbers(row.cuda) >= numbers(least)[:2] and targets <= set(row.sm_list.split()):
            return row.cuda
    return least


def _install(commands: Commands, version: str) -> None:
    patient = commands.patient
    site = patient.facts.paste and patient.facts.paste.site
    if patient.windows:
        commands.run("winget", "install", "Nvidia.CUDA", "--version", version)
        commands.export("CUDA_HOME", f"C:\\Program Files\\NVIDIA GPU Computing Toolkit\\CUDA\\v{version}")
        commands.note(f"Its installer is also at {ARCHIVE}.")
    elif patient.facts.python.kind == "conda" and site and numbers(version) >= (11, 3):
        commands.run("conda", "install", "-c", f"nvidia/label/cuda-{version}.0", "cuda-toolkit")
        commands.export("CUDA_HOME", site.rpartition("/lib")[0])
    else:
        commands.run("sudo", "apt", "install", "cuda-toolkit-" + version.replace(".", "-"))
        commands.export("CUDA_HOME", f"/usr/local/cuda-{version}")
        commands.note(f"Skip the first line if you have it. It needs NVIDIA's repository: see {ARCHIVE}.")
        if patient.in_container:
            commands.note("In a container, start from a -devel image instead, which has nvcc.")


def cuda_toolkit(patient: Patient, values: Values) -> Iterator[Fix]:
    """Yields the toolkit for a paste. On a machine that was probed, the detector knows better what is there."""
    if not patient.pasted:
        return
    commands, version, own = Commands(patient), _version(patient, values), _torch_cuda(patient)
    _install(commands, version)
    if own is None:
        commands.note(f"This assumes that PyTorch is built for CUDA {major(version)}, as torch.version.cuda shows.")
    elif major(own) != major(version):
        commands.note(f"PyTorch must then be a build for CUDA {major(version)} too.")
    yield commands.fix(f"Install CUDA toolkit {version}, without its driver, and point CUDA_HOME at it")


def older_python(patient: Patient, _: Values) -> Iterator[Fix]:
    commands = Commands(patient)
    python = EARLIER_PYTHON if patient.python_tag in ("3.11", SETTLED_PYTHON) else SETTLED_PYTHON
    if not patient.python_tag and patient.facts.paste and patient.facts.paste.building:
        python = EARLIER_PYTHON
    if patient.facts.python.kind == "conda":
        commands.run("conda", "create", "-n", NEW_ENVIRONMENT, f"python={python}")
    else:
        commands.run("uv", "venv", "--seed", "--python", python, NEW_ENVIRONMENT)
    commands.note("Then install again in that. If the project names a Python, such as 3.10 or 3.11, take that one.")
    yield commands.fix(f"Make an environment with Python {python}, in 64 bits, for which far more wheels exist")
