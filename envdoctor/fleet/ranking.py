"""The differences between machines, by how likely each is to explain a different verdict or timing."""

from collections import Counter
from collections.abc import Iterator, Sequence

from envdoctor.base.versions import public
from envdoctor.fleet import findings, groups, matching
from envdoctor.fleet.values import FOLLOW_THE_BUILD, Column, columns
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.comparison import BADNESS, Compared, Comparison, Difference, Value
from envdoctor.model.report import Report

TWICE = 2.0


def _differ(path: str, values: list[Value]) -> bool:
    """Returns whether the values that are known differ."""
    known = {str(value) for value in values if value is not None}
    if path.endswith(".version") and not all("+" in value for value in known):  # one of them leaves the tag out
        known = set(map(public, known))
    return len(known) > 1


def _seconds(report: Report) -> float:
    """Returns the time that the first device's benchmark took, after the import."""
    if not report.benchmarks:
        return 0
    first = report.benchmarks[0]
    finished = sum(seconds for phase, seconds in first.seconds.items() if phase != "import")
    return finished + (first.stalled.seconds if first.stalled else 0)


def _timings(reports: Sequence[Report]) -> Iterator[Difference]:
    """Yields the measured figures, which the causes would explain."""
    for kind in ("seconds", "gbps"):
        by_name: dict[str, dict[int, float]] = {}
        for position, report in enumerate(reports):
            if report.benchmarks:
                for name, figure in getattr(report.benchmarks[0], kind).items():
                    by_name.setdefault(name, {})[position] = figure
        for name, figures in by_name.items():
            lowest, highest = min(figures.values()), max(figures.values())
            if lowest != highest:
                values: list[Value] = [figures.get(position) for position in range(len(reports))]
                yield Difference(f"benchmarks.{kind}.{name}", values, "as measured", noise=highest < TWICE * lowest)


def _on_some_only(reports: Sequence[Report]) -> list[str]:
    """Returns the ids of the alarms that some of the machines have, but not all."""
    counts: Counter[str] = Counter()
    for report in reports:
        counts.update(groups.alarms(report))
    return [name for name, count in counts.items() if count < len(reports)]


def _differences(reports: Sequence[Report], table: list[Column], book: Rulebook) -> list[Difference]:
    """Returns every difference: first those that explain a finding, and last the noise."""
    telling = _on_some_only(reports)
    several_builds = len({report.facts.torch.version for report in reports}) > 1
    found = []
    for aspect, values in table:
        if _differ(aspect.fact, values):
            explains = groups.resting_on(aspect.fact, telling, book)
            noise = aspect.noise or (several_builds and aspect.fact.startswith(FOLLOW_THE_BUILD))
            found.append(Difference(aspect.fact, values, aspect.why, explains, noise and not explains))
        elif None in values:
            found.append(Difference(aspect.fact, values, aspect.why, noise=True))
    return sorted([*found, *_timings(reports)], key=lambda difference: (difference.noise, not difference.explains))


def compare(names: Sequence[str], reports: Sequence[Report], book: Rulebook, verbose: bool) -> Comparison:
    """Compares machines. The result holds the noise only if it is to be `verbose`."""
    machines = [report.facts for report in reports]
    table = columns(machines)
    differences = _differences(reports, table, book)
    causes = [difference for difference in differences if not difference.noise]
    shown = differences if verbose else causes
    kinds = groups.groups(names, reports, table, book)
    group_size = {}
    for group in kinds:
        group_size.update(dict.fromkeys(group.machines, len(group.machines)))

    def badness(position: int) -> tuple[float, ...]:
        # With nothing else to choose between them, the rarer or the first is the one that someone asks about.
        report = reports[position]
        return BADNESS[report.verdict], _seconds(report), -group_size[names[position]], -position

    better, worse = min(range(len(reports)), key=badness), max(range(len(reports)), key=badness)
    compared = []
    for name, report in zip(names, reports, strict=True):
        compared.append(Compared(name, report.verdict, groups.alarms(report)))
    return Comparison(
        schema="envdoctor.diff/1",
        machines=compared,
        differences=shown,
        hidden=len(differences) - len(shown),
        worse=worse,
        better=better,
        fixes=matching.fixes(machines[worse], machines[better], causes, worse, better),
        groups=kinds,
        shared_findings=findings.shared(names, reports),
    )
