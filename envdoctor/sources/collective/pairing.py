"""Chooses the pairs of machines for the next round of a search.

All pairs of a round run at once. Each cleared machine can test a suspect, so the cleared ones double in number with
every round, and while faults are few the search takes the same few rounds for any number of machines.
"""

from envdoctor.machine.cluster.pairs import Standing


def most_rounds(machines: int) -> int:
    """Returns the number of rounds after which a search gives up."""
    return machines.bit_length() + 4


def _partner(position: int, free: list[int], standing: Standing) -> int | None:
    """Returns the best of the free machines to test this one with."""
    earlier = standing.partners[position]
    is_suspect = position not in standing.cleared
    second_best = repeat = None
    for other in free:
        if other in earlier:
            # A rate must be seen several times, and a small cluster soon has no new partner for that.
            if standing.by_speed and other in standing.cleared and (is_suspect or standing.doubts_usual):
                repeat = other
        elif other in standing.cleared if is_suspect else standing.is_open(other):
            return other
        elif second_best is None:
            second_best = other
    return repeat if second_best is None else second_best


def next_pairs(positions: list[int], standing: Standing, far: bool) -> list[list[int]]:
    """Returns pairs that each teach something new, or none if the search is over.

    Partners are `far` apart in the list, which puts them behind different switches, or else neighbours.
    """
    free = [position for position in positions if position not in standing.culprits]
    wanting = [position for position in free if standing.is_open(position)]
    wanting.sort(key=lambda position: (position in standing.cleared, len(standing.partners[position])))
    if far:
        free.reverse()
    pairs = []
    for position in wanting:
        if position not in free:
            continue
        free.remove(position)
        partner = _partner(position, free, standing)
        if partner is not None:
            free.remove(partner)
            pairs.append(sorted([position, partner]))
    return pairs
