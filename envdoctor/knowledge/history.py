"""The releases in which each module and name of torch, its companions, Triton and popular libraries came and went."""

import re
from typing import NamedTuple

from envdoctor.base import resources
from envdoctor.base.versions import numbers

PYTORCH = ("torch", "torchvision", "torchaudio", "triton")


class Span(NamedTuple):
    """The series in which a name `came`, and the first that lacks it again. Either is empty if there is none."""

    came: str
    went: str

    def holds(self, version: str) -> bool:
        series = numbers(version)[:2]
        return numbers(self.came) <= series and not (self.went and series >= numbers(self.went))


def _spans(table: str, module: str, name: str) -> dict[str, list[Span]]:
    """Returns a name's spans, oldest first, by the package of each row whose module matches a pattern."""
    text = (resources.folder("knowledge") / "tables" / table).read_text(encoding="utf-8")
    found: dict[str, list[Span]] = {}
    for owner, came, went, names in re.findall(rf"\n({module})\t(.*)\t(.*)\t(.*)", text):
        if name in names.split():
            found.setdefault(re.split("[.:]", owner)[0], []).append(Span(came, went))
    return {package: sorted(spans, key=lambda span: numbers(span.came)) for package, spans in found.items()}


def spans(module: str, name: str) -> list[Span]:
    """Returns when a module had a name or submodule, oldest first. It is empty if it always had, or never."""
    package = module.partition(".")[0]
    table = "history.tsv" if package in PYTORCH else "library_history.tsv"
    return _spans(table, re.escape(module), name).get(package, [])


def of_name(name: str) -> dict[str, list[Span]]:
    """Returns the libraries that had a name at their top level, and when, for an error that leaves out the module."""
    return _spans("library_history.tsv", r"\w+", name)


def of_members(function: str, name: str) -> dict[str, list[Span]]:
    """Returns the libraries in which a keyword of a function came or went. With no function, it is an attribute."""
    return _spans("library_history.tsv", rf"\w+:{re.escape(function)}", name)
