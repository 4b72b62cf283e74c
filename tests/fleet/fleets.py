"""Made-up fleets."""

from envdoctor import pipeline
from envdoctor.knowledge import rulebook
from envdoctor.model.fleet import MachineFacts
from tests.machines import machine

PROBED = {"probes": {"machine": {"outcome": "ok"}}}


def fleet(*changes, unreached=(), redact=False, names=None, via="srun -N 4"):
    """One machine for each change to the healthy one, named gpu01 and so on."""
    names = names or [f"gpu{at:02}" for at in range(1, len(changes) + 1)]
    examined = [
        MachineFacts(name, via, machine(PROBED, {"machine.hostname": name}, change))
        for name, change in zip(names, changes, strict=True)
    ]
    book = rulebook.builtin()
    return pipeline.fleet(examined, unreached, book, redact)
