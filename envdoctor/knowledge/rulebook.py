"""Loads and validates rule files. docs/rules.md describes the format."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from envdoctor.base import resources
from envdoctor.base.errors import InputError
from envdoctor.base.versions import satisfies
from envdoctor.knowledge.conditions import Condition, why_not_a_fact
from envdoctor.model.facts import Facts
from envdoctor.model.findings import Fix, Severity

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# In order of precedence: among findings of one severity, the earlier rule is the nearer to the root.
FAMILIES = ("code", "program", "install", "driver", "gpu", "libraries", "toolkit", "speed", "training", "fallback")
PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z_][\w.-]*)\}")
LARGEST_FILE = 1 << 20

Text = Annotated[str, msgspec.Meta(min_length=1)]
Variable = Annotated[str, msgspec.Meta(pattern=r"^([A-Za-z_]\w*|\{variable\})$")]
Advice = Literal[
    "another-build",
    "first-install",
    "reinstall-torch",
    "reinstall-wheels",
    "matching-companions",
    "install-driver",
    "container-toolkit",
    "sync-project",
    "another-gpu",
    "drop-from-path",
    "rename",
]


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Case(Table, frozen=True):
    """One way in which a rule shows. With neither `when` nor `signatures`, a detector raises it by its name."""

    evidence: Text
    name: str | None = None
    when: list[Condition] = []
    unless: list[Condition] = []
    signatures: list[Text] = []
    pasted: bool = False
    severity: Severity | None = None
    title: str | None = None
    supporting: bool = False

    @property
    def computed(self) -> bool:
        return not self.when and not self.signatures


class Remedy(Table, frozen=True):
    """A fix as a rule file states it. `advice` names a function that works out the commands."""

    title: str = ""
    commands: list[Text] = []
    pip: list[Text] = []
    conda: list[Text] = []
    set: dict[Variable, str] = {}
    unset: list[Variable] = []
    note: str | None = None
    advice: Advice | None = None
    cases: list[str] = []
    when: list[Condition] = []
    unless: list[Condition] = []
    host: bool = False
    otherwise: bool = False


class Rule(Table, frozen=True):
    id: Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$")]
    severity: Severity
    title: Text
    case: Annotated[list[Case], msgspec.Meta(min_length=1)]
    fix: list[Remedy] = []
    headline: str | None = None
    about: str = ""
    error_when: list[Condition] = []
    supersedes: list[str] = []
    fallback: bool = False
    quotes: list[str] = []
    sources: list[str] = []


class RuleFile(Table, frozen=True):
    rule: Annotated[list[Rule], msgspec.Meta(min_length=1)]
    format: Literal[1] = 1


class Rulebook(msgspec.Struct, frozen=True):
    date: str
    sources: dict[str, str]
    rules: dict[str, Rule]
    families: dict[str, str]

    def is_settled_by_a_build(self, finding: str, fix: Fix) -> bool:
        """Whether installing a build of torch takes this fix's place. A stray library on a path outlives that."""
        about_libraries = self.families[finding] == "libraries" and finding != "system-lib"
        return bool(fix.install) or (about_libraries and bool(fix.operations or not fix.commands))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise InputError(f"{path}: too large to be a rule file")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot read the rule file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: a rule file must be saved as UTF-8 text") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def _parse(path: Path) -> list[Rule]:
    try:
        return msgspec.convert(read_toml(path), RuleFile).rule
    except msgspec.ValidationError as error:
        complaint, _, key = str(error).replace("`", "'").partition(" - at ")
        place = key.strip("'").replace("key' in '", "").lstrip("$.")
        raise InputError(f"{path}: {place + ': ' if place else ''}{complaint}") from None


def _pattern_mistake(pattern: str) -> str | None:
    try:
        re.compile(pattern)
    except re.error as error:
        return f"not a regular expression: {error}"
    return None


