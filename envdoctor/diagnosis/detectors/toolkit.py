"""Whether extensions can be compiled for this build."""

from envdoctor.base.versions import major, numbers
from envdoctor.diagnosis.signs import Detector, Signs, sign
from envdoctor.knowledge import tables
from envdoctor.machine import Patient, stack
from envdoctor.model.facts import Nvcc
from envdoctor.model.findings import Severity


def _matters(patient: Patient) -> bool:
    """Whether someone may compile CUDA code here."""
    backend, building = patient.facts.torch.backend, patient.facts.options.building
    if patient.pasted and building:
        return backend in ("cuda", None)
    return backend == "cuda" and bool(patient.has_nvidia or building)


def _severity(patient: Patient, *kinds: str) -> Severity | None:
    """Returns how grave a lack of tools is, if a package that was asked about compiles such code as it runs."""
    compiled = stack.compiles(patient) & set(kinds)
    if "c" in compiled:
        return "error"
    return "warning" if compiled else None  # they need nvcc only for some of their kernels


def _selected(patient: Patient) -> Nvcc | None:
    return next((nvcc for nvcc in patient.facts.toolkit.nvccs or [] if nvcc.selected), None)


def _cannot_target(version: str | None, patient: Patient) -> list[int]:
    """Returns the GPUs that this toolkit cannot compile for, though some toolkit can."""
    row = tables.cuda(version)
    if row is None or not row.sm_list:
        return []
    known = {target for cuda in tables.cudas().values() for target in cuda.sm_list.split()}
    return [gpu for gpu in patient.capabilities if str(gpu) in known - set(row.sm_list.split())]


def _home_of_a_fitting_toolkit(patient: Patient) -> str | None:
    cuda = patient.facts.torch.cuda
    exact_first = sorted(patient.facts.toolkit.nvccs or [], key=lambda nvcc: numbers(nvcc.version) != numbers(cuda)[:2])
    for nvcc in exact_first:
        suits = major(nvcc.version) == major(cuda) and not _cannot_target(nvcc.version, patient)
        if nvcc.path and suits and not nvcc.flaw:
            return patient.split(patient.split(nvcc.path)[0])[0]
    return None


def _version_to_get(patient: Patient) -> str | None:
    cuda = patient.facts.torch.cuda
    for version in tables.cudas():
        suits_torch = numbers(version) >= numbers(cuda)[:2] and major(cuda) in (None, major(version))
        if suits_torch and not _cannot_target(version, patient):
            return version
    return cuda


def _better(patient: Patient) -> dict[str, str | None]:
    return {"home": _home_of_a_fitting_toolkit(patient), "wanted": _version_to_get(patient)}


def toolkit_missing(patient: Patient) -> Signs:
    toolkit, nvcc, severity = patient.facts.toolkit, _selected(patient), _severity(patient, "cuda")
    if not _matters(patient) or toolkit.nvccs is None:
        return
    if nvcc is None:
        case = "bad-home" if toolkit.chosen_by in ("CUDA_HOME", "CUDA_PATH") else "none"
        yield sign(case, severity, **_better(patient))
    elif nvcc.flaw:
        yield sign("incomplete", severity, path=nvcc.path, flaw=nvcc.flaw, **_better(patient))


def toolkit_mismatch(patient: Patient) -> Signs:
    nvcc, severity = _selected(patient), _severity(patient, "cuda")
    if not _matters(patient) or nvcc is None or nvcc.version is None:
        return
    if major(patient.facts.torch.cuda) not in (None, major(nvcc.version)):
        yield sign("major", severity, path=nvcc.path, version=nvcc.version, **_better(patient))
    for gpu in _cannot_target(nvcc.version, patient)[:1]:
        yield sign("target", severity, version=nvcc.version, sm=f"sm_{gpu}", **_better(patient))


def host_compiler(patient: Patient) -> Signs:
    toolkit, nvcc, severity = patient.facts.toolkit, _selected(patient), _severity(patient, "c", "cuda")
    if _matters(patient) or patient.facts.options.building:
        if toolkit.compiler.found is False:
            yield sign("absent", severity)
        if patient.facts.python.has_headers is False:
            yield sign("headers", severity, python_tag=patient.python_tag)
    row = tables.cuda(nvcc.version) if nvcc and _matters(patient) else None
    is_gcc = toolkit.compiler.family == "gcc"
    if row and row.max_gcc and is_gcc and (major(toolkit.compiler.version) or 0) > int(row.max_gcc):
        yield sign("too-new", _severity(patient, "cuda"), cuda=row.cuda, newest=row.max_gcc)


DETECTORS: dict[str, Detector] = {
    "toolkit-missing": toolkit_missing,
    "toolkit-mismatch": toolkit_mismatch,
    "host-compiler": host_compiler,
}
