"""The detectors of what only shows while a program runs, with one module for each finding or pair of findings."""

from envdoctor.diagnosis.detectors.training import (
    compiling,
    drift,
    inputs,
    kernels,
    memory,
    stalls,
    stragglers,
    threads,
    transfers,
    unused,
    utilization,
)
from envdoctor.diagnosis.signs import Detector

FOR_RUNS: dict[str, Detector] = {
    "stalled": stalls.stalled,
    "gpu-unused": unused.gpu_unused,
    "straggler": stragglers.straggler,
    "input-bound": inputs.input_bound,
    "recompiles": compiling.recompiles,
    "frequent-sync": transfers.frequent_sync,
    "pageable-upload": transfers.pageable_upload,
    "too-many-threads": threads.too_many_threads,
    "step-drift": drift.step_drift,
    "memory-growth": memory.memory_growth,
    "utilization-unstable": utilization.utilization_unstable,
    "launch-bound": kernels.launch_bound,
    "full-precision": kernels.full_precision,
}
