"""What follows from the facts, worked out once for all rules and fixes."""

from envdoctor.machine.patient import Patient

__all__ = ["Patient"]
