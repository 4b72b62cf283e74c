"""The facts that are compared, with each machine's value."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import msgspec

from envdoctor.fleet.matching import ABSENT
from envdoctor.knowledge.conditions import lookup
from envdoctor.knowledge.toml import Table, read_builtin
from envdoctor.machine.hardware import Hardware
from envdoctor.model.comparison import Value
from envdoctor.model.facts import Facts

# NVIDIA's wheels differ whenever the builds do, and then say nothing more.
FOLLOW_THE_BUILD = ("packages.nvidia-", "packages.cuda-", "packages.triton")


class Aspect(Table, frozen=True):
    """A row of knowledge/differences.toml: a fact to compare, and why it matters."""

    fact: str
    why: str
    noise: bool = False


class Column(NamedTuple):
    """One fact, with its value on each machine."""

    aspect: Aspect
    values: list[Value]


GPU_COUNT = Aspect("gpus.count", "a GPU may be missing")


@cache
def aspects() -> list[Aspect]:
    """Returns the facts to compare, likeliest cause first."""
    return read_builtin("differences.toml", dict[str, list[Aspect]])["differences"]


def _expanded(machines: Sequence[Facts]) -> Iterator[Aspect]:
    """Yields the aspects, with one for each package and variable in place of those that stand for them all."""
    packages: set[str] = set()
    variables: set[str] = set()
    for facts in machines:
        packages.update(package.name for package in facts.packages)
        variables.update(facts.environment)
    below = {
        "packages.": {f"packages.{name}.version" for name in packages if "." not in name},
        "environment.": {f"environment.{name}" for name in variables if "." not in name},
    }
    named = {aspect.fact for aspect in aspects()}
    for aspect in aspects():
        if aspect.fact in below:
            for path in sorted(below[aspect.fact] - named):
                yield Aspect(path, aspect.why, aspect.noise)
        else:
            yield aspect
        if aspect.fact == "gpus.name":
            yield GPU_COUNT


def _gpu_count(facts: Facts) -> int | None:
    hardware = Hardware(facts)
    if facts.probes and (hardware.gpus or hardware.has_nvidia is False):
        return len(hardware.gpus)
    return None


def _is_known_absent(facts: Facts, path: str) -> bool:
    """Returns whether a fact with no value is absent. A probe lists all that there is, but a paste may leave it out."""
    if not facts.probes:
        return False
    if path.startswith("packages."):
        return bool(facts.packages)
    return path.startswith(("environment.", "torch.shadowed_by"))


def _value(facts: Facts, path: str) -> Value:
    """Returns one machine's value, or None if it is unknown. Several values, as of several GPUs, are joined."""
    if path == GPU_COUNT.fact:
        return _gpu_count(facts)
    found = list(dict.fromkeys(value for value in lookup(facts, path) if isinstance(value, str | int | float)))
    if len(found) == 1:
        return found[0]
    if found:
        return ", ".join(map(str, found))
    return ABSENT if _is_known_absent(facts, path) else None


def _kinds(machines: Sequence[Facts], section: str) -> list[int]:
    """Gives each machine a number, which is the same for those that agree in this section of the facts."""
    if section == "gpus":  # their count rests on other sections too
        return list(range(len(machines)))
    numbers: dict[bytes, int] = {}
    kinds = []
    for facts in machines:
        content = msgspec.msgpack.encode((getattr(facts, section), bool(facts.probes)))
        kinds.append(numbers.setdefault(content, len(numbers)))
    return kinds


def columns(machines: Sequence[Facts]) -> list[Column]:
    """Returns the facts that are not the same on all machines, likeliest cause first."""
    found = []
    for section, of_section in groupby(_expanded(machines), key=lambda aspect: aspect.fact.partition(".")[0]):
        # Most machines have the same packages, variables and build, whose values are then looked up only once.
        kinds = _kinds(machines, section)
        examples = dict(zip(kinds, machines, strict=True))
        for aspect in of_section:
            values = {kind: _value(facts, aspect.fact) for kind, facts in examples.items()}
            if len(set(values.values())) > 1:
                found.append(Column(aspect, [values[kind] for kind in kinds]))
    return found
