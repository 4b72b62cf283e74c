"""Recognises a GPU however its name was typed."""

import re
from functools import cache
from typing import Any

from envdoctor.knowledge import tables

BRANDS = ("nvidia", "geforce", "tesla", "corporation", "hgx")
# People leave these out: "a 3090", "an Orin".
SERIES = ("rtx", "gtx", "quadro", "jetson")
LONGEST_NAME = 8  # words
WORD = re.compile(r"[A-Za-z]+|\d+")
# A name that is plainly NVIDIA's, such as NVIDIA GeForce RTX 6090.
BRANDED = re.compile(r"\s*((?:NVIDIA|GeForce|Tesla|Quadro|GRID) [\w -]{1,40}?\d[\w-]*)")

Key = tuple[str, ...]


def _key(name: str) -> Key:
    return tuple(word for word in WORD.findall(name.lower()) if word not in BRANDS)


def _beginnings(key: Key) -> list[Key]:
    """Returns a name and each start of it that has a number, so that "RTX 3060" finds the laptop's too."""
    starts = [key[:length] for length in range(1, len(key))]
    return [key, *(start for start in starts if any(word.isdigit() for word in start))]


@cache
def _keys(name: str) -> list[Key]:
    """Returns the ways in which people give a model's name."""
    whole = _key(name)
    if len(whole) > 1 and whole[0] in SERIES:
        return _beginnings(whole) + _beginnings(whole[1:])
    return _beginnings(whole)


@cache
def _capabilities(key: Key) -> set[str]:
    longest = max(key, key=len, default="")
    similar = [model for model in tables.models() if longest in model.name.lower()]
    return {model.compute_capability for model in similar if key in _keys(model.name)}


def recognise(text: str) -> dict[str, Any] | None:
    """Returns the name and capability of the GPU that `text` starts with."""
    words = list(WORD.finditer(text[:80]))[:LONGEST_NAME]
    for last in reversed(words):
        name = text[words[0].start() : last.end()]
        if last[0].lower() not in BRANDS and (found := _capabilities(_key(name))):
            capability = next(iter(found)) if len(found) == 1 else None
            return {"name": " ".join(name.split()), "capability": capability}
    return None


def describe(text: str) -> dict[str, Any] | None:
    """As `recognise`, but a name that is plainly NVIDIA's counts even if the tables lack it."""
    if known := recognise(text):
        return known
    branded = BRANDED.match(text)
    return {"name": branded[1]} if branded else None
