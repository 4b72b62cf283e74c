"""The releases of GPU packages on PyPI, from knowledge/tables/package_builds.tsv."""

from functools import cache

import msgspec

from envdoctor.knowledge import tables


class Release(msgspec.Struct, frozen=True):
    """One release's wheels for Linux x86-64.

    `torch` is the range that it declares. `cuda` holds its CUDA major, or each version that it has a library for.
    `pythons` are those that it has wheels for, or empty if one wheel serves all in `requires_python`.
    """

    name: str
    version: str
    torch: str
    cuda: str
    cudnn: str
    pythons: str
    requires_python: str
    glibc: str
    windows: tables.YesNo


@cache
def releases() -> list[Release]:
    """Returns them all, the oldest of each package first."""
    return tables.read("package_builds.tsv", Release)


def pins_torch(name: str) -> bool:
    return any(release.name == name and release.torch.startswith("==") for release in releases())
