"""Failures that were seen and that no other rule explains. A report never calls them fine."""

from envdoctor.base.text import first_line
from envdoctor.diagnosis.signs import Detector, Signs, sign
from envdoctor.machine import Patient
from envdoctor.machine.patient import OPTIONAL_STAGES
from envdoctor.model.facts import Stage

NATIVE = ("nvml", "libcuda", "live")


def _signalled(stage: Stage) -> bool:
    return stage.outcome == "crashed" and (stage.error or "").startswith(("SIG", "exit status 0xc"))


def native_crash(patient: Patient) -> Signs:
    for stage in patient.facts.stages:
        if stage.probe in NATIVE and _signalled(stage):
            place = "import" if stage.name in ("import", "numpy") else "torch" if stage.probe == "live" else "driver"
            yield sign("killed" if stage.error == "SIGKILL" else place, stage=stage.name, signal=stage.error)


def _broke(stage: Stage) -> bool:
    return stage.outcome == "failed" or (stage.outcome == "crashed" and not _signalled(stage))


def import_failed(patient: Patient) -> Signs:
    stage = patient.stage("import")
    if stage and _broke(stage):
        # On Windows abort() is a plain exit status, and what was printed before it is all there is to go by.
        probe = patient.facts.probes.get(stage.probe) if stage.outcome == "crashed" else None
        printed = " ".join((probe.output or "").splitlines()[-2:]) if probe else ""
        yield sign("failed", error=first_line(stage.error) + (f", after printing: {printed}" if printed else ""))
    for problem in patient.link_problems[:1] if stage is None else []:
        yield sign("predicted", path=problem.path, missing=problem.missing)


def cuda_failed(patient: Patient) -> Signs:
    if patient.pasted:  # there, it is a question for the next step
        return
    facts = patient.facts
    for stage in facts.stages:
        if stage.probe == "live" and _broke(stage) and stage.name not in ("import", "numpy", *OPTIONAL_STAGES):
            gpu = dict(enumerate(patient.visible)).get(stage.device or 0)
            # A second GPU that is busy or unsupported has its own, milder finding.
            if not (
                stage.device not in (None, patient.default)
                and gpu
                and (patient.busy(gpu) or patient.fit(gpu) == "none")
            ):
                yield sign("failed", stage=stage.name, error=first_line(stage.error))
    expected = (
        patient.has_nvidia if facts.torch.backend == "cuda" else facts.torch.backend == "rocm" and patient.rocm_gpus
    )
    if expected and facts.live.available is False and patient.passed("available"):
        reason = first_line(next(reversed(facts.live.warnings), "It gave no reason."))
        yield sign("unavailable", reason=reason.partition(" (Triggered")[0])
    if (
        facts.torch.backend == "cuda"
        and patient.has_nvidia is not False
        and patient.libcuda.init
        and not patient.other_backend
        and not patient.kernel_ran
    ):
        yield sign("init")


def probe_failed(patient: Patient) -> Signs:
    for name, probe in patient.facts.probes.items():
        stages = [each for each in patient.facts.stages if each.probe == name]
        last = stages[-1] if stages and stages[-1].outcome in ("crashed", "timeout") else None
        place = f", in its stage {last.name}" if last else ""
        if probe.outcome == "timeout":
            yield sign(
                "timeout", probe=name, place=place, longer=round(max(300, 3 * (patient.facts.options.timeout or 0)))
            )
        elif probe.outcome == "garbled":
            yield sign("garbled", probe=name, detail=probe.detail)
        elif probe.outcome == "crashed" and not (last and name in NATIVE and (name == "live" or _signalled(last))):
            yield sign("died", probe=name, place=place, detail=probe.detail)
            if probe.output:
                yield sign("output", line=probe.output.splitlines()[-1])
        for stage in stages:
            if stage.outcome == "failed" and name != "live":
                yield sign("error", probe=name, stage=stage.name, error=first_line(stage.error))


DETECTORS: dict[str, Detector] = {
    "native-crash": native_crash,
    "import-failed": import_failed,
    "cuda-failed": cuda_failed,
    "probe-failed": probe_failed,
}
