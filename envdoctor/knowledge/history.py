"""The releases in which each module and name of torch, its companions, Triton and popular libraries came and went."""

import re
from functools import cache
from pathlib import Path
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


def _table(package: str) -> Path:
    tables = resources.folder("knowledge") / "tables"
    return tables / "history.tsv" if package in PYTORCH else tables / "libraries" / f"{package}.tsv"


@cache
def libraries() -> list[str]:
    """Returns the top-level modules of the libraries that have a table."""
    return sorted(table.stem for table in (resources.folder("knowledge") / "tables/libraries").glob("*.tsv"))


def _spans(package: str, module: str, name: str) -> list[Span]:
    """Returns a name's spans, oldest first, from the rows of a package's table whose module matches a pattern."""
    text = _table(package).read_text(encoding="utf-8")
    rows = re.findall(rf"\n{module}\t(.*)\t(.*)\t(.*)", text) if name in text else []
    found = [Span(came, went) for came, went, names in rows if name in names.split()]
    return sorted(found, key=lambda span: numbers(span.came))


def _in_any_library(module: str, name: str) -> dict[str, list[Span]]:
    return {package: found for package in libraries() if (found := _spans(package, module, name))}


def spans(module: str, name: str) -> list[Span]:
    """Returns when a module had a name or submodule, oldest first. It is empty if it always had, or never."""
    package = module.partition(".")[0]
    return _spans(package, re.escape(module), name) if package in PYTORCH or package in libraries() else []


def of_name(name: str) -> dict[str, list[Span]]:
    """Returns the libraries that had a name at their top level, and when, for an error that leaves out the module."""
    return _in_any_library(r"\w+", name)


def of_members(function: str, name: str) -> dict[str, list[Span]]:
    """Returns the libraries in which a keyword of a function came or went. With no function, it is an attribute.

    Before Python 3.10 an error does not give the class, so `__init__` alone stands for that of any class.
    """
    any_class = r"\w+\." if function == "__init__" else ""
    return _in_any_library(rf"\w+:{any_class}{re.escape(function)}", name)
