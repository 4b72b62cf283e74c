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
            suffix = machines[position].task if by_rank else number
            names[position] = f"{name}#{suffix}"
    return names


def _headline(members: Sequence[Member], kinds: list[Group]) -> str:
    total, verdicts = len(members), Counter(member.report.verdict for member in members)
    troubles = {trouble: verdicts[verdict] for verdict, trouble in TROUBLES.items() if verdict in verdicts}
    gravest = next(iter(troubles), "no fault")
    if total == 1:
        return f"The one machine that answered has {gravest}"
    if not troubles:
        sorts = "identical" if len(kinds) == 1 else f"of {len(kinds)} kinds"
        return f"No fault on {total} machines, which are {sorts}"
    if troubles[gravest] == total:
        everyone = "Both" if total == 2 else f"All {total}"
        return f"{everyone} machines have {gravest}"
    parts = []
    for trouble, count in troubles.items():
        verb = "has" if count == 1 else "have"
        parts.append(f"{count} {verb} {trouble}")
    return f"Of {total} machines, {listing(parts)}"


def _fleet(
    members: Sequence[Member],
    unreached: Sequence[Unreached],
    book: Rulebook,
    kinds: list[Group],
    found: list[SharedFinding],
) -> Fleet:
    headline = _headline(members, kinds)
    verdict = max((kind.verdict for kind in kinds), key=BADNESS.__getitem__)
    if unreached:
        headline += f"; {len(unreached)} more gave no result"
        verdict = "error"
    return Fleet(
        schema="envdoctor.fleet/1",
        envdoctor=envdoctor.__version__,
        knowledge_date=book.date,
        redacted=all(member.report.redacted for member in members),
        verdict=verdict,
        headline=headline,
        groups=kinds,
        findings=found,
        unreached=list(unreached),
        machines=list(members),
    )


def summarise(members: Sequence[Member], unreached: Sequence[Unreached], book: Rulebook) -> Fleet:
    """Returns the summary of machines that have been diagnosed."""
    names, reports = [member.name for member in members], [member.report for member in members]
    kinds = groups.groups(names, reports, values.columns([report.facts for report in reports]), book)
    return _fleet(members, unreached, book, kinds, findings.shared(names, reports))


def from_comparison(
    result: Comparison, members: Sequence[Member], unreached: Sequence[Unreached], book: Rulebook
) -> Fleet:
    """Returns the summary of machines that `diff` has already compared."""
    return _fleet(members, unreached, book, result.groups, result.shared_findings)
