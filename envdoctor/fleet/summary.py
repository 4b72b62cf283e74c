"""From the facts of many machines to their summary."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import envdoctor
from envdoctor.fleet import findings, groups, values
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.comparison import BADNESS, Comparison, Group, SharedFinding
from envdoctor.model.findings import Verdict
from envdoctor.model.fleet import Fleet, MachineFacts, Member, Unreached

TROUBLES: dict[Verdict, str] = {"error": "an error", "warning": "a warning", "unknown": "no verdict"}


def unique_names(machines: Sequence[MachineFacts]) -> list[str]:
    """Namesakes, such as the tasks on one node, are told apart by their ranks or else by their order."""
    names = [each.name or "unnamed" for each in machines]
    namesakes = defaultdict(list)
    for at, name in enumerate(names):
        namesakes[name].append(at)
    for name, places in namesakes.items():
        ranks = [machines[at].task for at in places]
        by_rank = None not in ranks and len(set(ranks)) == len(ranks)
        for number, at in enumerate(places if len(places) > 1 else (), 1):
            names[at] = f"{name}#{machines[at].task if by_rank else number}"
    return names


def _headline(members: Sequence[Member], unreached: int, kinds: list[Group]) -> str:
    total, verdicts = len(members), Counter(each.report.verdict for each in members)
    counts = [(verdicts[verdict], trouble) for verdict, trouble in TROUBLES.items() if verdict in verdicts]
    if total == 1:
        said = f"The one machine that answered has {counts[0][1] if counts else 'no fault'}"
    elif counts and counts[0][0] == total:
        said = f"{'Both' if total == 2 else f'All {total}'} machines have {counts[0][1]}"
    elif counts:
        parts = [f"{count} {'has' if count == 1 else 'have'} {trouble}" for count, trouble in counts]
        said = f"Of {total} machines, {', '.join(parts[:-1])}{' and ' * (len(parts) > 1)}{parts[-1]}"
    else:
        said = f"No fault on {total} machines, which are {'identical' if len(kinds) == 1 else f'of {len(kinds)} kinds'}"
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
        redacted=all(each.report.redacted for each in members),
        verdict="error" if unreached else max((each.verdict for each in kinds), key=BADNESS.__getitem__),
        headline=_headline(members, len(unreached), kinds),
        groups=kinds,
        findings=found,
        unreached=list(unreached),
        machines=list(members),
    )


def summarise(members: Sequence[Member], unreached: Sequence[Unreached], book: Rulebook) -> Fleet:
    names, reports = [each.name for each in members], [each.report for each in members]
    kinds = groups.groups(names, reports, values.columns([each.facts for each in reports]), book)
    return _fleet(members, unreached, book, kinds, findings.shared(names, reports))


def from_comparison(
    result: Comparison, members: Sequence[Member], unreached: Sequence[Unreached], book: Rulebook
) -> Fleet:
    return _fleet(members, unreached, book, result.groups, result.shared_findings)
