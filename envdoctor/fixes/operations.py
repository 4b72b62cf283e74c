"""Reads the arguments of an operation on packages."""

import re
from itertools import pairwise

from envdoctor.machine import Patient
from envdoctor.model.findings import Operation

INDEX_OPTIONS = ("--index-url", "--extra-index-url")
WITH_A_VALUE = (*INDEX_OPTIONS, "--no-binary", "--only-binary", "--find-links", "-c")


def name_in(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement, maxsplit=1)[0]


def requirements(operation: Operation) -> list[str]:
    """Returns the arguments that are neither options nor their values."""
    found = []
    for before, word in pairwise(["", *operation.arguments]):
        if not word.startswith("-") and before not in WITH_A_VALUE:
            found.append(word)
    return found


def names(operation: Operation) -> list[str]:
    return [name_in(requirement) for requirement in requirements(operation)]


def index(operation: Operation) -> list[str]:
    """Returns the option that names an index and its value, or nothing."""
    for option, value in pairwise(operation.arguments):
        if option in INDEX_OPTIONS:
            return [option, value]
    return []


def sources(operation: Operation) -> list[str]:
    """Returns the options that say where packages come from, with their values."""
    found = []
    for option, value in pairwise(operation.arguments):
        if option in (*INDEX_OPTIONS, "--find-links", "--only-binary"):
            found += [option, value]
    return found


def flags(operation: Operation) -> list[str]:
    return [word for word in operation.arguments if word.startswith("-") and word not in WITH_A_VALUE]


def is_a_choice(operation: Operation, patient: Patient) -> bool:
    """Returns whether it picks other versions, which a project must record, rather than restoring what was there."""
    if operation.verb != "install" or "--no-binary" in operation.arguments:
        return False
    installed = {package.name: package.version for package in patient.facts.packages}
    for requirement in requirements(operation):
        name = name_in(requirement)
        restores = name in installed and requirement in (name, f"{name}=={installed[name]}")
        if not restores and (
            name in ("torch", "pytorch") or name in patient.known or re.search("!=|[<>]", requirement)
        ):
            return True
    return False
