"""Tells a steady rise from noise, warm-up, a single jump and a rise that has ended."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import attrgetter
from statistics import median

from envdoctor.model.facts.run import Loop, Span

PARTS = 6
WARM_UP = 0.05


def parts(loop: Loop) -> list[list[Span]]:
    """The run in sixths, after its warm-up."""
    found: list[list[Span]] = [[] for _ in range(PARTS)]
    done, warm = 0, max(1, WARM_UP * loop.timed)
    for span in loop.spans:
        if done >= warm and span.steps > 0:
            found[min(PARTS - 1, int(PARTS * (done + span.steps / 2 - warm) / max(1, loop.timed - warm)))].append(span)
        done += span.steps
    return found if all(found) else []


def levels(
    loop: Loop, measure: Callable[[Span], float | None], typical: Callable[[list[float]], float] = median
) -> list[float]:
    """One figure for each part in which it was measured."""
    measured = ([value for span in part if (value := measure(span)) is not None] for part in parts(loop))
    return [typical(values) for values in measured if values]


def steady(series: Sequence[float], lapses: int) -> bool:
    """Whether it rises from each part to the next, but for `lapses`, and no one jump makes up most of the rise."""
    if len(series) < PARTS or series[-1] <= series[0]:
        return False
    shares = [(after - before) / (series[-1] - series[0]) for before, after in pairwise(series)]
    rising = sum(share > 0.04 for share in shares)
    return rising >= len(shares) - lapses and min(shares) > -0.15 and max(shares) < 0.65 and sum(shares[-2:]) > 0.12


def work_grows(loop: Loop) -> bool:
    """Longer sequences, larger images or batches, a larger model or more of it unfrozen."""
    series = [levels(loop, attrgetter(name)) for name in ("inputs", "parameters", "trained")]
    # Halves, because batches of text differ in length from one to the next.
    halves = ((each[: len(each) // 2], each[len(each) // 2 :]) for each in series if len(each) > 1)
    return any(median(late) > 1.1 * median(early) and late[-1] > 1.15 * early[0] for early, late in halves)
