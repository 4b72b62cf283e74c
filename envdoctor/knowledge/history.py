"""The releases in which each module and name of torch, its companions and Triton came and went."""

from typing import NamedTuple

from envdoctor.base import resources
from envdoctor.base.versions import numbers


class Span(NamedTuple):
    """The series in which a name `came`, and the first that lacks it again. Either is empty if there is none."""

    came: str
    went: str

    def holds(self, version: str) -> bool:
        series = numbers(version)[:2]
        return numbers(self.came) <= series and not (self.went and series >= numbers(self.went))


def spans(module: str, name: str) -> list[Span]:
    """Returns when a module had a name or submodule, oldest first. It is empty if it always had, or never."""
    table = (resources.folder("knowledge") / "tables/history.tsv").read_text(encoding="utf-8")
    found = []
    for line in table.splitlines():
        if line.startswith(f"{module}\t"):
            _, came, went, names = line.split("\t")
            if name in names.split():
                found.append(Span(came, went))
    return sorted(found, key=lambda span: numbers(span.came))
