"""Gives a package the libraries that it lacks."""

import re
from collections.abc import Iterator

from envdoctor.base.text import listing
from envdoctor.base.versions import major
from envdoctor.fixes import operations
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.packages import releases, replacement
from envdoctor.fixes.packages.releases import Target
from envdoctor.knowledge.packages import Entry, System
from envdoctor.machine import Patient, stack
from envdoctor.model.findings import Fix

# The folder of each library in NVIDIA's wheels for CUDA 11 and 12, which is also the wheel's name.
FOLDERS = {
    "cudart": "cuda_runtime",
    "nvrtc": "cuda_nvrtc",
    "cupti": "cuda_cupti",
    "cublaslt": "cublas",
    **{
        name: name
        for name in ("cublas", "cufft", "curand", "cusolver", "cusparse", "nvjitlink", "nvjpeg", "cudnn", "nccl")
    },
    **{name: name for name in ("cusparselt", "nvshmem", "cufile")},
}
# The wheels of these are named for a CUDA major, and those of all majors own the same files.
ONE_AT_A_TIME = ("cudnn", "nccl", "cusparselt", "nvshmem")
FIRST_WITH_WHEELS = 11
FIRST_WITHOUT_A_SUFFIX = 13
USUAL_CUDA = 12


def _folder(library: str) -> str | None:
    return FOLDERS.get(re.split(r"[._-]|64", library.removeprefix("lib"))[0].lower())


def _number(library: str) -> str | None:
    """Returns the 9 of libcudnn.so.9 and of cudnn64_9.dll."""
    return next(iter(re.findall(r"(?:\.so\.|64_)(\d\d?)", library)), None)


def _path_variable(patient: Patient) -> str:
    return "PATH" if patient.windows else "LD_LIBRARY_PATH"


def _wheel(library: str, cuda: int) -> str:
    """Returns the requirement for the wheel that has a library, such as nvidia-cublas-cu12."""
    folder, number = _folder(library) or "", _number(library)
    name = "nvidia-" + folder.replace("_", "-")
    if cuda < FIRST_WITHOUT_A_SUFFIX or folder in ONE_AT_A_TIME:
        name += f"-cu{cuda}"
    needs_a_pin = folder == "cudnn" or not name.endswith(f"-cu{cuda}")
    return f"{name}=={number}.*" if number and needs_a_pin else name


def _site(name: str, patient: Patient) -> str | None:
    package, paste = patient.package(name), patient.facts.paste
    return (package and package.site) or patient.site or (paste.site if paste else None)


def on_the_path(commands: Commands, folders: list[str]) -> None:
    """Puts folders before those that the loader's path already has."""
    present = commands.patient.facts.environment.get("LD_LIBRARY_PATH", "").split(":")
    commands.export("LD_LIBRARY_PATH", ":".join(dict.fromkeys(filter(None, [*folders, *present]))))
    commands.note("Set the variable wherever the program is started, such as in a shell profile or a Dockerfile.")


def _add_wheels(commands: Commands, name: str, libraries: list[str], cuda: int) -> None:
    patient = commands.patient
    commands.pip("install", *dict.fromkeys(_wheel(library, cuda) for library in libraries))
    if patient.entry(name).finds_wheels and name in patient.known:
        commands.note(patient.entry(name).to_find_wheels)
        return
    folders = []
    for library in libraries:
        shared = cuda >= FIRST_WITHOUT_A_SUFFIX and _folder(library) not in ONE_AT_A_TIME
        folders.append(f"nvidia/{f'cu{cuda}' if shared else _folder(library)}/{'bin' if patient.windows else 'lib'}")
    if (site := _site(name, patient)) and not patient.windows:
        on_the_path(commands, [f"{site}/{folder}" for folder in folders])
    else:
        variable = _path_variable(patient)
        commands.note(f"Then put {listing(list(dict.fromkeys(folders)))}, in site-packages, on {variable}.")


def with_cuda(name: str, cuda: int, patient: Patient) -> Fix:
    """Returns the fix for a package whose extra brings all that it needs for a CUDA major."""
    entry, package, commands = patient.entry(name), patient.package(name), Commands(patient)
    wanted = (entry.with_cuda or name).replace("{cuda}", str(cuda))
    present = package and package.native and package.native.cuda
    version = replacement.version_of(operations.name_in(wanted), patient)
    if present and present != str(cuda):
        commands.pip("uninstall", name, *(part.replace("{cuda}", present) for part in entry.comes_with))
        commands.pip("install", "--upgrade", wanted)  # an older release may not have that extra
    else:
        commands.pip("install", f"{wanted}=={version}" if version else wanted)
    return commands.fix(f"Install {wanted}, which brings all that it needs for CUDA {cuda}")


