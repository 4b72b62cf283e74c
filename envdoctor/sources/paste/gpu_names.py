"""Recognises a GPU however its name was typed."""

import re
from functools import cache
from typing import Any

from envdoctor.knowledge import tables

BRANDS = ("nvidia", "geforce", "tesla", "corporation", "hgx")
LONGEST_NAME = 8


def _tokens(name: str) -> list[str]:
    return [token for token in re.findall(r"[a-z]+|\d+", name.lower()) if token not in BRANDS]


@cache
def _capabilities() -> dict[tuple[str, ...], set[str]]:
    """By each beginning of each name, so that "RTX 3060" finds the laptop's too."""
    index: dict[tuple[str, ...], set[str]] = {}
    for model in tables.models():
        tokens = _tokens(model.name)
        bare = tokens[1:] if tokens[:1] in (["rtx"], ["gtx"], ["quadro"], ["jetson"]) else []
        for words in (tokens, bare):
            for length in range(1, len(words) + 1):
                key = tuple(words[:length])
                if length == len(words) or any(token.isdigit() for token in key):
                    index.setdefault(key, set()).add(model.compute_capability)
    return index


def recognise(text: str) -> dict[str, Any] | None:
    """The name and capability of the GPU that `text` starts with."""
    words = list(re.finditer(r"[A-Za-z]+|\d+", text[:80]))
    for count in range(min(len(words), LONGEST_NAME), 0, -1):
        name = text[words[0].start() : words[count - 1].end()]
        found = _capabilities().get(tuple(_tokens(name)))
        if found and words[count - 1][0].lower() not in BRANDS:
            return {"name": " ".join(name.split()), "capability": next(iter(found)) if len(found) == 1 else None}
    return None


def describe(text: str) -> dict[str, Any] | None:
    """As `recognise`, but a name that is plainly NVIDIA's counts even if the tables lack it."""
    unknown = re.match(r"\s*((?:NVIDIA|GeForce|Tesla|Quadro|GRID) [\w -]{1,40}?\d[\w-]*)", text)
    return recognise(text) or ({"name": unknown[1]} if unknown else None)
