"""What the all-reduces of pairs of machines show about each machine.

A good pair clears both its machines. A machine that was never in a good pair, although one of its partners was, is at
fault.
"""

from collections import defaultdict
from statistics import median_high

from envdoctor.machine.cluster.attempts import Attempt
from envdoctor.machine.cluster.nodes import Cluster
from envdoctor.model.facts.network import Backend

# A pair is slow below this share of the usual rate. gloo's varies more, since the processor copies every byte.
SLOW_SHARE: dict[Backend, float] = {"nccl": 0.6, "gloo": 0.4}
# A failure counts at once. But a slow pair may have met a busy moment, and a fast one an idle moment.
SLOW_TIMES, FAST_TIMES = 3, 2


class Standing:
    """Where the search for a failing machine stands, or with `by_speed` that for a slow one."""

    def __init__(self, cluster: Cluster, attempts: list[Attempt], by_speed: bool) -> None:
        self._cluster, self.by_speed = cluster, by_speed
        pairs = [attempt for attempt in attempts if attempt.purpose == "pair" and len(attempt.parts) == 2]
        self.pairs = [pair for pair in pairs if pair.ending != "stopped"]
        self.partners: dict[int, list[int]] = defaultdict(list)
        self.best_gbps: dict[int, float] = {}
        for pair in self.pairs:
            first, second = pair.parts
            self.partners[first].append(second)
            self.partners[second].append(first)
            if rate := self._rate(pair):
                for position in pair.parts:
                    self.best_gbps[position] = max(rate, self.best_gbps.get(position, 0))
        self.usual_gbps = median_high(self.best_gbps.values()) if self.best_gbps else 0.0

        good = [pair for pair in self.pairs if self._is_good(pair)]
        self.cleared: set[int] = set()
        for pair in good:
            self.cleared.update(pair.parts)
        # Whether a machine is held against a rate that has been seen only once.
        self.doubts_usual = by_speed and len(good) < FAST_TIMES and len(self.cleared) < len(self.partners)
        self.culprits = {position for position in self.partners if self._is_culprit(position)}

    def _rate(self, pair: Attempt) -> float | None:
        """Returns None for two tasks on one host, whose rate says nothing about the network."""
        hosts = {self._cluster.nodes[position].network.stack for position in pair.parts}
        return pair.best_gbps if pair.ok and len(hosts) > 1 else None

    def _is_good(self, pair: Attempt) -> bool:
        rate = self._rate(pair)
        if self.by_speed and rate:
            return rate >= self.usual_gbps * SLOW_SHARE[self._cluster.backend]
        return pair.ok

    def _is_culprit(self, position: int) -> bool:
        partners = self.partners[position]
        if position in self.cleared or self.cleared.isdisjoint(partners):
            return False
        return not self.by_speed or (len(partners) >= SLOW_TIMES and not self.doubts_usual)

    def is_open(self, position: int) -> bool:
        """Returns whether a machine needs another pair. Until each has had two partners, the usual rate is unknown."""
        partners = self.partners[position]
        if position in self.cleared:
            return self.by_speed and (len(set(partners)) < 2 or self.doubts_usual)
        return position not in self.culprits and not (self.doubts_usual and len(partners) >= SLOW_TIMES)
