"""Failures that were seen and that no other rule explains. A report never calls them fine."""

from envdoctor.base.text import first_line
from envdoctor.diagnosis.signs import Detector, Signs, sign
from envdoctor.machine import Patient
from envdoctor.machine.patient import OPTIONAL_STAGES, SUBJECT
from envdoctor.model.facts import Probe, Stage
from envdoctor.model.findings import Severity

LAST_LINES = 3
NATIVE = ("nvml", "libcuda", "live")


def _signalled(stage: Stage) -> bool:
    return stage.outcome == "crashed" and (stage.error or "").startswith(("SIG", "exit status 0xc"))


def last_words(probe: Probe | None) -> Signs:
    """Yields the last lines that a probe printed before it died."""
    if probe and probe.outcome == "crashed":
        for line in (probe.output or "").splitlines()[-LAST_LINES:]:
            yield sign("output", line=line)


def native_crash(patient: Patient) -> Signs:
    for stage in patient.facts.stages:
        if stage.probe not in NATIVE or not _signalled(stage):
            continue
        if stage.error == "SIGKILL":
            case = "killed"
        elif stage.name in ("import", "numpy"):
            case = "import"
        else:
            case = "torch" if stage.probe == "live" else "driver"
        yield sign(case, stage=stage.name, signal=stage.error)
        yield from last_words(patient.facts.probes.get(stage.probe))


def _broke(stage: Stage) -> bool:
    return stage.outcome == "failed" or (stage.outcome == "crashed" and not _signalled(stage))


def import_failed(patient: Patient) -> Signs:
    stage = patient.stage("import")
    if stage is None and patient.link_problems:
        yield sign("predicted", path=patient.link_problems[0].path, missing=patient.link_problems[0].missing)
    if stage and _broke(stage):
        error, probe = first_line(stage.error), patient.facts.probes.get(stage.probe)
        # On Windows abort() is a plain exit status, and what was printed before it is all there is to go by.
        if stage.outcome == "crashed" and probe and probe.output:
            error += f", after printing: {' '.join(probe.output.splitlines()[-2:])}"
        yield sign("failed", error=error)


def _has_a_milder_finding(stage: Stage, patient: Patient) -> bool:
    """Whether the stage was on a second GPU that is busy or unsupported, or that fails while the first works."""
    if stage.device not in (None, patient.default) and patient.works:
        return True
    gpu = patient.at_ordinal(stage.device)
    if gpu is None or stage.device in (None, patient.default):
        return False
    return patient.busy(gpu) or patient.fit(gpu) == "none"


def _expects_a_gpu(patient: Patient) -> bool:
    backend = patient.facts.torch.backend
    return bool(
        (backend == "cuda" and patient.has_nvidia) or (backend == "rocm" and (patient.rocm_gpus or patient.amd.cards))
    )


def cuda_failed(patient: Patient) -> Signs:
    if patient.pasted:  # there, it is a question for the next step
        return
    facts = patient.facts
    for stage in facts.stages:
        on_the_gpu = stage.probe == "live" and stage.name not in ("import", "numpy", *OPTIONAL_STAGES)
        if on_the_gpu and _broke(stage) and not _has_a_milder_finding(stage, patient):
            yield sign("failed", stage=stage.name, error=first_line(stage.error))
            yield from last_words(facts.probes.get(stage.probe))
    if _expects_a_gpu(patient) and facts.live.available is False and patient.passed("available"):
        reason = first_line(next(reversed(facts.live.warnings), "It gave no reason."))
        yield sign("unavailable", reason=reason.partition(" (Triggered")[0])
    wants_cuda = facts.torch.backend == "cuda" and patient.has_nvidia is not False and not patient.other_backend
    if wants_cuda and patient.libcuda.init and not patient.kernel_ran:
        yield sign("init")


def _was_tried(package: str, patient: Patient) -> bool:
    probe = patient.facts.probes.get(SUBJECT + package)
    return package == "torch" or (probe is not None and probe.outcome != "timeout")


def _unfinished(name: str, probe: Probe, stages: list[Stage], patient: Patient) -> Signs:
    last = stages[-1] if stages and stages[-1].outcome in ("crashed", "timeout") else None
    place = f", in its stage {last.name}" if last else ""
    has_own_finding = last and (name.startswith(("live", SUBJECT)) or (name in NATIVE and _signalled(last)))
    if probe.outcome == "timeout":
        longer = round(max(300, 3 * (patient.facts.options.timeout or 0)))
        untried = [asked for asked in patient.facts.options.packages if not _was_tried(asked, patient)]
        severity: Severity | None = "warning" if untried else None
        yield sign("timeout", severity, probe=name, place=place, longer=longer, subject=next(iter(untried), None))
    elif probe.outcome == "garbled":
        yield sign("garbled", probe=name, detail=probe.detail)
    elif probe.outcome == "crashed" and not has_own_finding:
        yield sign("died", probe=name, place=place, detail=probe.detail)
        yield from last_words(probe)


def probe_failed(patient: Patient) -> Signs:
    for name, probe in patient.facts.probes.items():
        stages = [stage for stage in patient.facts.stages if stage.probe == name]
        yield from _unfinished(name, probe, stages, patient)
        for stage in stages:
            if stage.outcome == "failed" and not name.startswith(("live", SUBJECT)):
                yield sign("error", probe=name, stage=stage.name, error=first_line(stage.error))


DETECTORS: dict[str, Detector] = {
    "native-crash": native_crash,
    "import-failed": import_failed,
    "cuda-failed": cuda_failed,
    "probe-failed": probe_failed,
}
