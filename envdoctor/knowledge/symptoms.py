"""knowledge/errors.toml: errors that state a fact, and symptoms that several causes share."""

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


class Errors(toml.Table, frozen=True):
    error: list[Error]
    symptom: list[Symptom]


@cache
def load() -> Errors:
    return toml.read_builtin("errors.toml", Errors)
