"""What an advisor is given besides the facts: the values of the cases that raised its rule."""

from collections.abc import Mapping, Sequence
from typing import Any

Values = Sequence[Mapping[str, Any]]


def distinct(values: Values, key: str) -> list[str]:
    """Returns the different values that the cases have for a key."""
    return list(dict.fromkeys(case[key] for case in values if case.get(key)))
