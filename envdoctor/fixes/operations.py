"""Reads the arguments of an operation on packages."""

import re

from envdoctor.machine import Patient
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.findings import Operation

INDEX_OPTIONS = ("--index-url", "--extra-index-url")
WITH_A_VALUE = (*INDEX_OPTIONS, "--no-binary", "-c")


def name_in(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement, maxsplit=1)[0]


def requirements(operation: Operation) -> list[str]:
    words = operation.arguments
    return [w for w, before in zip(words, ["", *words], strict=False) if w[:1] != "-" and before not in WITH_A_VALUE]


def names(operation: Operation) -> list[str]:
    return list(map(name_in, requirements(operation)))


def index(operation: Operation) -> list[str]:
    """The option that names an index and its value, or nothing."""
    words = operation.arguments
    return next((words[at : at + 2] for at, word in enumerate(words) if word in INDEX_OPTIONS), [])


def flags(operation: Operation) -> list[str]:
    return [word for word in operation.arguments if word[:1] == "-" and word not in WITH_A_VALUE]


def is_a_choice(operation: Operation, patient: Patient) -> bool:
    """Whether it picks other versions, which a project must record, rather than restoring what was there."""
    wanted = requirements(operation)
    if operation.verb != "install" or "--no-binary" in operation.arguments:
        return False
    installed = {each.name: each.version for each in patient.facts.packages}
    return any(
        not (name in installed and text in (name, f"{name}=={installed[name]}"))
        for text, name in zip(wanted, names(operation), strict=True)
        if name in ("torch", "pytorch", "numpy", *COMPANIONS) or "!=" in text
    )
