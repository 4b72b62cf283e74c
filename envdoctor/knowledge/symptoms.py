"""knowledge/errors.toml and context.toml: texts that state a fact, symptoms, and messages that are no failure."""

from functools import cache
from typing import Any

from envdoctor.knowledge import toml
from envdoctor.knowledge.conditions import Condition
from envdoctor.knowledge.rules import Signature


class Error(toml.Table, frozen=True):
    """An error that states `facts`. One that is `weak` gives way to anything else that the paste says."""

    signatures: list[Signature]
    facts: dict[str, Any]
    weak: bool = False


class Symptom(toml.Table, frozen=True):
    """A sign of trouble with several causes. The one with no `signatures` and no `when` is the last resort."""

    title: str
    candidates: list[str]
    command: str
    signatures: list[Signature] = []
    when: list[Condition] = []
    unless: list[Condition] = []


class Aside(toml.Table, frozen=True):
    """A message that a program prints and goes on from. One that is `harmless` is no sign of any fault."""

    signatures: list[Signature]
    harmless: bool = False


class Errors(toml.Table, frozen=True):
    error: list[Error]
    symptom: list[Symptom] = []
    aside: list[Aside] = []


@cache
def load() -> Errors:
    errors, context = toml.read_builtin("errors.toml", Errors), toml.read_builtin("context.toml", Errors)
    return Errors(errors.error + context.error, errors.symptom, context.aside)
