"""The popular libraries that libraries.tsv lists."""

import csv
from pathlib import Path

import msgspec


class Library(msgspec.Struct, frozen=True):
    """A distribution, and the range of its `releases` that are read. A series is so many `digits` of a version."""

    module: str
    name: str
    repository: str
    releases: str
    digits: int

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]


def libraries() -> list[Library]:
    with Path(__file__).with_name("libraries.tsv").open(encoding="utf-8", newline="") as file:
        return msgspec.convert(list(csv.DictReader(file, delimiter="\t")), list[Library], strict=False)
