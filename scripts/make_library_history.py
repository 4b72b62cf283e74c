"""Writes the tables in knowledge/tables/libraries, which are to popular libraries what history.tsv is to torch.

Besides modules, their first column has `package:function` for a function's keywords, `package:*.method` for those of
all methods of one name, and `package:` for the attributes of all classes. It reads the last release of each series of
the libraries in libraries.tsv: its tag, if they have a repository there, and otherwise its wheel on PyPI.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar
from zipfile import ZipFile

import interfaces
import published
import repositories
from libraries import Library, libraries
from make_history import SMALLEST_FIRST, Names, rows
from namespaces import Namespaces
from packaging.specifiers import SpecifierSet
from packaging.version import Version

TABLES = Path(__file__).resolve().parent.parent / "knowledge/tables/libraries"
Release = TypeVar("Release")

# Parts for other frameworks, and parts that no program imports.
LEFT_OUT = re.compile(r"\btf_|_tf\b|_tf_|flax|dummy_|convert_|modular_|\btests?\b|testing|commands|\bcli\b|_generated")
# Of hundreds of models and pipelines, other code borrows from these. Of the rest, only the folders are kept.
ONE_OF_MANY = re.compile(
    r"(transformers\.models|diffusers\.pipelines|timm\.models)\."
    r"(?!(auto|bert|clip|gpt2|llama|mistral|qwen2|qwen2_vl|qwen2_5_vl|t5|whisper|stable_diffusion|pipeline_utils"
    r"|layers|helpers|registry|vision_transformer)\b)"
)
PRIVATE_MODULE = re.compile(r"\._|^scipy\.\w+\.\w+\.|\.(examples|benchmark|legacy|experimental)\b")
UNUSED_NAME = re.compile(r"^(TF|Flax|FLAX|logger$)|DOC|_ARCHIVE_|EXAMPLE")


def last_of_each_series(releases: dict[Version, Release], library: Library) -> dict[str, Release]:
    found = {}
    for version in sorted(releases):
        if version in SpecifierSet(library.releases) and not version.is_prerelease:
            found[".".join(map(str, version.release[: library.digits]))] = releases[version]
    return found


def sources(library: Library, options: argparse.Namespace) -> Iterator[tuple[str, ZipFile]]:
    """Yields each series, oldest first, with its files."""
    if library.repository:
        repository = repositories.cloned(library.repository, options)
        for series, tag in last_of_each_series(repository.releases(library.name), library).items():
            if archive := repository.package(tag, library.module):
                yield series, archive
        return
    wheels = published.wheels(options.pypi, library.name, SMALLEST_FIRST | {"any": "^any$"})
    by_version = {wheel.version: wheel for wheel in sorted(wheels, key=lambda wheel: wheel.url)}
    for series, wheel in last_of_each_series(by_version, library).items():
        with published.downloaded(wheel) as (archive, _):
            yield series, archive


def names_in(archive: ZipFile, package: str) -> Names:
    """Returns the names of each module, the keywords of each function, and the attributes of the classes."""
    found: Names = {}
    statements = []
    namespaces = Namespaces(archive, package)
    for module in sorted(namespaces.modules):
        if not LEFT_OUT.search(module) and not ONE_OF_MANY.match(module):
            statements += namespaces.statements(module)
            found[module] = namespaces.names(module) | namespaces.submodules(module)
    found[f"{package}:"] = interfaces.attributes(statements)
    for function, keywords in interfaces.keywords(statements).items():
        found[f"{package}:{function}"] = keywords
    return found


def _with_what_is_passed_on(releases: dict[str, Names]) -> None:
    """Adds what a function still takes through **kwargs, and a row for each method name, whatever its class."""
    previous: Names = {}
    for names in releases.values():
        for function in [key for key in names if ":" in key]:
            if interfaces.ANY_KEYWORD in names[function]:
                names[function] |= previous.get(function, set())
            package, _, qualified = function.partition(":")
            if "." in qualified:
                names.setdefault(f"{package}:*.{qualified.rpartition('.')[2]}", set()).update(names[function])
        previous = names


def _is_kept(owner: str, name: str, public: set[str]) -> bool:
    """Says whether other code is likely to use a name. `public` are those at the package's top."""
    package, colon, function = owner.partition(":")
    if not name.isidentifier() or UNUSED_NAME.search(name):
        return False
    if not colon:
        return not PRIVATE_MODULE.search(package)
    if not function:
        return "_" in name
    cls, _, method = function.partition(".")
    return package == "transformers" and method != "__init__" if cls == "*" else cls in public


def _is_worth_a_row(row: str) -> bool:
    """Leaves out most of what only came. Without a row, the advice is to upgrade too, and only lacks the release."""
    owner, _, went, _ = row.split("\t")
    if ":" in owner:
        return bool(went) or not owner.endswith(":")
    return bool(went) or owner.count(".") < 2


def library_rows(package: str, releases: dict[str, Names]) -> Iterator[str]:
    _with_what_is_passed_on(releases)
    public = {name for names in releases.values() for name in names.get(package, ())}
    for names in releases.values():
        for owner in names:
            names[owner] = {name for name in names[owner] if _is_kept(owner, name, public)}
    return filter(_is_worth_a_row, rows(releases))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", help="the top-level modules whose tables to write (default: all)")
    parser.add_argument("--pypi", default="https://pypi.org/simple")
    parser.add_argument("--tables", type=Path, default=TABLES)
    repositories.add_options(parser)
    options = parser.parse_args()
    listed = {library.package: library for library in libraries()}
    if unknown := set(options.packages) - set(listed):
        parser.error(f"libraries.tsv does not list {', '.join(sorted(unknown))}")
    for package in options.packages or listed:
        releases = {series: names_in(archive, package) for series, archive in sources(listed[package], options)}
        lines = ["module\tcame\twent\tnames\n", *library_rows(package, releases)]
        (options.tables / f"{package}.tsv").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
