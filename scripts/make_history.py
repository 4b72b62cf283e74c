"""Writes knowledge/tables/history.tsv: the releases in which each module and name came and went.

It reads the last wheel on PyPI of each series of torch, torchvision, torchaudio and Triton, about 5 GB in all.
"""

import argparse
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import published
from namespaces import Namespaces
from packaging.version import Version
from published import Wheel

TABLE = Path(__file__).resolve().parent.parent / "knowledge/tables/history.tsv"
# Before these, the stubs say too little about what is compiled in.
FIRST = {"torch": "1.2", "torchvision": "0.4", "torchaudio": "0.4", "triton": "2.0"}
# Tests and copies of other libraries, which no program imports.
LEFT_OUT = re.compile(r"\.(testing\._internal|_vendor|third_party|include|share|lib|bin|test)(\.|$)")
# Internals that change in every release. Only their modules are kept, and the names at their top.
INTERNAL = re.compile(r"torch\.(?!_utils$|utils\._pytree$)(\w+\.)*_\w+\.|torch\._C")
# The sources are the same on every platform, and these wheels have no CUDA in them.
SMALLEST_FIRST = {"macos": "^macosx", "windows": "win_amd64", "arm": "linux.*aarch64", "x86": "linux.*x86_64"}
Names = dict[str, set[str]]


def wheel_of_each_series(index: str, package: str) -> dict[str, Wheel]:
    wheels = [wheel for wheel in published.wheels(index, package, SMALLEST_FIRST) if not wheel.version.is_prerelease]
    wheels.sort(key=lambda wheel: (wheel.version, -list(SMALLEST_FIRST).index(wheel.platform), wheel.url))
    recent = [wheel for wheel in wheels if wheel.version >= Version(FIRST[package])]
    return {f"{wheel.version.major}.{wheel.version.minor}": wheel for wheel in recent}


def names_in(wheel: Wheel, package: str) -> Names:
    """Returns the names of each module. A submodule counts as a name of its parent."""
    found = {}
    with published.downloaded(wheel) as (archive, _):
        namespaces = Namespaces(archive, package)
        for module in namespaces.modules:
            if not LEFT_OUT.search(module):
                own = set() if INTERNAL.match(module) else namespaces.names(module)
                found[module] = own | namespaces.submodules(module)
    return found


def _spans(module: str, name: str, releases: dict[str, Names]) -> Iterator[tuple[str, str]]:
    """Yields the series in which a name came and the one in which it went. Either is empty where it is not known."""
    having = [series for series in releases if module in releases[series]]
    runs = [(has, list(run)) for has, run in groupby(having, lambda series: name in releases[series][module])]
    for position, (has, run) in enumerate(runs):
        if has and len(runs) > 1:
            yield run[0] if position else "", runs[position + 1][1][0] if position + 1 < len(runs) else ""


def rows(releases: dict[str, Names]) -> Iterator[str]:
    """Yields a line for the names of a module that share a span. Those that it always had are left out."""
    for module in sorted({module for names in releases.values() for module in names}):
        by_span: dict[tuple[str, str], list[str]] = {}
        for name in sorted({name for names in releases.values() for name in names.get(module, ())}):
            for span in _spans(module, name, releases):
                by_span.setdefault(span, []).append(name)
        for (came, went), names in sorted(by_span.items()):
            yield f"{module}\t{came}\t{went}\t{' '.join(names)}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pypi", default="https://pypi.org/simple")
    parser.add_argument("--table", type=Path, default=TABLE)
    options = parser.parse_args()
    lines = ["module\tcame\twent\tnames\n"]
    for package in FIRST:
        wheels = wheel_of_each_series(options.pypi, package)
        lines += rows({series: names_in(wheel, package) for series, wheel in wheels.items()})
    options.table.write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
