"""Finds a program that had stopped making steps when it was ended."""

from envdoctor.diagnosis.detectors.training.common import at, line_name
from envdoctor.diagnosis.signs import Signs
from envdoctor.machine import Patient
from envdoctor.model.facts.run import Stall

MOST_PLACES = 6
# In these, a rank waits for the others.
COLLECTIVES = ("torch.distributed.", "torch.nn.parallel.", "torch._tensor.backward")


def _waits_for_others(stall: Stall) -> bool:
    return stall.rank is not None and (stall.called or "").startswith(COLLECTIVES)


def _who(stalls: list[Stall]) -> str:
    ranks = [str(stall.rank) for stall in stalls if stall.rank is not None]
    if len(ranks) > 1:
        return f"Ranks {', '.join(ranks)}"
    if ranks:
        return f"Rank {ranks[0]}"
    return "The program" if len(stalls) == 1 else f"{len(stalls)} processes"


def stalled(patient: Patient) -> Signs:
    run = patient.facts.run
    if run is None or not any(stall.stuck for stall in run.stalls):
        return
    by_place: dict[object, list[Stall]] = {}
    for stall in run.stalls:
        by_place.setdefault((stall.location, stall.called), []).append(stall)
    # The odd one out comes first, since the others are most likely waiting for it.
    groups = sorted(by_place.values(), key=lambda group: (_waits_for_others(group[0]), len(group)))
    location = groups[0][0].location
    for group in groups[:MOST_PLACES]:
        stall = group[0]
        where = line_name(stall.location) + (f", in {stall.called}" if stall.called else "")
        yield at(location, "stuck", who=_who(group), seconds=f"{stall.seconds:,.0f}", steps=stall.steps, where=where)
    if any(_waits_for_others(stall) for stall in run.stalls):
        yield at(location, "collective")
    if any((stall.called or "").startswith("torch.utils.data.") for stall in run.stalls):
        yield at(location, "loader")
