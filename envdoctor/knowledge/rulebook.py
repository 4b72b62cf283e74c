"""Loads the built-in rules, and a site's own."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import msgspec

from envdoctor.base import resources
from envdoctor.base.errors import InputError
from envdoctor.knowledge import toml, validation
from envdoctor.knowledge.rules import BuiltinFile, Family, Rule, SiteFile

PACKAGE_FACT = re.compile(r'["{]packages\.([\w-]+)\.')
SITE = Family("site", "This site's rules", order=1000)


class Rulebook(msgspec.Struct, frozen=True):
    """All rules by their ids, in order of precedence. `sources` are the works that they cite."""

    date: str
    sources: dict[str, str]
    rules: dict[str, Rule]
    families: dict[str, Family]

    def is_from_site(self, rule_id: str) -> bool:
        return self.families[rule_id] == SITE

    @property
    def site_signatures(self) -> list[str]:
        rules = [rule for rule in self.rules.values() if self.is_from_site(rule.id)]
        return [pattern for rule in rules for case in rule.case for pattern in case.patterns]

    @property
    def site_packages(self) -> list[str]:
        """The packages that a site's rules ask about, which the probes must therefore report."""
        rules = [rule for rule in self.rules.values() if self.is_from_site(rule.id)]
        return sorted(set(PACKAGE_FACT.findall(msgspec.json.encode(rules).decode())))


class _Sources(toml.Table, frozen=True):
    date: str
    sources: dict[str, str]


@cache
def builtin() -> Rulebook:
    files = [toml.read(path, BuiltinFile) for path in (resources.folder("knowledge") / "rules").glob("*.toml")]
    cited = toml.read_builtin("sources.toml", _Sources)
    book = Rulebook(cited.date, cited.sources, {}, {})
    for file in sorted(files, key=lambda file: file.family.order):
        for rule in file.rule:
            book.rules[rule.id], book.families[rule.id] = rule, file.family
    return book


def load(site_files: Iterable[str | os.PathLike[str]] = ()) -> Rulebook:
    """Returns the built-in rules, followed by a site's own. Raises InputError for the first mistake in those."""
    book = msgspec.structs.replace(builtin(), rules=dict(builtin().rules), families=dict(builtin().families))
    added: dict[str, Rule] = {}
    for path in map(Path, site_files):
        for position, rule in enumerate(toml.read(path, SiteFile).rule):
            place = f"{path}: rule[{position}]"
            if rule.id in book.rules:
                raise InputError(f"{place}.id: there is already a rule {rule.id}")
            book.rules[rule.id], book.families[rule.id] = rule, SITE
            added[place] = rule
    # Only now, since a rule may supersede one of a later file.
    for place, rule in added.items():
        for key, mistake in validation.mistakes(rule, book.rules, builtin=False):
            raise InputError(f"{place}.{key}: {mistake}")
    return book
