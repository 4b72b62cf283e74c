"""Finds a model that works on the CPU although the machine has a GPU."""

from envdoctor.diagnosis.detectors.training.common import at, line_name, ms
from envdoctor.diagnosis.signs import Signs
from envdoctor.machine import Patient
from envdoctor.machine.hardware import label


def gpu_unused(patient: Patient) -> Signs:
    run = patient.facts.run
    loop = run.loop_on_cpu if run else None
    if run is None or loop is None or loop.network is None:
        return
    line = loop.network.location or loop.location
    figures = {"parameters": f"{loop.network.parameters:,}", "step": ms(loop.median), "seconds": f"{loop.seconds:.1f}"}
    if run.gpus_hidden:
        if loop.computes_on_cpu:
            yield at(line, "hidden", **figures)
    elif patient.works and patient.visible:
        if loop.computes_on_cpu:
            yield at(line, "idle", gpu=label(patient.visible[0]), **figures)
    elif patient.facts.probes and patient.has_nvidia:
        # The rules about the machine say why, and have the fix.
        yield at(line, "asked" if run.found_no_gpu else "unusable", question=line_name(run.found_no_gpu), **figures)
