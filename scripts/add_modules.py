"""Adds to knowledge/tables/modules.tsv what popular projects both require and import.

A name in a paste may be a stranger's on PyPI. It is not if a popular project installs that name in order to import it.
The projects are those of applications.txt, and the libraries in libraries.tsv that have a repository.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import repositories
import tomli
from libraries import libraries
from packaging.requirements import InvalidRequirement, Requirement
from repositories import Repository

from envdoctor.base.versions import normalised
from envdoctor.knowledge import packages

TABLE = Path(__file__).resolve().parent.parent / "knowledge/tables/modules.tsv"
APPLICATIONS = Path(__file__).with_name("applications.txt")
IMPORT = re.compile(r"(?m)^\s*(?:import (\w+)|from (\w+)[\w.]* import)")
LISTS_REQUIREMENTS = re.compile(r"requirements.*\.txt$|^pyproject\.toml$")
# pytaglib, python-dotenv and lion-pytorch are imported without these.
AFFIX = re.compile(r"^(python-|py-?)|-(python|py|pytorch|torch)$")
LEFT_OUT = re.sub("#.*", "", Path(__file__).with_name("left_out.txt").read_text()).split()


class Project(NamedTuple):
    """The distributions that it `requires`, the modules that it `imports`, and the modules that are its `own`."""

    requires: list[Requirement]
    imports: set[str]
    own: set[str]


def _requirements(file: str, text: str) -> Iterator[Requirement]:
    lines = [line.partition(" #")[0] for line in text.splitlines()]
    if file.endswith(".toml"):
        project = tomli.loads(text).get("project", {})
        extras = project.get("optional-dependencies", {}).values()
        lines = [*project.get("dependencies", []), *(line for extra in extras for line in extra)]
    for line in lines:
        try:
            yield Requirement(line.strip())
        except InvalidRequirement:  # a comment, an option or a bare address
            continue


def read(repository: Repository) -> Project:
    project = Project([], set(), set())
    lists = filter(LISTS_REQUIREMENTS.search, repository.files("HEAD"))
    archive = repository.archive("HEAD", "*.py", *lists)
    for file in archive.namelist():
        if LISTS_REQUIREMENTS.search(file):
            project.requires.extend(_requirements(file, archive.read(file).decode(errors="replace")))
        elif file.endswith(".py"):
            project.own.add(PurePosixPath(file.removeprefix("src/")).parts[0].removesuffix(".py"))
            imports = IMPORT.findall(archive.read(file).decode(errors="replace"))
            project.imports.update(plain or source for plain, source in imports)
    return project


def providers(projects: list[Project]) -> dict[str, str]:
    """Returns the distribution of each module, unless a project has a folder of that name or takes it from Git."""
    votes = Counter[tuple[str, str]]()
    doubtful = set(sys.stdlib_module_names)
    for project in projects:
        by_name = {normalised(module): module for module in sorted(project.imports)}
        doubtful |= project.own
        for requirement in project.requires:
            name = normalised(requirement.name)
            module = by_name.get(name) or by_name.get(normalised(AFFIX.sub("", name, count=1)))
            if module and requirement.url:
                doubtful.add(module)
            elif module:
                votes[module, name] += 1
    least_first = sorted(votes, key=lambda pair: (votes[pair], pair))
    return {module: name for module, name in least_first if module not in doubtful and name not in LEFT_OUT}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", help="repositories, as owner/name (default: all that are listed)")
    parser.add_argument("--table", type=Path, default=TABLE)
    repositories.add_options(parser)
    options = parser.parse_args()
    listed = [*APPLICATIONS.read_text().split(), *filter(None, (library.repository for library in libraries()))]
    found = providers([read(repositories.cloned(name, options)) for name in options.projects or listed])
    header, *lines = options.table.read_text().splitlines()
    present, known = {line.partition("\t")[0] for line in lines}, packages.builtin()
    for module, name in found.items():
        if module not in present and packages.distribution_of(module, known) not in known:
            lines.append(f"{module}\t{name}\tno\tno")
    options.table.write_text("\n".join([header, *sorted(lines, key=str.lower), ""]))


if __name__ == "__main__":
    main()
