"""What a summary of many machines says, as sections that each format lays out."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from envdoctor.model.comparison import Comparison, Deviation, Group, Occurrence, SharedFinding
from envdoctor.model.findings import Fix
from envdoctor.model.fleet import Fleet, Member, Unreached
from envdoctor.redact.launchers import name_of
from envdoctor.render import comparison, figures, hostlist, summary

WHERE = "Type a fix on the machine that it is for, but run envdoctor here, with --via."
DESCRIBING = ("GPU", "", "Driver", "PyTorch", "Python")


class Section(NamedTuple):
    """`mark` is a verdict or a severity, and `lead` the part of the title that shows it."""

    lead: str
    title: str = ""
    mark: str = ""
    rows: Sequence[tuple[str, str]] = ()
    lines: Sequence[str] = ()
    fixes: Sequence[Fix] = ()
    later: str = "Or"


class Limits(NamedTuple):
    """How much is shown without --verbose."""

    names: int | None = 12
    groups: int | None = 12
    differences: int | None = 6
    cases: int | None = 3


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _more(items: Sequence[object], limit: int | None, noun: str) -> list[str]:
    left = len(items) - len(items[:limit])
    return [f"{_count(left, 'more ' + noun)}: see --verbose."] if left else []


def _measured(group: Group) -> Iterator[tuple[str, str]]:
    def spans(table: dict[str, list[float]], names: dict[str, str], words: Callable[[float], str]) -> str:
        found = ((label, dict.fromkeys(map(words, table[name]))) for name, label in names.items() if name in table)
        return ", ".join(f"{label} {' to '.join(ends)}" for label, ends in found)

    if group.seconds:
        yield "Times", spans(group.seconds, figures.PHASES, figures.duration)
    for memory in ("pinned", "pageable"):
        if rates := spans(group.gbps, {f"h2d_{memory}": "up", f"d2h_{memory}": "down"}, figures.rate):
            yield memory.capitalize(), f"{rates} GB/s"


def _by_best_fix(cases: list[Occurrence]) -> list[Occurrence]:
    """Joins those whose best fix is the same, with only the alternatives that suit them all."""
    alike: dict[bytes, list[Occurrence]] = {}
    for case in cases:
        alike.setdefault(msgspec.json.encode(case.fixes[:1]), []).append(case)
    return [
        msgspec.structs.replace(
            first,
            machines=[name for each in (first, *others) for name in each.machines],
            fixes=[fix for fix in first.fixes if all(fix in each.fixes for each in others)],
        )
        for first, *others in alike.values()
    ]


class Outline:
    def __init__(self, fleet: Fleet, verbose: bool) -> None:
        self._fleet, self._verbose = fleet, verbose
        self._limits = Limits(None, None, None, None) if verbose else Limits()
        self._members = {each.name: each for each in fleet.machines}
        self._several_launchers = len({each.via for each in fleet.machines}) > 1

    def _names(self, names: Sequence[str]) -> str:
        return hostlist.fold(names, self._limits.names)

    def _label(self, number: int) -> str:
        machines = self._fleet.groups[number].machines
        return f"group {number + 1}" if len(machines) > 1 else machines[0]

    def _differences(self, group: Group, like: str) -> Iterator[str]:
        def line(each: Deviation) -> str:
            unit = " GB/s" if each.fact.startswith("benchmarks.gbps") else ""
            why = f"; {each.why}" if self._verbose else ""
            value, usual = comparison.shown(each.value), comparison.shown(each.usual)
            return f"{each.fact}: {value}{unit} ({like}: {usual}{unit}){why}"

        known = [each for each in group.differences if each.value is not None and each.usual is not None]
        yield from map(line, known[: self._limits.differences])
        yield from _more(known, self._limits.differences, "difference")
        # Beside a known difference, what is unknown is mostly its consequence.
        for side, place in (("value", "here"), ("usual", f"on {like}")) if self._verbose or not known else ():
            if unknown := [each.fact for each in group.differences if getattr(each, side) is None]:
                yield f"Not known {place}: {hostlist.listed(unknown, self._limits.differences)}"
        if not group.differences:
            yield f"Set up like {like}"

    def _group(self, number: int, group: Group) -> Section:
        first, size = self._members[group.machines[0]], len(group.machines)
        state = ": ".join(filter(None, [group.verdict, ", ".join(group.findings)]))
        rows = [("Machines", self._names(group.machines))] if size > 1 else []
        rows += [("Via", first.via)] if size == 1 and first.via and self._several_launchers else []
        host = None if first.report.redacted or first.via else first.report.facts.machine.hostname
        rows += [("Host", host)] if size == 1 and host and host not in first.name else []
        if group.like is None:
            rows += [row for row in summary.overview(first.report.facts) if row[0] in DESCRIBING]
        lines = [] if group.like is None else list(self._differences(group, self._label(group.like)))
        if size > 1:
            lead, title = f"Group {number + 1}: ", f"{size} identical machines ({state})"
        else:
            # Where no two are alike, none is odd.
            lead = "Odd one out: " if len(self._fleet.groups[0].machines) > 1 else "Machine: "
            title = f"{first.name} ({state})"
        return Section(lead, title, group.verdict, [*rows, *_measured(group)], lines)

    def _groups(self) -> Iterator[Section]:
        """If there are too many, those with a fault come before those without, but not before one that they name."""
        groups, limit = self._fleet.groups, self._limits.groups
        wanted = sorted(range(len(groups)), key=lambda at: (at > 0, groups[at].verdict == "ok"))[:limit]
        shown = set(wanted)
        for at in wanted:
            while (like := groups[at].like) is not None:
                shown.add(at := like)
        yield from (self._group(at, groups[at]) for at in sorted(shown))
        if rest := [name for at, group in enumerate(groups) if at not in shown for name in group.machines]:
            title = f"{_count(len(rest), 'more machine')}, of {_count(len(groups) - len(shown), 'kind')}"
            yield Section("", f"{title}: see --verbose", rows=[("Machines", self._names(rest))])

    def _unreached(self) -> Iterator[Section]:
        alike: dict[str, list[Unreached]] = {}
        for each in self._fleet.unreached:
            alike.setdefault(each.reason, []).append(each)
        for reason, lost in alike.items():
            launchers = list(dict.fromkeys(each.via for each in lost if each.label != each.via))
            rows = [("Via", hostlist.listed(launchers, self._limits.cases))] if launchers else []
            rows.append(("Why", reason))
            said = list(dict.fromkeys(line for each in lost for line in each.output))
            lines = [*said[: self._limits.differences], *_more(said, self._limits.differences, "line")]
            rows += [("" if at else "Output", line) for at, line in enumerate(lines)]
            names = [each.label for each in lost]
            # A launcher's last number may be a port, and folded it would be no command.
            listed = self._names(names) if launchers else hostlist.listed(names, self._limits.names)
            yield Section("No result: ", listed, "error", rows)

    def _finding(self, finding: SharedFinding) -> Iterator[Section]:
        lead = f"{finding.severity} {finding.id}: "
        if finding.severity == "info" and not self._verbose and finding.id != "probe-failed":
            yield Section(lead, finding.title, "info", lines=[f"On {self._where(finding.machines)}."])
            return
        cases = finding.cases if self._verbose else _by_best_fix(finding.cases)
        shown = cases[: self._limits.cases]
        for at, case in enumerate(shown):
            where = f"{'With another fix, on' if at else 'On'} {self._where(case.machines)}."
            example = f" As seen on {case.machines[0]}:" if len(case.machines) > 1 else ""
            heading = ("", "") if at else (lead, finding.title)
            yield Section(*heading, finding.severity, lines=[where + example, *case.evidence], fixes=case.fixes)
        if rest := [name for case in cases[len(shown) :] for name in case.machines]:
            yield Section("", lines=[f"With yet other fixes, which --verbose shows, on {self._names(rest)}."])

    def _where(self, names: Sequence[str]) -> str:
        return f"all {len(names)} machines" if len(names) == len(self._members) > 2 else self._names(names)

    def _legend(self) -> Iterator[Section]:
        """How to find a machine again, from its name here or in a redacted report."""

        def about(member: Member) -> str:
            stand_in = None if member.report.redacted else f"{name_of(member.name)} when redacted"
            return ", ".join(filter(None, [f"via {member.via}", stand_in]))

        if rows := [(each.name, about(each)) for each in self._fleet.machines if each.via]:
            yield Section("", "Machines", rows=rows)

    def sections(self) -> Iterator[Section]:
        yield from self._groups()
        yield from self._unreached()
        for finding in self._fleet.findings:
            yield from self._finding(finding)
        if self._verbose:
            yield from self._legend()

    def from_diff(self, result: Comparison) -> Iterator[Section]:
        """What `diff` adds: the noise under --verbose, and the way from the worst machine to the best."""
        lines = []
        for difference in result.differences:
            if difference.noise:
                counts = Counter(map(comparison.shown, difference.values)).most_common()
                values = [f"{value} on {count}" for value, count in counts]
                lines.append(f"{difference.fact} is {hostlist.listed(values, Limits().cases)}")
        if lines:
            yield Section("", "Noise", lines=lines)
        given = [fix.commands for each in result.shared_findings for case in each.cases for fix in case.fixes]
        if any(fix.commands not in given for fix in result.fixes):
            yield Section("", comparison.goal(result), fixes=result.fixes, later="Then")

    def footer(self) -> str:
        fleet = self._fleet
        far = any(each.via for each in fleet.machines) and any(each.severity != "info" for each in fleet.findings)
        return f"envdoctor {fleet.envdoctor}, with knowledge of {fleet.knowledge_date}." + f" {WHERE}" * far
