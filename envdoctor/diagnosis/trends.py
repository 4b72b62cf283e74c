"""Tells a steady rise from noise, warm-up, a single jump and a rise that has ended."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import attrgetter
from statistics import median

from envdoctor.model.facts.run import Loop, Span

PARTS = 6
WARM_UP = 0.05
# As shares of the whole rise: a part that counts as rising, the deepest dip, the largest jump, and the last two parts.
RISING, DEEPEST_DIP, LARGEST_JUMP, STILL_RISING = 0.04, -0.15, 0.65, 0.12

Measure = Callable[[Span], float | None]


def parts(loop: Loop) -> list[list[Span]]:
    """Returns the spans of a run in sixths, after its warm-up, or nothing if there are too few to fill each."""
    found: list[list[Span]] = [[] for _ in range(PARTS)]
    warm_up = max(1, WARM_UP * loop.timed)
    done = 0
    for span in loop.spans:
        if done >= warm_up and span.steps > 0:
            progress = (done + span.steps / 2 - warm_up) / max(1, loop.timed - warm_up)
            found[min(PARTS - 1, int(PARTS * progress))].append(span)
        done += span.steps
    return found if all(found) else []


def measured(spans: list[Span], measure: Measure) -> list[float]:
    """Returns a measure of each span in which it is known."""
    return [value for value in map(measure, spans) if value is not None]


def levels(loop: Loop, measure: Measure, typical: Callable[[list[float]], float] = median) -> list[float]:
    """Returns one figure for each part of the run in which it was measured."""
    found = []
    for part in parts(loop):
        if values := measured(part, measure):
            found.append(typical(values))
    return found


def steady(series: Sequence[float], lapses: int) -> bool:
    """Tells whether a series rises from each part to the next, but for `lapses`, and not mostly in one jump."""
    if len(series) < PARTS or series[-1] <= series[0]:
        return False
    rise = series[-1] - series[0]
    shares = [(after - before) / rise for before, after in pairwise(series)]
    if sum(share <= RISING for share in shares) > lapses:
        return False
    return min(shares) > DEEPEST_DIP and max(shares) < LARGEST_JUMP and sum(shares[-2:]) > STILL_RISING


def work_grows(loop: Loop) -> bool:
    """Tells whether steps are given more to do: longer sequences, larger batches, or more of the model to train."""
    for name in ("inputs", "parameters", "trained"):
        series = levels(loop, attrgetter(name))
        if len(series) < 2:
            continue
        # By halves, because batches of text differ in length from one to the next.
        early, late = series[: len(series) // 2], series[len(series) // 2 :]
        if median(late) > 1.1 * median(early) and late[-1] > 1.15 * early[0]:
            return True
    return False
