"""Loads the built-in rules, and a site's own."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import msgspec

from envdoctor.base import resources
from envdoctor.base.errors import InputError
from envdoctor.base.versions import normalised
from envdoctor.knowledge import packages, toml, validation
from envdoctor.knowledge.packages import Entry
from envdoctor.knowledge.rules import BuiltinFile, Family, Rule, SiteFile

PACKAGE_FACT = re.compile(r'["{]packages\.([\w-]+)\.')
SITE = Family("site", "This site's rules", order=1000)


class Rulebook(msgspec.Struct, frozen=True):
    """All rules by their ids, in order of precedence. `sources` are the works that they cite."""

    date: str
    sources: dict[str, str]
    rules: dict[str, Rule]
    families: dict[str, Family]
    packages: dict[str, Entry]

    def is_from_site(self, rule_id: str) -> bool:
        return self.families[rule_id] == SITE

    @property
    def site_signatures(self) -> list[str]:
        rules = [rule for rule in self.rules.values() if self.is_from_site(rule.id)]
        return [pattern for rule in rules for case in rule.case for pattern in case.patterns]

    def _asked_about_by_site(self) -> list[str]:
        rules = [rule for rule in self.rules.values() if self.is_from_site(rule.id)]
        return [normalised(name) for name in PACKAGE_FACT.findall(msgspec.json.encode(rules).decode())]

    @property
    def packages_to_report(self) -> dict[str, Entry]:
        """The known packages, and those that a site's rules ask about."""
        return {name: Entry(name, role="support") for name in self._asked_about_by_site()} | self.packages


class _Sources(toml.Table, frozen=True):
    date: str
    sources: dict[str, str]


@cache
def builtin() -> Rulebook:
    paths = (resources.folder("knowledge") / "rules").glob("*.toml")
    files = [toml.read_builtin(f"rules/{path.name}", BuiltinFile) for path in paths]
    cited = toml.read_builtin("sources.toml", _Sources)
    book = Rulebook(cited.date, cited.sources, {}, {}, packages.builtin())
    for file in sorted(files, key=lambda file: file.family.order):
        for rule in file.rule:
            book.rules[rule.id], book.families[rule.id] = rule, file.family
    return book


def load(site_files: Iterable[str | os.PathLike[str]] = ()) -> Rulebook:
    """Returns the built-in knowledge, followed by a site's own. Raises InputError for the first mistake in that."""
    own = builtin()
    book = Rulebook(own.date, own.sources, dict(own.rules), dict(own.families), dict(own.packages))
    added: dict[str, Rule] = {}
    for path in map(Path, site_files):
        file = toml.read(path, SiteFile)
        if not file.rule and not file.package:
            raise InputError(f"{path}: it has no [[rule]] and no [package.NAME]")
        for name, entry in file.package.items():
            for key, mistake in validation.in_package(entry):
                raise InputError(f"{path}: package.{name}.{key}: {mistake}")
        book.packages.update(packages.by_every_name(file.package, from_site=True))
        for position, rule in enumerate(file.rule):
            place = f"{path}: rule[{position}]"
            # A site's rule takes the place of a built-in one, since a later release may well choose the same id.
            if rule.id in book.rules and book.is_from_site(rule.id):
                raise InputError(f"{place}.id: there is already a rule {rule.id}")
            book.rules.pop(rule.id, None)
            book.rules[rule.id], book.families[rule.id] = rule, SITE
            added[place] = rule
    # Only now, since a rule may supersede one of a later file.
    for place, rule in added.items():
        for key, mistake in validation.mistakes(rule, book.rules, builtin=False):
            raise InputError(f"{place}.{key}: {mistake}")
    return book
