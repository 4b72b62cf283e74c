"""Whether the program, rather than its environment, is at fault."""

from envdoctor.diagnosis.signs import Detector, Signs, sign
from envdoctor.machine import Patient
from envdoctor.machine.hardware import held_by_others


def not_environment(patient: Patient) -> Signs:
    if (memory := patient.facts.paste and patient.facts.paste.memory) and not held_by_others(memory):
        yield sign("own-memory", own=memory.own_mib, total=memory.total_mib)


DETECTORS: dict[str, Detector] = {"not-environment": not_environment}
