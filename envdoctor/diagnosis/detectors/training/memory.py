"""Finds memory that grows with every step, and evaluation that runs out of memory for want of no_grad."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from envdoctor.diagnosis import trends
from envdoctor.diagnosis.detectors.training.common import at, once_for_each_line
from envdoctor.diagnosis.signs import Sign, Signs
from envdoctor.machine import Patient
from envdoctor.model.facts.run import Hoard, Loop, Span

LEAST_GPU_GROWTH_MIB, LEAST_HOST_GROWTH_MIB = 4, 20
LEAST_GROWTH_MIB_A_STEP = 1 / 1024
MANY_RESULTS_MIB = 200


class Growth(NamedTuple):
    """A steady rise of the memory of the "GPU" or the "Host", in MiB."""

    memory: str
    first: float
    rise: float
    per_step: float


def _growth_of(memory: str, loop: Loop, measure: Callable[[Span], float | None], least: float) -> Growth | None:
    """Returns the rise of one kind of memory, if it is steady and still going on."""
    # The lowest of each part, so that what is freed at the end of an epoch does not count.
    if not trends.steady(trends.levels(loop, measure, min), 0):
        return None
    parts = trends.parts(loop)
    spans = [span for part in parts for span in part if measure(span) is not None]
    last_part = trends.measured(parts[-1], measure)
    first = trends.measured(spans, measure)[0]
    rise = last_part[-1] - first
    if len(last_part) > 2 and last_part[-1] - last_part[0] < 0.02 * rise:  # a cache or a buffer that is now full
        return None
    per_step = rise / max(1, sum(span.steps for span in spans[1:]))
    return Growth(memory, first, rise, per_step) if rise >= least and per_step >= LEAST_GROWTH_MIB_A_STEP else None


def _growths(loop: Loop) -> list[Growth]:
    if not loop.enough or trends.work_grows(loop):
        return []
    on_gpu = _growth_of("GPU", loop, attrgetter("gpu_mib"), LEAST_GPU_GROWTH_MIB)
    on_host = _growth_of("Host", loop, attrgetter("host_mib"), LEAST_HOST_GROWTH_MIB)
    # A buffer that was allocated whole takes up memory only as it is filled.
    reserved = trends.levels(loop, attrgetter("reserved_mib"))
    if on_host and reserved and reserved[-1] - reserved[0] < on_host.rise / 4:
        on_host = None
    return [growth for growth in (on_gpu, on_host) if growth]


def _hoard(loop: Loop, rise: float) -> Hoard | None:
    """Returns the variable that best accounts for a rise."""
    candidates = [hoard for hoard in loop.hoards if hoard.graph or hoard.mib >= rise / 20]
    return max(candidates, key=lambda hoard: (hoard.mib >= rise / 4, hoard.graph, hoard.mib), default=None)


def _rate(mib: float) -> str:
    return f"{mib:.1f} MiB" if mib >= 1 else f"{mib * 1024:.0f} KiB"


def _case(growth: Growth, hoard: Hoard | None, loop: Loop, evaluating: bool) -> str:
    """Names the kind of growth.

    Inference is there to make results, and keeping them is the usual thing while they are few.
    """
    few_results = growth.rise < MANY_RESULTS_MIB and not (hoard and hoard.graph)
    if evaluating:
        return "collects" if few_results else "evaluation"
    if few_results and hoard and growth.memory == "Host" and loop.marked_by != "optimizer":
        return "collects"
    return "grows"


def _signs(loop: Loop, evaluating: bool, ran_out: bool) -> list[Sign]:
    for growth in _growths(loop):
        hoard = _hoard(loop, growth.rise)
        if hoard and hoard.bounded:
            continue
        line = hoard.location if hoard else loop.location
        levels = {"first": f"{growth.first:,.0f}", "last": f"{growth.first + growth.rise:,.0f}"}
        case = _case(growth, hoard, loop, evaluating)
        signs = [at(line, case, memory=growth.memory, rate=_rate(growth.per_step), **levels)]
        if ran_out and growth.memory == "GPU" and case != "collects":
            signs = [signs[0]._replace(severity="error"), at(line, "ran-out")]
        if hoard is None:
            return [*signs, at(line, "unseen")]
        return [*signs, at(line, "graph" if hoard.graph else "kept", variable=hoard.variable)]
    return []


def memory_growth(patient: Patient) -> Signs:
    run = patient.facts.run
    if run is None:
        return
    failure = run.failure
    ran_out = failure is not None and "CUDA out of memory" in failure.error
    groups = [_signs(loop, False, ran_out) for loop in run.loops]
    groups += [_signs(loop, True, ran_out) for loop in run.evaluations]
    signs = list(once_for_each_line(groups))
    yield from signs
    if failure and ran_out and failure.needless_graphs:
        growing = [sign.location for sign in signs if sign.case == "ran-out"]
        yield at(growing[-1] if growing else failure.needless_graphs, "no-grad")
