"""The differences between machines, by how likely each is to explain a different verdict or timing."""

from collections.abc import Iterator, Sequence

from envdoctor.base.versions import public
from envdoctor.fleet import findings, groups, matching
from envdoctor.fleet.values import FOLLOW_THE_BUILD, columns
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.comparison import BADNESS, Compared, Comparison, Difference, Value
from envdoctor.model.report import Report

TWICE = 2.0


def _differ(path: str, values: list[Value]) -> bool:
    known = {str(value) for value in values if value is not None}
    if path.endswith(".version") and not all("+" in value for value in known):  # one of them leaves the tag out
        known = set(map(public, known))
    return len(known) > 1


def _seconds(report: Report) -> float | None:
    first = report.benchmarks[0] if report.benchmarks else None
    if first is None:
        return None
    return sum(each for name, each in first.seconds.items() if name != "import") + (
        first.stalled.seconds if first.stalled else 0
    )


def _timings(reports: Sequence[Report]) -> Iterator[Difference]:
    """After the causes, the figures that they would explain."""
    firsts = [report.benchmarks[0] if report.benchmarks else None for report in reports]
    for table in ("seconds", "gbps"):
        for name in dict.fromkeys(name for each in firsts if each for name in getattr(each, table)):
            values = [getattr(each, table).get(name) if each else None for each in firsts]
            known = [value for value in values if value is not None]
            if len(known) > 1 and max(known) != min(known):
                yield Difference(
                    f"benchmarks.{table}.{name}", values, "as measured", noise=max(known) < TWICE * min(known)
                )


def compare(names: Sequence[str], reports: Sequence[Report], book: Rulebook, verbose: bool) -> Comparison:
    alarms = [groups.alarms(report) for report in reports]
    telling = [
        name for name in dict.fromkeys(n for ids in alarms for n in ids) if not all(name in ids for ids in alarms)
    ]
    machines = [report.facts for report in reports]
    table, found = columns(machines), []
    several_builds = len({facts.torch.version for facts in machines}) > 1
    for aspect, values in table:
        differ = _differ(aspect.fact, values)
        if differ or None in values:
            explains = [n for n in telling if differ and aspect.fact.startswith(tuple(book.rules[n].quotes))]
            noise = aspect.noise or not differ or (several_builds and aspect.fact.startswith(FOLLOW_THE_BUILD))
            found.append(Difference(aspect.fact, values, aspect.why, explains, noise and not explains))
    found = sorted([*found, *_timings(reports)], key=lambda each: (each.noise, not each.explains))
    shown = [each for each in found if verbose or not each.noise]

    kinds = groups.groups(names, reports, table, book)
    sizes = {name: len(group.machines) for group in kinds for name in group.machines}

    def standing(at: int) -> tuple[float, ...]:
        """With nothing else to choose between them, the rarer, or the first, is the one that someone asks about."""
        return BADNESS[reports[at].verdict], _seconds(reports[at]) or 0, -sizes[names[at]], -at

    order = sorted(range(len(reports)), key=standing)
    better, worse = order[0], order[-1]
    steps = matching.fixes(machines[worse], machines[better], [each for each in found if not each.noise], worse, better)
    compared = [Compared(name, report.verdict, ids) for name, report, ids in zip(names, reports, alarms, strict=True)]
    hidden = len(found) - len(shown)
    return Comparison(
        "envdoctor.diff/1", compared, shown, hidden, worse, better, steps, kinds, findings.shared(names, reports)
    )
