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
    fact: str
    why: str
    noise: bool = False


class Column(NamedTuple):
    aspect: Aspect
    values: list[Value]


GPU_COUNT = Aspect("gpus.count", "a GPU may be missing")


@cache
def aspects() -> list[Aspect]:
    return read_builtin("differences.toml", dict[str, list[Aspect]])["differences"]


def _expanded(machines: Sequence[Facts]) -> Iterator[Aspect]:
    named = {aspect.fact for aspect in aspects()}
    packages = {package.name for facts in machines for package in facts.packages}
    variables = {name for facts in machines for name in facts.environment}
    below = {
        "packages.": {f"packages.{name}.version" for name in packages if "." not in name},
        "environment.": {f"environment.{name}" for name in variables if "." not in name},
    }
    for aspect in aspects():
        for path in sorted(below[aspect.fact] - named) if aspect.fact in below else [aspect.fact]:
            yield Aspect(path, aspect.why, aspect.noise)
        if aspect.fact == "gpus.name":
            yield GPU_COUNT


def _value(facts: Facts, path: str) -> Value:
    # A probe lists all that there is, whereas a paste may just not mention it.
    if path == GPU_COUNT.fact:
        hardware = Hardware(facts)
        return len(hardware.gpus) if facts.probes and (hardware.gpus or hardware.has_nvidia is False) else None
    found = list(dict.fromkeys(value for value in lookup(facts, path) if isinstance(value, str | int | float)))
    if not found:
        listed = path.startswith(("environment.", "torch.shadowed_by")) or (
            path.startswith("packages.") and facts.packages
        )
        return ABSENT if listed and facts.probes else None
    return found[0] if len(found) == 1 else ", ".join(map(str, found))


def _kinds(machines: Sequence[Facts], section: str) -> list[int]:
    """A number for each machine, which is the same for those whose values in this section must be."""
    if section == "gpus":  # their count rests on other sections too
        return list(range(len(machines)))
    numbers: dict[bytes, int] = {}
    keys = (msgspec.msgpack.encode((getattr(facts, section), bool(facts.probes))) for facts in machines)
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def columns(machines: Sequence[Facts]) -> list[Column]:
    """Those that are not the same everywhere, likeliest cause first."""
    found = []
    for section, run in groupby(_expanded(machines), key=lambda aspect: aspect.fact.partition(".")[0]):
        # Most machines have the same packages, variables and build, whose values are then looked up only once.
        kinds = _kinds(machines, section)
        examples = dict(zip(kinds, machines, strict=True))
        for aspect in run:
            values = {kind: _value(facts, aspect.fact) for kind, facts in examples.items()}
            if len(set(values.values())) > 1:
                found.append(Column(aspect, [values[kind] for kind in kinds]))
    return found
