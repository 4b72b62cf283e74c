"""Visits every string in the facts."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.model.facts.record import PUBLIC

Tree = TypeVar("Tree", bound=Struct)
# Takes a string and whether its field is public, and returns what should stand in its place.
Change = Callable[[str, bool], str]


def _is_public(annotation: Any) -> bool:
    if annotation is PUBLIC or get_origin(annotation) is Literal:
        return True
    return any(map(_is_public, get_args(annotation)))


@cache
def _fields(kind: type) -> dict[str, bool]:
    hints = get_type_hints(kind, include_extras=True)
    return {name: _is_public(hints[name]) for name in kind.__struct_fields__}  # type: ignore[attr-defined]


def _changed(value: Any, public: bool, change: Change) -> Any:
    if isinstance(value, str):
        return change(value, public)
    if isinstance(value, list):
        return [_changed(member, public, change) for member in value]
    if isinstance(value, dict):  # a key is the name of a variable, a package or a fact
        return {change(key, True): _changed(member, public, change) for key, member in value.items()}
    return changed(value, change) if isinstance(value, Struct) else value


def changed(tree: Tree, change: Change) -> Tree:
    """Returns a copy in which every string has been through `change`."""
    fields = {}
    for name, public in _fields(type(tree)).items():
        if value := getattr(tree, name):
            fields[name] = _changed(value, public, change)
    return replace(tree, **fields)
