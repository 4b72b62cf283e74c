"""Finds a program that computes with more threads than it has processors."""

from envdoctor.diagnosis.detectors.training.common import at, judged_loops, percent
from envdoctor.diagnosis.signs import Signs
from envdoctor.machine import Patient

CROWDED, WAITING_SHARE, SHORTEST_RUN_S = 1.25, 0.3, 0.5


def too_many_threads(patient: Patient) -> Signs:
    run, loops = patient.facts.run, judged_loops(patient)
    threads = run.threads if run else None
    if threads is None or not loops or loops[0].seconds < SHORTEST_RUN_S:
        return
    # With one thread each, it is the processes that are too many, which is the user's choice.
    if threads.count <= max(threads.cores, threads.processes):
        return
    # A pool that is never used costs nothing.
    if threads.ready < CROWDED * threads.cores or threads.waiting < WAITING_SHARE:
        return
    yield at(
        loops[0].location,
        "one-process" if threads.processes == 1 else "processes",
        threads=threads.count,
        processes=threads.processes,
        cores=f"{threads.cores:g}",
        percent=percent(threads.waiting),
        fitting=max(1, int(threads.cores // threads.processes)),
    )
