"""Turns what the launchers of --via brought back into facts."""

from collections.abc import Sequence

import msgspec

from envdoctor.base.errors import InputError
from envdoctor.model.fleet import MachineFacts, Unreached
from envdoctor.sources.probing import transcript
from envdoctor.sources.remote.responders import Answer

MOST_NAMED = 3


def _complaint(unreached: Sequence[Unreached]) -> str:
    """Says in one line why no machine answered, with the launcher's own words."""
    names_by_reason: dict[str, list[str]] = {}
    for lost in unreached:
        reason = lost.reason
        if lost.output:
            reason += f" ({' / '.join(lost.output)})"
        names_by_reason.setdefault(reason, []).append(lost.name or f"--via '{lost.via}'")

    parts, named = [], 0
    for reason, names in list(names_by_reason.items())[:MOST_NAMED]:
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        parts.append(f"{names[0]}{others}: {reason}")
        named += len(names)
    if named < len(unreached):
        parts.append(f"and {len(unreached) - named} more")
    if len(unreached) == 1:
        return parts[0]
    return f"no machine gave a result. {'; '.join(parts)}"


def read_one(answer: Answer) -> MachineFacts | Unreached:
    """Returns a machine's facts, or why it gave none."""
    problem = answer.problem
    if problem is None:
        try:
            return MachineFacts(answer.host, answer.via, transcript.facts_of(answer.record), task=answer.rank)
        except (msgspec.ValidationError, InputError) as error:
            problem = f"its answer cannot be read: {error}"
    return Unreached(answer.host or None, answer.rank, answer.via, problem, list(answer.output))


def sort(results: Sequence[MachineFacts | Unreached]) -> tuple[list[MachineFacts], list[Unreached]]:
    """Returns the machines that gave a result, and those that did not. Raises InputError if none did."""
    machines = [result for result in results if isinstance(result, MachineFacts)]
    unreached = [result for result in results if isinstance(result, Unreached)]
    if not machines:
        raise InputError(_complaint(unreached))
    return machines, unreached


def read(answers: Sequence[Answer]) -> tuple[list[MachineFacts], list[Unreached]]:
    """Reads and sorts all the answers."""
    return sort([read_one(answer) for answer in answers])
