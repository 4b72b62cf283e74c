"""The summary of a bench-collective over many machines."""

from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.diagnosis.cluster import engine
from envdoctor.fleet import summary
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.fleet import Fleet, MachineFacts, Member, Unreached


def is_one_run(machines: Sequence[MachineFacts]) -> bool:
    """Returns whether these are all the machines of one bench-collective, each once and in order."""
    for position, machine in enumerate(machines):
        part = machine.facts.collective
        if part is None or (part.position, part.machines) != (position, len(machines)):
            return False
        if any(not 0 <= connection.peer < len(machines) for connection in part.connections):
            return False
    return True


def summarise(machines: Sequence[MachineFacts], unreached: Sequence[Unreached], book: Rulebook) -> Fleet:
    """Diagnoses the machines together, and summarises them."""
    names = summary.unique_names(machines)
    facts, redacted = [machine.facts for machine in machines], [machine.redacted for machine in machines]
    diagnosis = engine.diagnose(names, facts, book, redacted)
    members = []
    for name, machine, report in zip(names, machines, diagnosis.reports, strict=True):
        members.append(Member(name, machine.via, report))
    headline = diagnosis.headline
    if unreached:
        headline += f"; {len(unreached)} more gave no result"
    return replace(summary.summarise(members, unreached, book), headline=headline, collective=diagnosis.collective)
