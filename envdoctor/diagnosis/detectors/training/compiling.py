"""Finds a function that torch.compile keeps compiling again."""

from envdoctor.diagnosis.detectors.training.common import at, percent
from envdoctor.diagnosis.signs import Signs
from envdoctor.machine import Patient
from envdoctor.model.facts.run import Compilation

# Training, evaluation, a last short batch and the switch to dynamic shapes account for four.
FEWEST_STEPS, FEWEST_WITHOUT_STEPS = 5, 8
NOTABLE_SHARE = 0.1
STILL_GOING = 0.5


def _keeps_compiling(compilation: Compilation) -> bool:
    if compilation.gave_up:
        return True
    if compilation.last is None:
        return compilation.times >= FEWEST_WITHOUT_STEPS
    # A fixed set of shapes has been seen early in the run, and then the compiling is over.
    return compilation.steps >= FEWEST_STEPS and compilation.last >= STILL_GOING


def recompiles(patient: Patient) -> Signs:
    run = patient.facts.run
    if run is None:
        return
    culprits = [compilation for compilation in run.compilations if _keeps_compiling(compilation)]
    if not culprits:
        return
    # The parts of a function with breaks in its graph are compiled one by one, for one reason.
    worst = max(culprits, key=lambda compilation: compilation.seconds)
    seconds = sum(compilation.seconds for compilation in culprits)
    in_steps = sum(loop.seconds for loop in (*run.loops[:1], *run.evaluations[:1]))
    share = seconds / max(in_steps or run.seconds, seconds, 1e-9)
    if share < NOTABLE_SHARE and not worst.gave_up:
        return
    case = "again" if share >= NOTABLE_SHARE else "cheaply"
    figures = {"times": worst.times, "seconds": f"{seconds:.1f}", "percent": percent(share)}
    yield at(worst.location, case, function=worst.function, **figures)
    if worst.reason:
        yield at(worst.location, "reason", reason=worst.reason)
    if worst.gave_up:
        yield at(worst.location, "gave-up")
