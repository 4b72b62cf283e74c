"""Whether torch, the libraries under it and the packages compiled against it fit together."""

import re

from envdoctor.base.versions import local, major, numbers, public
from envdoctor.diagnosis import symbols
from envdoctor.diagnosis.detectors import windows
from envdoctor.diagnosis.detectors.packages import built_for_another_torch
from envdoctor.diagnosis.signs import Detector, Signs, sign
from envdoctor.machine import Patient, stack
from envdoctor.machine.patient import COMPANIONS
from envdoctor.machine.stack import CUDA_LIBRARY
from envdoctor.model.facts import Library, Package

# Libraries that are not named after their wheel.
WHEEL_OF = {
    "cudart": "runtime",
    "cublaslt": "cublas",
    "nvtoolsext": "nvtx",
    "cufftw": "cufft",
    "cusolvermg": "cusolver",
}


def _wheel(library: str, patient: Patient) -> str | None:
    """The required wheel that holds a library: nvidia-nccl-cu13 for libnccl.so.2."""
    stem = re.split(r"[._-]", library.removeprefix("lib"))[0].lower()
    return next((name for name in patient.facts.torch.requires if WHEEL_OF.get(stem, stem) in name.split("-")), None)


def _name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def cuda_lib_missing(patient: Patient) -> Signs:
    absent = [
        problem
        for problem in patient.link_problems
        if problem.kind == "library" and CUDA_LIBRARY.match(problem.missing)
    ]
    for problem in absent:
        yield sign(
            "needed", lack=symbols.lack(problem), library=problem.missing, wheel=_wheel(problem.missing, patient)
        )
    for name in patient.facts.torch.requires:
        package = patient.package(name)
        if package is None and absent:
            yield sign("not-installed", wheel=name)
        for damage in package.damage if package else []:
            # cuDNN loads its parts late, so the import survives their absence.
            if damage.size is None and _name(damage.path).startswith("libcudnn_") and not patient.works:
                yield sign("part", path=damage.path, wheel=name)


def _origin(library: Library, patient: Patient) -> Signs:
    """Says where a wrong library comes from, which decides the fix."""
    wheel = _wheel(library.name, patient)
    if library.through in ("LD_PRELOAD", "LD_LIBRARY_PATH"):
        yield sign("variable", stray=library.path, variable=library.through)
    elif not library.path.startswith(f"{patient.site}/"):
        present = wheel and any(
            package.name == wheel and package.site == patient.site for package in patient.facts.packages
        )
        yield sign("outside", stray=library.path, wheel=None if present else wheel)
    elif wheel and library.package not in (None, wheel):
        yield sign("overwritten", library=library.name, intruder=library.package, version=library.version, wheel=wheel)
    elif wheel:
        yield sign("version", wheel=wheel, version=library.version, wanted=patient.facts.torch.requires[wheel])


def _cudnn_too_old(library: Library, patient: Patient) -> Signs:
    """Finds a cuDNN that is older than the build's.

    torch checks this at run time, where the loader sees nothing wrong.
    """
    skipped = patient.facts.environment.get("PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK") == "1"
    if patient.passed("cudnn") or skipped or not library.name.startswith("libcudnn.so"):
        return
    pin = patient.facts.torch.requires.get(_wheel(library.name, patient) or "", "")
    found = numbers(library.version or (library.file or "").partition(".so.")[2])[:2]
    wanted = numbers(pin.removeprefix("=="))[:2]
    if len(found) == 2 and found < wanted:
        yield sign("cudnn", library=library.name, found=f"{found[0]}.{found[1]}", wanted=".".join(map(str, wanted)))


