"""From the facts of many machines to their summary."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import envdoctor
from envdoctor.base.text import listing
from envdoctor.fleet import findings, groups, values
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.comparison import BADNESS, Comparison, Group, SharedFinding
from envdoctor.model.findings import Verdict
from envdoctor.model.fleet import Fleet, MachineFacts, Member, Unreached

TROUBLES: dict[Verdict, str] = {"error": "an error", "warning": "a warning", "unknown": "no verdict"}


def unique_names(machines: Sequence[MachineFacts]) -> list[str]:
    """Names each machine. Namesakes, such as the tasks on one node, get their ranks or else running numbers."""
    names = [machine.name or "unnamed" for machine in machines]
    namesakes = defaultdict(list)
    for position, name in enumerate(names):
        namesakes[name].append(position)
    for name, positions in namesakes.items():
        if len(positions) == 1:
            continue
        ranks = [machines[position].task for position in positions]
        by_rank = None not in ranks and len(set(ranks)) == len(ranks)
        for number, position in enumerate(positions, 1):
            names[position] = f"{name}#{machines[position].task if by_rank else number}"
    return names


def _headline(members: Sequence[Member], unreached: int, kinds: list[Group]) -> str:
    total, verdicts = len(members), Counter(member.report.verdict for member in members)
    counts = [(verdicts[verdict], trouble) for verdict, trouble in TROUBLES.items() if verdict in verdicts]
    if total == 1:
        said = f"The one machine that answered has {counts[0][1] if counts else 'no fault'}"
    elif not counts:
        sorts = "identical" if len(kinds) == 1 else f"of {len(kinds)} kinds"
        said = f"No fault on {total} machines, which are {sorts}"
    elif counts[0][0] == total:
        everyone = "Both" if total == 2 else f"All {total}"
        said = f"{everyone} machines have {counts[0][1]}"
    else:
        parts = [f"{count} {'has' if count == 1 else 'have'} {trouble}" for count, trouble in counts]
        said = f"Of {total} machines, {listing(parts)}"
    return f"{said}; {unreached} more gave no result" if unreached else said


def _fleet(
    members: Sequence[Member],
    unreached: Sequence[Unreached],
    book: Rulebook,
    kinds: list[Group],
    found: list[SharedFinding],
) -> Fleet:
    return Fleet(
        schema="envdoctor.fleet/1",
        envdoctor=envdoctor.__version__,
        knowledge_date=book.date,
        redacted=all(member.report.redacted for member in members),
        verdict="error" if unreached else max((kind.verdict for kind in kinds), key=BADNESS.__getitem__),
        headline=_headline(members, len(unreached), kinds),
        groups=kinds,
        findings=found,
        unreached=list(unreached),
        machines=list(members),
    )


def summarise(members: Sequence[Member], unreached: Sequence[Unreached], book: Rulebook) -> Fleet:
    names, reports = [member.name for member in members], [member.report for member in members]
    kinds = groups.groups(names, reports, values.columns([report.facts for report in reports]), book)
    return _fleet(members, unreached, book, kinds, findings.shared(names, reports))


def from_comparison(
    result: Comparison, members: Sequence[Member], unreached: Sequence[Unreached], book: Rulebook
) -> Fleet:
    return _fleet(members, unreached, book, result.groups, result.shared_findings)
