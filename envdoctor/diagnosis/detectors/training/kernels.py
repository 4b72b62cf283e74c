"""Says what to try when nothing is at fault: for a GPU that waits for launches, and one that works in float32."""

import re
from typing import NamedTuple

from envdoctor.base.versions import numbers
from envdoctor.diagnosis.detectors.training.common import at, judged_loops, ms, percent
from envdoctor.diagnosis.signs import Signs
from envdoctor.machine import Patient
from envdoctor.model.facts.run import Load, Loop, Network

SHORTEST_RUN_S = 2
LOW_PERCENT, HIGH_PERCENT = 50, 70
MOSTLY_IN_MODEL = 0.6
SELDOM, MOSTLY = 0.25, 0.75
FIRST_TENSOR_CORES, FIRST_BFLOAT16 = (7, 0), (8, 0)
# These have the capability of Turing, and none of its tensor cores.
WITHOUT_TENSOR_CORES = re.compile(r"GTX|\bMX ?\d|\bT\d{3,4}\b")


class Work(NamedTuple):
    """The first loop of a run, with its model and its GPU."""

    loop: Loop
    network: Network
    load: Load


def _work(patient: Patient) -> Work | None:
    run, loops = patient.facts.run, judged_loops(patient)
    if run is None or not loops or not run.loads or loops[0].seconds < SHORTEST_RUN_S:
        return None
    network = loops[0].network
    if network is None or network.on_cpu:
        return None
    return Work(loops[0], network, max(run.loads, key=lambda load: load.utilization))


def launch_bound(patient: Patient) -> Signs:
    work = _work(patient)
    if work is None or any(seen.rule == "launch-blocking" for seen in patient.facts.observations):
        return
    loop, network, load = work
    keeps_up = network.queued is not None and network.queued <= SELDOM
    if keeps_up and load.utilization < LOW_PERCENT and loop.in_model and loop.in_model >= MOSTLY_IN_MODEL:
        case = "compiled" if network.compiled else "eager"
        figures = {"utilization": round(load.utilization), "percent": percent(loop.in_model), "step": ms(loop.median)}
        yield at(network.location, case, gpu=load.name, **figures)


def full_precision(patient: Patient) -> Signs:
    work = _work(patient)
    if work is None or not work.network.float32:
        return
    _, network, load = work
    capability = numbers(load.capability)
    if capability < FIRST_TENSOR_CORES or WITHOUT_TENSOR_CORES.search(load.product or ""):
        return
    # Faster kernels help only where the steps wait for them.
    if load.utilization >= HIGH_PERCENT or (network.queued or 0) >= MOSTLY:
        case = "bfloat16" if capability >= FIRST_BFLOAT16 else "float16"
        yield at(network.location, case, gpu=load.name)
