"""Sorts machines into groups of identical ones, and says how the small groups differ from the large."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median, median_high

from envdoctor.fleet.values import FOLLOW_THE_BUILD, Column
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.comparison import BADNESS, Deviation, Group, Value
from envdoctor.model.report import Report

RATES = ("h2d_pinned", "d2h_pinned", "h2d_pageable", "d2h_pageable")
# Rates that are closer than this count as the same: they are measured, and never equal.
APART = 1.5
# Only the largest groups are candidates for the one that another is like, which keeps the work linear.
MOST_REFERENCES = 12
# A scheduler gives each job other GPUs, so only their number tells machines apart.
SELECTION = re.compile(r"(\d+|(GPU|MIG)-[\w/-]+)(,(\d+|(GPU|MIG)-[\w/-]+))*")


def alarms(report: Report) -> list[str]:
    return list(dict.fromkeys(finding.id for finding in report.findings if finding.severity != "info"))


def _comparable(column: Column) -> list[Value]:
    if not column.aspect.fact.endswith("VISIBLE_DEVICES"):
        return column.values
    return [str(value).count(",") + 1 if SELECTION.fullmatch(str(value)) else value for value in column.values]


def _rates(report: Report) -> dict[str, float]:
    """Returns the rates of the slowest device, which is the one that a job on all of them waits for."""
    slowest = {}
    for name in RATES:
        if measured := [result.gbps[name] for result in report.benchmarks if result.gbps.get(name)]:
            slowest[name] = min(measured)
    return slowest


def _seconds(reports: Sequence[Report]) -> dict[str, list[float]]:
    """Returns the shortest and the longest time of each phase."""
    phases = defaultdict(list)
    for report in reports:
        for result in report.benchmarks:
            for name, seconds in result.seconds.items():
                phases[name].append(seconds)
    return {name: [min(values), max(values)] for name, values in phases.items()}


def _pace(rate: float, usual: float) -> int:
    return -1 if rate * APART <= usual else int(rate >= usual * APART)


def _paces(reports: Sequence[Report], rates: list[dict[str, float]]) -> list[int]:
    """Returns -1 for a machine that copies clearly slower than most with its GPU, 1 if faster, and otherwise 0."""
    models = [report.benchmarks[0].name if report.benchmarks else None for report in reports]
    samples = defaultdict(list)
    for model, own in zip(models, rates, strict=True):
        for name, rate in own.items():
            samples[model, name].append(rate)
    usual = {key: median_high(values) for key, values in samples.items()}
    paces = []
    for model, own in zip(models, rates, strict=True):
        unusual = {_pace(rate, usual[model, name]) for name, rate in own.items()} - {0}
        paces.append(min(unusual, default=0))
    return paces


class _Sorting:
    """The machines in `sets` of identical ones, each a list of their positions."""

    def __init__(self, reports: Sequence[Report], columns: Sequence[Column], book: Rulebook) -> None:
        self._reports, self._book = reports, book
        self._columns = [column for column in columns if not column.aspect.noise]
        self._rates = [_rates(report) for report in reports]
        comparable = [_comparable(column) for column in self._columns]
        self._keys = [tuple(values[at] for values in comparable) for at in range(len(reports))]
        alike = defaultdict(list)
        for at, (report, pace) in enumerate(zip(reports, _paces(reports, self._rates), strict=True)):
            alike[self._keys[at], report.verdict, frozenset(alarms(report)), pace].append(at)
        self.sets = sorted(
            alike.values(), key=lambda positions: (-len(positions), BADNESS[reports[positions[0]].verdict])
        )
        self.rates = [self._rates_of(positions) for positions in self.sets]

    def _rates_of(self, members: list[int]) -> dict[str, list[float]]:
        found = {name: [self._rates[at][name] for at in members if name in self._rates[at]] for name in RATES}
        return {name: values for name, values in found.items() if values}

    def _differing(self, ours: int, theirs: int) -> list[Column]:
        pairs = zip(self._columns, self._keys[self.sets[ours][0]], self._keys[self.sets[theirs][0]], strict=True)
        found = [column for column, a, b in pairs if a != b]
        if any(column.aspect.fact == "torch.version" for column in found):
            return [column for column in found if not column.aspect.fact.startswith((*FOLLOW_THE_BUILD, "torch.sass"))]
        return found

    def nearest(self, number: int) -> int:
        """The larger group that differs least. In a mixed fleet, that need not be the largest."""
        size = len(self.sets[number])
        larger = [at for at, positions in enumerate(self.sets[:MOST_REFERENCES]) if len(positions) > size] or [0]
        return min(larger, key=lambda at: len(self._differing(number, at)))

    def deviations(self, number: int, like: int) -> Iterator[Deviation]:
        ours, theirs = self.sets[number][0], self.sets[like][0]
        telling = sorted(set(alarms(self._reports[ours])) ^ set(alarms(self._reports[theirs])))
        for aspect, values in self._differing(number, like):
            known = None not in (values[ours], values[theirs])
            explains = [
                name for name in telling if known and aspect.fact.startswith(tuple(self._book.rules[name].quotes))
            ]
            yield Deviation(aspect.fact, values[ours], values[theirs], aspect.why, explains)
        for name in RATES:
            if name in self.rates[number] and name in self.rates[like]:
                rate, usual = (float(f"{median(self.rates[at][name]):.3g}") for at in (number, like))
                if _pace(rate, usual):
                    yield Deviation(f"benchmarks.gbps.{name}", rate, usual, "as measured")


def groups(names: Sequence[str], reports: Sequence[Report], columns: Sequence[Column], book: Rulebook) -> list[Group]:
    """Returns the groups, largest first."""
    sorting, found = _Sorting(reports, columns, book), []
    for number, members in enumerate(sorting.sets):
        like = sorting.nearest(number) if number else None
        deviations = [] if like is None else list(sorting.deviations(number, like))
        first = reports[members[0]]
        found.append(
            Group(
                machines=[names[at] for at in members],
                verdict=first.verdict,
                findings=alarms(first),
                like=like,
                differences=sorted(deviations, key=lambda deviation: (not deviation.explains, deviation.value is None)),
                gbps={name: [min(values), max(values)] for name, values in sorting.rates[number].items()},
                seconds=_seconds([reports[at] for at in members]),
            )
        )
    return found
