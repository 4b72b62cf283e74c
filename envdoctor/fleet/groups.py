"""Sorts machines into groups of identical ones, and says how the small groups differ from the large."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median, median_high
from typing import NamedTuple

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
    """Returns the ids of a report's errors and warnings."""
    return list(dict.fromkeys(finding.id for finding in report.findings if finding.severity != "info"))


def resting_on(fact: str, rule_ids: Sequence[str], book: Rulebook) -> list[str]:
    """Returns those of the rules whose findings rest on this fact."""
    return [name for name in rule_ids if fact.startswith(tuple(book.rules[name].quotes))]


def _comparable(column: Column, position: int) -> Value:
    """Returns a machine's value, or the number of GPUs if the value only selects some."""
    value = column.values[position]
    if column.aspect.fact.endswith("VISIBLE_DEVICES") and SELECTION.fullmatch(str(value)):
        return str(value).count(",") + 1
    return value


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
    """Returns -1 for a rate that is clearly below the usual one, 1 for one clearly above, and otherwise 0."""
    if rate * APART <= usual:
        return -1
    if rate >= usual * APART:
        return 1
    return 0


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


class _Kind(NamedTuple):
    """Identical machines, by their `positions`. They share the `settings`, one for each column, and have `rates`."""

    positions: list[int]
    settings: tuple[Value, ...]
    first: Report
    rates: dict[str, list[float]]


def _kinds(reports: Sequence[Report], columns: Sequence[Column]) -> list[_Kind]:
    """Sorts the machines into kinds, largest first."""
    rates = [_rates(report) for report in reports]
    paces = _paces(reports, rates)
    kinds: dict[object, _Kind] = {}
    for position, report in enumerate(reports):
        settings = tuple(_comparable(column, position) for column in columns)
        key = (settings, report.verdict, frozenset(alarms(report)), paces[position])
        if key not in kinds:
            kinds[key] = _Kind([], settings, report, {})
        kinds[key].positions.append(position)
        for name, rate in rates[position].items():
            kinds[key].rates.setdefault(name, []).append(rate)
    return sorted(kinds.values(), key=lambda kind: (-len(kind.positions), BADNESS[kind.first.verdict]))


def _differing(ours: _Kind, theirs: _Kind, columns: Sequence[Column]) -> list[Column]:
    """Returns the columns in which two kinds differ, without those that only follow from another build of torch."""
    found = []
    for column, our_value, their_value in zip(columns, ours.settings, theirs.settings, strict=True):
        if our_value != their_value:
            found.append(column)
    if any(column.aspect.fact == "torch.version" for column in found):
        return [column for column in found if not column.aspect.fact.startswith((*FOLLOW_THE_BUILD, "torch.sass"))]
    return found


def _nearest(ours: _Kind, kinds: list[_Kind], columns: Sequence[Column]) -> int:
    """Returns the number of the larger kind that differs least. In a mixed fleet, that need not be the largest."""
    larger = []
    for number, kind in enumerate(kinds[:MOST_REFERENCES]):
        if len(kind.positions) > len(ours.positions):
            larger.append(number)
    return min(larger, key=lambda number: len(_differing(ours, kinds[number], columns)), default=0)


def _deviations(ours: _Kind, theirs: _Kind, columns: Sequence[Column], book: Rulebook) -> Iterator[Deviation]:
    on_one_side = sorted(set(alarms(ours.first)) ^ set(alarms(theirs.first)))
    for aspect, values in _differing(ours, theirs, columns):
        value, usual = values[ours.positions[0]], values[theirs.positions[0]]
        explains = []
        if value is not None and usual is not None:
            explains = resting_on(aspect.fact, on_one_side, book)
        yield Deviation(aspect.fact, value, usual, aspect.why, explains)
    for name in RATES:
        if name in ours.rates and name in theirs.rates:
            rate = float(f"{median(ours.rates[name]):.3g}")
            usual_rate = float(f"{median(theirs.rates[name]):.3g}")
            if _pace(rate, usual_rate):
                yield Deviation(f"benchmarks.gbps.{name}", rate, usual_rate, "as measured")


def groups(names: Sequence[str], reports: Sequence[Report], columns: Sequence[Column], book: Rulebook) -> list[Group]:
    """Returns the groups, largest first."""
    columns = [column for column in columns if not column.aspect.noise]
    kinds = _kinds(reports, columns)
    found: list[Group] = []
    for kind in kinds:
        like, deviations = None, []
        if found:  # the largest is compared with no other
            like = _nearest(kind, kinds, columns)
            deviations = list(_deviations(kind, kinds[like], columns, book))
        found.append(
            Group(
                machines=[names[position] for position in kind.positions],
                verdict=kind.first.verdict,
                findings=alarms(kind.first),
                like=like,
                differences=sorted(deviations, key=lambda deviation: (not deviation.explains, deviation.value is None)),
                gbps={name: [min(rates), max(rates)] for name, rates in kind.rates.items()},
                seconds=_seconds([reports[position] for position in kind.positions]),
            )
        )
    return found
