"""Whether extensions can be compiled for this build."""

from envdoctor.base.versions import major, numbers
from envdoctor.diagnosis.signs import Detector, Signs, sign
from envdoctor.fixes.torch import builds
from envdoctor.knowledge import tables
from envdoctor.machine import Patient
from envdoctor.model.facts import Nvcc


def _matters(patient: Patient) -> bool:
    backend, building = patient.facts.torch.backend, patient.facts.options.building
    return (
        backend in ("cuda", None)
        if patient.pasted and building
        else backend == "cuda" and bool(patient.has_nvidia or building)
    )


def _selected(patient: Patient) -> Nvcc | None:
    return next((each for each in patient.facts.toolkit.nvccs or [] if each.selected), None)


def _cannot_target(nvcc: Nvcc, patient: Patient) -> list[int]:
    row = tables.cuda(nvcc.version)
    known = {each for cuda in tables.cudas().values() for each in cuda.sm_list.split()}
    if row is None or not row.sm_list:
        return []
    return [gpu for gpu in builds.capabilities(patient) if str(gpu) in known and str(gpu) not in row.sm_list.split()]


def _better(patient: Patient) -> dict[str, str | None]:
    """The toolkit to get, and the home of one that is installed already and would do."""
    cuda = patient.facts.torch.cuda
    fitting = [
        each
        for each in patient.facts.toolkit.nvccs or []
        if each.path and major(each.version) == major(cuda) and not _cannot_target(each, patient)
    ]
    best = min(fitting, key=lambda each: numbers(each.version) != numbers(cuda)[:2], default=None)
    wanted = numbers(cuda)[:2]
    later = (
        row.cuda
        for row in tables.cudas().values()
        if numbers(row.cuda) >= wanted and major(cuda) in (None, major(row.cuda))
    )
    return {
        "home": patient.split(patient.split(best.path or "")[0])[0] if best else None,
        "wanted": next((each for each in later if not _cannot_target(Nvcc(version=each), patient)), cuda),
    }


def toolkit_missing(patient: Patient) -> Signs:
    toolkit = patient.facts.toolkit
    if _matters(patient) and toolkit.nvccs is not None and _selected(patient) is None:
        yield sign("bad-home" if toolkit.chosen_by in ("CUDA_HOME", "CUDA_PATH") else "none", **_better(patient))


def toolkit_mismatch(patient: Patient) -> Signs:
    nvcc = _selected(patient)
    if not _matters(patient) or nvcc is None or nvcc.version is None:
        return
    if major(patient.facts.torch.cuda) not in (None, major(nvcc.version)):
        yield sign("major", path=nvcc.path, version=nvcc.version, **_better(patient))
    for gpu in _cannot_target(nvcc, patient)[:1]:
        yield sign("target", version=nvcc.version, sm=f"sm_{gpu}", **_better(patient))


def host_compiler(patient: Patient) -> Signs:
    compiler, nvcc = patient.facts.toolkit.compiler, _selected(patient)
    if compiler.found is False and (_matters(patient) or patient.facts.options.building):
        yield sign("absent")
    row = tables.cuda(nvcc.version) if nvcc and _matters(patient) else None
    if row and row.max_gcc and compiler.family == "gcc" and (major(compiler.version) or 0) > int(row.max_gcc):
        yield sign("too-new", cuda=row.cuda, newest=row.max_gcc)


DETECTORS: dict[str, Detector] = {
    "toolkit-missing": toolkit_missing,
    "toolkit-mismatch": toolkit_mismatch,
    "host-compiler": host_compiler,
}
