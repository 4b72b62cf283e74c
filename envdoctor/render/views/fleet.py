"""The summary of many machines. With a comparison, it is the result of `diff`."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec

from envdoctor.base.text import counted
from envdoctor.model.collective import Collective
from envdoctor.model.comparison import Comparison, Deviation, Group, Occurrence, SharedFinding
from envdoctor.model.fleet import Fleet, Unreached
from envdoctor.redact.launchers import name_of
from envdoctor.render import units
from envdoctor.render.document import Attachment, Audience, Block, Bullets, Document, Rows, Section
from envdoctor.render.views import benchmark, collective, comparison, findings, footer, hostlist, report
from envdoctor.render.views.machine import Row, under

WHERE = "Type a fix on the machine that it is for, but run envdoctor here, with --via."
DESCRIBING = ("GPU", "", "Driver", "PyTorch", "Python")


class Limits(NamedTuple):
    """How much is shown without --verbose."""

    names: int | None = 12
    groups: int | None = 12
    differences: int | None = 6
    cases: int | None = 3


def _shortened(lines: list[str], limit: int | None, noun: str) -> list[str]:
    """Returns the first lines, with a last one that counts the others."""
    if limit is None or len(lines) <= limit:
        return lines
    return [*lines[:limit], f"{counted(len(lines) - limit, 'more ' + noun)}: see --verbose."]


def _spans(measured: dict[str, list[float]], labels: dict[str, str], unit: Callable[[float], str]) -> str:
    parts = []
    for name, label in labels.items():
        if name in measured:
            lowest, highest = map(unit, measured[name])
            parts.append(f"{label} {lowest}" if lowest == highest else f"{label} {lowest} to {highest}")
    return ", ".join(parts)


def _measured(group: Group) -> list[Row]:
    rows = []
    if group.seconds:
        rows.append(("Times", _spans(group.seconds, benchmark.PHASES, units.duration)))
    for memory in ("pinned", "pageable"):
        if rates := _spans(group.gbps, {f"h2d_{memory}": "up", f"d2h_{memory}": "down"}, units.rate):
            rows.append((memory.capitalize(), f"{rates} GB/s"))
    return rows


def _by_best_fix(cases: list[Occurrence]) -> list[Occurrence]:
    """Joins the cases whose best fix is the same, with only the alternatives that suit them all."""
    joined: dict[bytes, Occurrence] = {}
    for case in cases:
        key = msgspec.json.encode(case.fixes[:1])
        if earlier := joined.get(key):
            common = [fix for fix in earlier.fixes if fix in case.fixes]
            case = msgspec.structs.replace(earlier, machines=earlier.machines + case.machines, fixes=common)
        joined[key] = case
    return list(joined.values())


def _from_diff(result: Comparison) -> list[Section]:
    """Returns what `diff` adds: the noise under --verbose, and the way from the worst machine to the best."""
    noise = []
    for difference in result.differences:
        if difference.noise:
            counts = Counter(map(comparison.shown, difference.values)).most_common()
            values = [f"{value} on {count}" for value, count in counts]
            noise.append(f"{difference.fact} is {hostlist.listed(values, Limits().cases)}")
    sections = [Section([Bullets(noise)], "Noise")] if noise else []
    given = []
    for finding in result.shared_findings:
        for case in finding.cases:
            given += [fix.commands for fix in case.fixes]
    if any(fix.commands not in given for fix in result.fixes):
        sections.append(comparison.fixes(result))
    return sections


class _Summary:
    """The sections about one fleet."""

    def __init__(self, fleet: Fleet, verbose: bool) -> None:
        self._fleet, self._verbose = fleet, verbose
        self._limits = Limits(None, None, None, None) if verbose else Limits()
        self._members = {member.name: member for member in fleet.machines}
        self._several_launchers = len({member.via for member in fleet.machines}) > 1

    def _names(self, names: Sequence[str]) -> str:
        return hostlist.fold(names, self._limits.names)

    def _where(self, names: Sequence[str]) -> str:
        if len(names) > 2 and len(names) == len(self._members):
            return f"all {len(names)} machines"
        return self._names(names)

    def _deviation(self, deviation: Deviation, like: str) -> str:
        unit = " GB/s" if deviation.fact.startswith("benchmarks.gbps") else ""
        value, usual = comparison.shown(deviation.value), comparison.shown(deviation.usual)
        line = f"{deviation.fact}: {value}{unit} ({like}: {usual}{unit})"
        return f"{line}; {deviation.why}" if self._verbose else line

    def _differences(self, group: Group, like_number: int) -> list[str]:
        others = self._fleet.groups[like_number].machines
        like = f"group {like_number + 1}" if len(others) > 1 else others[0]
        if not group.differences:
            return [f"Set up like {like}"]
        known, unknown_here, unknown_there = [], [], []
        for deviation in group.differences:
            if deviation.value is None:
                unknown_here.append(deviation.fact)
            elif deviation.usual is None:
                unknown_there.append(deviation.fact)
            else:
                known.append(self._deviation(deviation, like))
        lines = _shortened(known, self._limits.differences, "difference")
        # Beside a known difference, what is unknown is mostly its consequence.
        if self._verbose or not known:
            for place, facts in (("here", unknown_here), (f"on {like}", unknown_there)):
                if facts:
                    lines.append(f"Not known {place}: {hostlist.listed(facts, self._limits.differences)}")
        return lines

    def _identity(self, group: Group) -> list[Row]:
        if len(group.machines) > 1:
            return [("Machines", self._names(group.machines))]
        member = self._members[group.machines[0]]
        if member.via:
            return [("Via", member.via)] if self._several_launchers else []
        host = member.report.facts.machine.hostname
        if host and not member.report.redacted and host not in member.name:
            return [("Host", host)]
        return []

    def _group(self, number: int) -> Section:
        group = self._fleet.groups[number]
        first, state = self._members[group.machines[0]], comparison.state(group.verdict, group.findings)
        rows, lines = self._identity(group), []
        if group.like is None:
            rows += [row for row in report.overview(first.report.facts) if row[0] in DESCRIBING]
        else:
            lines = self._differences(group, group.like)
        if len(group.machines) > 1:
            label, title = f"Group {number + 1}:", f"{len(group.machines)} identical machines ({state})"
        else:
            # Where no two are alike, none is odd.
            label = "Odd one out:" if len(self._fleet.groups[0].machines) > 1 else "Machine:"
            title = f"{first.name} ({state})"
        return Section([Rows(rows + _measured(group)), Bullets(lines)], title, label, group.verdict)

    def groups(self) -> list[Section]:
        """Returns a section for each group.

        If there are too many, it keeps the largest, those with a fault, and those that they are compared with.
        """
        groups = self._fleet.groups
        by_interest = sorted(range(len(groups)), key=lambda number: (number > 0, groups[number].verdict == "ok"))
        shown = set()
        for wanted in by_interest[: self._limits.groups]:
            number: int | None = wanted
            while number is not None:
                shown.add(number)
                number = groups[number].like
        sections = [self._group(number) for number in sorted(shown)]
        rest = []
        for number, group in enumerate(groups):
            if number not in shown:
                rest += group.machines
        if rest:
            title = f"{counted(len(rest), 'more machine')}, of {counted(len(groups) - len(shown), 'kind')}"
            sections.append(Section([Rows([("Machines", self._names(rest))])], f"{title}: see --verbose"))
        return sections

    def unreached(self) -> list[Section]:
        """Returns a section for each reason why machines gave no result."""
        by_reason: dict[str, list[Unreached]] = {}
        for machine in self._fleet.unreached:
            by_reason.setdefault(machine.reason, []).append(machine)
        sections = []
        for reason, lost in by_reason.items():
            names = [machine.label for machine in lost]
            launchers = list(dict.fromkeys(machine.via for machine in lost if machine.label != machine.via))
            printed = list(dict.fromkeys(chain.from_iterable(machine.output for machine in lost)))
            rows = [("Why", reason), *under("Output", _shortened(printed, self._limits.differences, "line"))]
            if launchers:
                rows.insert(0, ("Via", hostlist.listed(launchers, self._limits.cases)))
                title = self._names(names)
            else:  # a launcher's last number may be a port, and folded it would be no command
                title = hostlist.listed(names, self._limits.names)
            sections.append(Section([Rows(rows)], title, "No result:", "error"))
        return sections

    def _case(self, case: Occurrence, first: bool) -> Section:
        opening = "On" if first else "With another fix, on"
        where = f"{opening} {self._where(case.machines)}."
        if len(case.machines) > 1:
            where += f" As seen on {case.machines[0]}:"
        return Section([Bullets([where, *case.evidence]), *findings.fixes(case.fixes, None)])

    def finding(self, finding: SharedFinding) -> Section:
        """Returns a finding with its machines, and with each fix that some of them need."""
        label = findings.label(finding.severity, finding.id)
        if finding.severity == "info" and not self._verbose and finding.id not in report.ANSWERS:
            return Section([Bullets([f"On {self._where(finding.machines)}."])], finding.title, label, "info")
        cases = finding.cases if self._verbose else _by_best_fix(finding.cases)
        shown = cases[: self._limits.cases]
        blocks = list(self._case(shown[0], first=True).blocks)
        for case in shown[1:]:
            blocks.append(self._case(case, first=False))
        rest = []
        for case in cases[len(shown) :]:
            rest += case.machines
        if rest:
            blocks.append(Section([Bullets([f"With yet other fixes, which --verbose shows, on {self._names(rest)}."])]))
        return Section(blocks, finding.title, label, finding.severity)

    def of_collective(self, result: Collective) -> list[Block]:
        """Returns the summary of a bench-collective, in which the faults come before how the machines differ."""
        fleet = self._fleet
        names, machines = list(self._members), [member.report.facts for member in fleet.machines]
        typical = self._members[fleet.groups[0].machines[0]].report.facts
        rows = [("Machines", self._names(names))]
        rows += [row for row in report.overview(typical) if row[0] in ("GPU", "", "PyTorch")]
        blocks: list[Block] = [Section([Rows(rows + collective.overview(result, names, machines))])]
        blocks += self.unreached()
        blocks += [self.finding(finding) for finding in fleet.findings if finding.severity != "info"]
        blocks += collective.sections(result, fleet.verdict, self._verbose)
        if self._verbose or any(group.differences for group in fleet.groups):
            blocks += self.groups()
        return blocks + [self.finding(finding) for finding in fleet.findings if finding.severity == "info"]

    def legend(self) -> list[Section]:
        """Says how to find a machine again, from its name here or in a redacted report."""
        rows = []
        for member in self._fleet.machines:
            if member.via and member.report.redacted:
                rows.append((member.name, f"via {member.via}"))
            elif member.via:
                rows.append((member.name, f"via {member.via}, {name_of(member.name)} when redacted"))
        return [Section([Rows(rows)], "Machines")] if rows else []


def document(fleet: Fleet, audience: Audience, result: Comparison | None = None) -> Document:
    """Returns the whole summary. With a `result`, it also says what `diff` found."""
    summary = _Summary(fleet, audience.verbose)
    sections: list[Block]
    if fleet.collective:
        sections = summary.of_collective(fleet.collective)
    else:
        sections = [*summary.groups(), *summary.unreached(), *map(summary.finding, fleet.findings)]
    if audience.verbose:
        sections += summary.legend()
    if result:
        sections += _from_diff(result)
    last_line = footer.signature(fleet)
    if any(member.via for member in fleet.machines) and any(found.severity != "info" for found in fleet.findings):
        last_line += f" {WHERE}"
    attachment = None if result else Attachment(fleet.ticket(), fleet.redacted)
    return Document(fleet.headline, fleet.verdict, sections, [footer.with_hint(last_line, audience)], attachment)
