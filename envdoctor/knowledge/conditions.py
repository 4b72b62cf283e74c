"""The simple conditions of a rule file: one fact against a value, a version range or a pattern."""

import re
import types
import typing

import msgspec

from envdoctor.base import resources
from envdoctor.base.versions import normalised, satisfies
from envdoctor.model.facts import Facts

Scalar = bool | int | float | str


class Condition(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Holds if the fact is known and passes every test given. Within a list, any one member will do."""

    fact: str
    is_: Scalar | list[Scalar] | None = msgspec.field(default=None, name="is")
    is_not: Scalar | list[Scalar] | None = None
    version: str | None = None
    matches: str | None = None
    above: float | None = None
    below: float | None = None

    def holds(self, facts: Facts) -> bool:
        return any(map(self._passes, lookup(facts, self.fact)))

    def _passes(self, value: object) -> bool:
        number = value if isinstance(value, int | float) else None
        return (
            (self.is_ is None or value in _listed(self.is_))
            and (self.is_not is None or value not in _listed(self.is_not))
            and (self.version is None or bool(satisfies(str(value), self.version)))
            and (self.matches is None or bool(re.search(self.matches, str(value))))
            and (self.above is None or (number is not None and number > self.above))
            and (self.below is None or (number is not None and number < self.below))
        )

    def describe(self) -> str:
        tests = []
        for key, value in msgspec.to_builtins(self).items():
            if key != "fact" and value is not None:
                tests.append(f"{key.replace('_', ' ')} {msgspec.json.encode(value).decode()}")
        return f"{self.fact} {' and '.join(tests)}"


def allowed(when: list[Condition], unless: list[Condition], facts: Facts) -> bool:
    """Returns whether all of `when` hold, and none of `unless`."""
    return all(condition.holds(facts) for condition in when) and not any(condition.holds(facts) for condition in unless)


def _listed(value: Scalar | list[Scalar]) -> list[Scalar]:
    return value if isinstance(value, list) else [value]


def lookup(facts: Facts, path: str) -> list[object]:
    """Returns the known values at a dotted path: each GPU's for `gpus.name`, one for `packages.numpy.version`."""
    section, *keys = path.split(".")
    values = _members(getattr(facts, section))
    if section == "packages":
        name = normalised(keys.pop(0))
        values = [package for package in facts.packages if package.name == name][:1]
    for key in keys:
        parents, values = values, []
        for parent in parents:
            values += _members(parent.get(key) if isinstance(parent, dict) else getattr(parent, key))
    return values


def _members(value: object) -> list[typing.Any]:
    if isinstance(value, list):
        return list(value)
    return [] if value is None else [value]


def why_not_a_fact(path: str) -> str | None:
    """Returns why a rule cannot test this path, or None if it can."""
    section, *keys = path.split(".")
    if section == "environment" and keys and keys[0] not in resources.variables():
        return f"{keys[0]} is not among the variables that envdoctor collects"
    kind: typing.Any = Facts
    for key in [section, *(keys[1:] if section == "packages" else keys)]:
        if typing.get_origin(kind) is dict:
            kind = typing.get_args(kind)[1]
        elif key in getattr(kind, "__struct_fields__", ()):
            kind = kind.__annotations__[key]
        else:
            return f"there is no fact {path}"
        while typing.get_origin(kind) in (list, types.UnionType, typing.Union):
            kind = typing.get_args(kind)[0]
    if typing.get_origin(kind) is dict or hasattr(kind, "__struct_fields__"):
        return f"{path} is a group of facts, not one fact"
    return None
