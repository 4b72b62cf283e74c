"""Comparing the version strings of drivers, toolkits and packages."""

import re
from functools import lru_cache


@lru_cache(maxsize=2048)
def numbers(version: str | None) -> tuple[int, ...]:
    """Returns the leading numbers: (2, 14, 1) for "2.14.1+cu130", and () for none."""
    match = re.match(r"\d{1,9}(\.\d{1,9})*", version or "")
    return tuple(map(int, match.group().split("."))) if match else ()


def major(version: str | None) -> int | None:
    return next(iter(numbers(version)), None)


def normalised(name: str) -> str:
    """Returns a distribution's name as an index spells it: flash-attn for Flash_Attn."""
    return re.sub(r"[-_.]+", "-", name).lower()


def public(version: str) -> str:
    return version.partition("+")[0]


def local(version: str | None) -> str:
    return (version or "").partition("+")[2]


def satisfies(version: str, specifier: str) -> bool | None:
    """Whether a version is in a range such as ">=2.1,<3". None if either cannot be read."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet
    from packaging.version import InvalidVersion, Version

    try:
        return SpecifierSet(specifier).contains(Version(version), prereleases=True)
    except (InvalidSpecifier, InvalidVersion):
        return None