def _condition_mistakes(key: str, conditions: list[Condition]) -> Iterator[tuple[str, str | None]]:
    for index, condition in enumerate(conditions):
        yield f"{key}[{index}].fact", why_not_a_fact(condition.fact)
        if condition == Condition(condition.fact):
            yield f"{key}[{index}]", "needs one of is, is_not, version, matches, above and below"
        if condition.matches is not None:
            yield f"{key}[{index}].matches", _pattern_mistake(condition.matches)
        if condition.version is not None and satisfies("0", condition.version) is None:
            yield f"{key}[{index}].version", f'{condition.version!r} is not a range such as ">=550,<570"'


def _placeholder_mistakes(key: str, texts: Iterable[str | None], builtin: bool) -> Iterator[tuple[str, str | None]]:
    for name in (name for text in texts for name in PLACEHOLDER.findall(text or "")):
        from_detector = builtin and name.partition(".")[0] not in Facts.__struct_fields__
        if name != "error" and not from_detector:
            yield key, why_not_a_fact(name)


def mistakes(rule: Rule, ids: Iterable[str], builtin: bool) -> Iterator[tuple[str, str]]:
    """What the types cannot check, as pairs of a key and what is wrong with it."""
    found: list[tuple[str, str | None]] = []
    found += [("supersedes", f"there is no rule {name}") for name in rule.supersedes if name not in ids]
    found += _condition_mistakes("error_when", rule.error_when)
    found += _placeholder_mistakes("title", [rule.title], builtin)
    if all(case.supporting for case in rule.case):
        found.append(("case", "needs one that is not merely supporting"))
    for index, case in enumerate(rule.case):
        key = f"case[{index}]"
        if case.computed and not (builtin and case.name):
            found.append((key, "needs 'when' or 'signatures'"))
        found += _condition_mistakes(f"{key}.when", case.when)
        found += _condition_mistakes(f"{key}.unless", case.unless)
        found += [(f"{key}.signatures", _pattern_mistake(pattern)) for pattern in case.signatures]
        found += _placeholder_mistakes(f"{key}.evidence", [case.evidence, case.title], builtin)
    names = {case.name for case in rule.case}
    for index, fix in enumerate(rule.fix):
        key = f"fix[{index}]"
        if not fix.title and not fix.advice:
            found.append((key, "needs a 'title'"))
        found += [(f"{key}.cases", f"this rule has no case {name}") for name in fix.cases if name not in names]
        found += _condition_mistakes(f"{key}.when", fix.when)
        found += _condition_mistakes(f"{key}.unless", fix.unless)
        texts = [fix.title, fix.note, *fix.commands, *fix.pip, *fix.conda, *fix.set.values()]
        found += _placeholder_mistakes(key, texts, builtin)
    return ((key, mistake) for key, mistake in found if mistake)


@cache
def builtin() -> Rulebook:
    folder = resources.folder("knowledge")
    rules = [(rule, family) for family in FAMILIES for rule in _parse(folder / "rules" / f"{family}.toml")]
    sources = read_toml(folder / "sources.toml")
    return Rulebook(
        sources["date"],
        sources["sources"],
        {rule.id: rule for rule, _ in rules},
        {rule.id: family for rule, family in rules},
    )


def load(site_files: Iterable[str | os.PathLike[str]] = ()) -> Rulebook:
    """The built-in rules, then a site's own."""
    rules, families = dict(builtin().rules), dict(builtin().families)
    added = [(path, index, rule) for path in map(Path, site_files) for index, rule in enumerate(_parse(path))]
    for path, index, rule in added:
        if rule.id in rules:
            raise InputError(f"{path}: rule[{index}].id: there is already a rule {rule.id}")
        rules[rule.id], families[rule.id] = rule, "site"
    for path, index, rule in added:
        for key, mistake in mistakes(rule, rules, builtin=False):
            raise InputError(f"{path}: rule[{index}].{key}: {mistake}")
    return msgspec.structs.replace(builtin(), rules=rules, families=families)
