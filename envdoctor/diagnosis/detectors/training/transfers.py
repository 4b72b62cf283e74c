"""Finds the lines that keep waiting for the GPU, and those whose uploads take much of a step."""

from envdoctor.diagnosis.detectors.training.common import at, judged_loops, ms, once_for_each_line, percent
from envdoctor.diagnosis.signs import Sign, Signs
from envdoctor.machine import Patient
from envdoctor.model.facts.run import Cost, Loop

SYNC_SHARE, LINE_SHARE, SHORTEST_SYNCS_S = 0.1, 0.03, 0.0005
UPLOAD_SHARE, SHORTEST_UPLOADS_S = 0.2, 0.001
EMPTYING_SHARE, MANY_STEPS = 0.05, 0.25
# Allocating a block again happens all over the next step and cannot be timed. This decides only whether to speak.
ASSUMED_BLOCK_S = 0.0005


def _costly_waits(loop: Loop) -> list[Cost]:
    """Returns the lines whose waits matter. Several that each cost a little may cost much together."""
    costs = [cost for cost in loop.syncs if cost.share >= LINE_SHARE]
    if sum(cost.share for cost in costs) < SYNC_SHARE or sum(cost.seconds for cost in costs) < SHORTEST_SYNCS_S:
        return []
    return costs


def _waits(cost: Cost) -> list[Sign]:
    signs = [at(cost.location, "waits", calls=f"{cost.calls:,.0f}", ms=ms(cost.seconds), percent=percent(cost.share))]
    if cost.inside:
        signs.append(at(cost.location, "inside", function=cost.inside))
    return signs


def _emptying(cost: Cost, loop: Loop) -> list[Sign]:
    often = cost.steps or 0
    if not cost.blocks or often < MANY_STEPS:
        return []
    reallocating = ASSUMED_BLOCK_S * cost.blocks * often * loop.timed / max(loop.seconds - loop.starved, 1e-9)
    if cost.share + reallocating < EMPTYING_SHARE:
        return []
    signs = [at(cost.location, "empty-cache", blocks=f"{cost.blocks:.0f}", step=ms(loop.median))]
    if percent(cost.share):
        signs.append(at(cost.location, "emptying", ms=ms(cost.seconds), percent=percent(cost.share)))
    return signs


def frequent_sync(patient: Patient) -> Signs:
    groups = []
    for loop in judged_loops(patient):
        groups += [_waits(cost) for cost in _costly_waits(loop)]
        groups += [_emptying(cost, loop) for cost in loop.emptied]
    return once_for_each_line(groups)


def _uploads(loop: Loop) -> list[Sign]:
    """The inputs and the targets of a batch may have a line each, and have one cure."""
    share = sum(cost.share for cost in loop.pageable)
    seconds = sum(cost.seconds for cost in loop.pageable)
    if share < UPLOAD_SHARE or seconds < SHORTEST_UPLOADS_S:
        return []
    cost = max(loop.pageable, key=lambda cost: cost.share)
    has_loader = any(source.workers is not None for source in loop.sources)
    case = "loader" if has_loader else "other"
    return [at(cost.location, case, mib=f"{cost.mib or 0:,.1f}", ms=ms(seconds), percent=percent(share))]


def pageable_upload(patient: Patient) -> Signs:
    return once_for_each_line(map(_uploads, judged_loops(patient)))