def cuda_lib_shadowed(patient: Patient) -> Signs:
    for library in patient.facts.torch.libraries:
        signs = list(_cudnn_too_old(library, patient))
        for problem in patient.link_problems:
            if problem.provider == library.path:
                signs.append(sign("symbol", library=library.name, user=_name(problem.path), symbol=problem.missing))
        if not signs and _wheel(library.name, patient) in library.replaced:
            signs.append(sign("replaced", "info" if patient.works else None, library=library.name))
        if signs:
            yield from signs
            yield from _origin(library, patient)
    parts = [path for path in patient.facts.live.libraries or [] if _name(path).startswith("libcudnn")]
    convolution = patient.stage("convolution", 0)
    if convolution and convolution.outcome == "failed" and len({patient.split(path)[0] for path in parts}) > 1:
        for path in [path for path in parts if not path.startswith(f"{patient.site}/")][:1]:
            yield sign("mixed", stray=path)


def system_lib(patient: Patient) -> Signs:
    if patient.windows:
        yield from windows.dlls(patient)
        return
    for problem in patient.link_problems:
        values = {"user": _name(problem.path), "missing": problem.missing, "provider": problem.provider}
        if problem.missing.startswith("iJIT_"):
            yield sign("mkl", **values)
        elif problem.missing.startswith("GLIBC_"):
            yield sign("glibc", **values)
        elif problem.missing.startswith(("GLIBCXX_", "CXXABI_")):
            yield sign("libstdc++", stray=problem.provider, **values)
        elif problem.kind == "library" and not re.match(r"lib(cu|nccl|nv|torch|c10|shm)", problem.missing):
            yield sign("absent", **values)


def _other_variant(package: Package, patient: Patient) -> Signs:
    tag, torch = local(package.build or package.version), patient.facts.torch
    built = re.fullmatch(r"cu(\d+)(\d)", tag)
    values = {"companion": package.name, "package": package.name, "version": package.build or package.version}
    if built and torch.backend == "cuda":
        # Both compare CUDA majors when imported, and torchaudio up to 2.11.0 the minors too.
        exact = package.name == "torchaudio" and numbers(package.version) <= (2, 11, 0)
        if int(built[1]) != major(torch.cuda) or (exact and tag != patient.variant):
            yield sign("variant", **values)
    elif built and torch.backend:
        yield sign("variant", **values)
    elif tag == "cpu" and torch.backend == "cuda" and package.name == "torchvision" and patient.has_nvidia:
        yield sign("cpu-only", **values)


def companion_mismatch(patient: Patient) -> Signs:
    for package in filter(None, map(patient.package, COMPANIONS)):
        values = {"companion": package.name, "package": package.name, "version": package.version}
        paired = patient.release.companion(package.name) if patient.release else None
        only_the_table_knows = not package.requires_torch and package.link_problems is None
        only_the_table_knows = only_the_table_knows and bool(re.fullmatch(r"[\d.]+", public(package.version)))
        if stack.rules_out_torch(package, patient):
            links = package.link_problems == []
            yield sign("release", "warning" if links else None, wanted=package.requires_torch, **values)
        elif only_the_table_knows and paired and numbers(package.version)[:2] != numbers(paired)[:2]:
            yield sign("unpaired", paired=paired, **values)
        yield from _other_variant(package, patient)
        for problem in (package.link_problems or [])[:1]:
            yield sign("link", lack=symbols.lack(problem), **values)


def numpy_abi(patient: Patient) -> Signs:
    numpy, release, stage = patient.package("numpy"), patient.release, patient.stage("numpy")
    if numpy is None or patient.passed("numpy"):
        return
    # conda-forge builds its own torch, against the NumPy of the day.
    listed = release and not release.takes_numpy2(patient.windows) and (stage or patient.installer != "conda")
    said = any("compiled using NumPy 1" in line or "_ARRAY_API not found" in line for line in patient.messages)
    if (major(numpy.version) or 0) >= 2 and (listed or said):
        yield sign("too-new")


DETECTORS: dict[str, Detector] = {
    "cuda-lib-missing": cuda_lib_missing,
    "cuda-lib-shadowed": cuda_lib_shadowed,
    "system-lib": system_lib,
    "companion-mismatch": companion_mismatch,
    "extension-abi": built_for_another_torch,
    "numpy-abi": numpy_abi,
}
