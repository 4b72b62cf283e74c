"""knowledge/errors.toml: errors that state a fact, and symptoms that several causes share."""

from functools import cache
from typing import Any

import msgspec

from envdoctor.base import resources
from envdoctor.knowledge.conditions import Condition
from envdoctor.knowledge.rulebook import Table, read_toml


class Error(Table, frozen=True):
    """What is `weak` gives way to anything else that the paste says."""

    signatures: list[str]
    facts: dict[str, Any]
    weak: bool = False


class Symptom(Table, frozen=True):
    """With no `signatures` and no `when`, it is the last resort."""

    title: str
    candidates: list[str]
    command: str
    signatures: list[str] = msgspec.field(default_factory=list)
    when: list[Condition] = msgspec.field(default_factory=list)


class Errors(Table, frozen=True):
    error: list[Error]
    symptom: list[Symptom]


@cache
def load() -> Errors:
    return msgspec.convert(read_toml(resources.folder("knowledge") / "errors.toml"), Errors)