def from_the_system(system: System, patient: Patient) -> Fix:
    commands, machine = Commands(patient), patient.facts.machine
    if patient.facts.python.kind == "conda":
        commands.conda("install", "-c", "conda-forge", system.conda)
    elif patient.windows:
        commands.note(f"It must be a shared build, with its DLLs on PATH. conda-forge's {system.conda} is one.")
    elif machine.os == "macos":
        commands.run("brew", "install", system.conda)
    elif {machine.distribution, *machine.distribution_like} & {"ubuntu", "debian", None}:
        commands.run(*([] if machine.root else ["sudo"]), "apt", "install", system.apt)
    else:
        commands.note(f"Use your system's package manager. On Debian the package is {system.apt}.")
    commands.note(system.note)
    return commands.fix(f"Install {system.name}")


def _in_its_own_environment(name: str, entry: Entry, cuda: int, patient: Patient) -> Fix:
    commands = Commands(patient)
    commands.new_environment(f"{name} needs the cuDNN for CUDA {cuda}, which would overwrite PyTorch's", "it")
    commands.pip("install", entry.with_cuda or name)
    return commands.fix(f"Give {name} an environment of its own: it cannot share one with this PyTorch")


def _cuda_of(name: str, libraries: list[str], target: Target, patient: Patient) -> int:
    """Returns the CUDA major that a package is built for, from its files or else from what it asks for."""
    package = patient.package(name)
    if package and package.native and package.native.cuda:
        return major(package.native.cuda) or USUAL_CUDA
    numbered = [match for match in map(stack.NUMBERED_AS_CUDA.match, libraries) if match]
    return int(numbered[0][1]) if numbered else major(target.cuda) or USUAL_CUDA


def _beside_torch(name: str, libraries: list[str], cuda: int, target: Target, patient: Patient) -> Fix:
    """Returns the fix that keeps this build of the package, and overwrites none of torch's libraries."""
    entry = patient.entry(name)
    torch_cuda = major(target.cuda) if target.torch else None
    other_major = torch_cuda not in (None, cuda)
    if entry.with_cuda and "{cuda}" in entry.with_cuda:
        return with_cuda(name, torch_cuda or cuda, patient)
    if entry.with_cuda and other_major:
        return _in_its_own_environment(name, entry, cuda, patient)
    if entry.with_cuda:
        return with_cuda(name, cuda, patient)
    return _with_nvidias_wheels(name, libraries, cuda, other_major, target, patient)


def _with_nvidias_wheels(
    name: str, libraries: list[str], cuda: int, other_major: bool, target: Target, patient: Patient
) -> Fix:
    """Returns the fix for a package that does not bring its libraries. `other_major` says that torch's CUDA differs."""
    entry, commands = patient.entry(name), Commands(patient)
    cudnn = [library for library in libraries if _folder(library) == "cudnn"]
    clashes = cudnn and target.cudnn and (other_major or _number(cudnn[0]) != target.cudnn)
    # A paste may not show torch, whose own cuDNN another one would overwrite.
    release = releases.without_cudnn(entry, cuda, patient) if clashes or (cudnn and patient.pasted) else None
    if clashes and release is None:
        return _in_its_own_environment(name, entry, cuda, patient)
    if release:
        commands.pip("install", f"{name}=={release.version}")
        if libraries == cudnn:
            wheel = _wheel(cudnn[0], cuda)
            commands.note(
                f"To stay on your release, install {wheel}, and put its libraries on {_path_variable(patient)}."
            )
            return commands.fix(f"Upgrade {name} to {release.version}, which needs no cuDNN")
        libraries = [library for library in libraries if library not in cudnn]
    _add_wheels(commands, name, libraries, cuda)
    return commands.fix(f"Install the CUDA {cuda} libraries that {name} needs")


def fixes(name: str, libraries: list[str], patient: Patient) -> Iterator[Fix]:
    """Yields the ways to mend a package that lacks these libraries, best first."""
    entry, target = patient.entry(name), Target.present(patient)
    if entry.system and any(re.match(entry.system.libraries, library) for library in libraries):
        yield from_the_system(entry.system, patient)
        return
    from_nvidia = [library for library in libraries if _folder(library)]
    cuda = _cuda_of(name, from_nvidia, target, patient)
    if not from_nvidia or not replacement.NAME.fullmatch(name):
        yield Fix(f"Install the package that provides {libraries[0]}", [])
        return
    release = releases.fitting(entry, target, patient) if target.torch else None
    if release and (release.name, release.version) != (name, replacement.version_of(name, patient)):
        yield replacement.from_pypi(name, release, target, patient)
    yield _beside_torch(name, from_nvidia, cuda, target, patient)


def for_anyone(libraries: list[str], patient: Patient) -> Iterator[Fix]:
    """Yields the wheels that hold some libraries, and the path that lets any program find them."""
    from_nvidia = [library for library in libraries if _folder(library)]
    cuda = _cuda_of("", from_nvidia, Target.present(patient), patient)
    if from_nvidia and cuda >= FIRST_WITH_WHEELS:
        commands = Commands(patient)
        _add_wheels(commands, "", from_nvidia, cuda)
        commands.note(f"The program that needs it is built for CUDA {cuda}. A build of it for your own CUDA also does.")
        yield commands.fix(f"Install {from_nvidia[0]}, from NVIDIA's wheel")
