"""Whether the program, rather than its environment, is at fault."""

from envdoctor.diagnosis.signs import Detector, Signs, sign
from envdoctor.machine import Patient
from envdoctor.machine.hardware import held_by_others


def not_environment(patient: Patient) -> Signs:
    memory = patient.facts.paste and patient.facts.paste.memory
    if not memory or held_by_others(memory):
        return
    yield sign("own-memory", own=memory.own_mib, total=memory.total_mib)
    if memory.asked_mib and (memory.unused_mib or 0) > max(memory.asked_mib, memory.total_mib / 10):
        yield sign("fragmented", unused=memory.unused_mib, asked=memory.asked_mib)


DETECTORS: dict[str, Detector] = {"not-environment": not_environment}
