"""What is known about packages other than torch. docs/packages.md describes each key of knowledge/packages.toml."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Literal

import msgspec

from envdoctor.base.versions import normalised, satisfies
from envdoctor.knowledge import toml
from envdoctor.knowledge.toml import Table, Text

Name = Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$")]
Variable = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_]\w*$")]


class Opened(Table, frozen=True):
    """A library that these `versions` of a package open by name, so that no file lists it as needed."""

    library: Text
    versions: str = ""


class CudaIn(Table, frozen=True):
    """Where a package's CUDA major is written: a pattern for the file's path, and one whose group is the number."""

    file: Text
    pattern: Text


class Pair(Table, frozen=True):
    """The releases of `torch` that go with these `versions` of a package which does not declare them."""

    versions: Text
    torch: Text


class System(Table, frozen=True):
    """Libraries that come from the system, and the packages that hold them."""

    libraries: Text
    name: Text
    apt: Text
    conda: Text
    note: str | None = None


class Published(Table, frozen=True):
    """Builds outside PyPI: pip's `arguments`, and the torch, variants, Python and glibc that they exist for."""

    arguments: list[Text]
    variants: Text
    version: str | None = None
    torch: str = ""
    python: str = ""
    glibc: str = ""


class SourceBuild(Table, frozen=True):
    """How to compile a package. Unless it is `isolated`, it is built against the installed torch."""

    set: dict[Variable, str] = {}
    requirement: str | None = None
    isolated: bool = False
    note: str | None = None


class OwnInstaller(Table, frozen=True):
    """A `package` whose `module` installs the build that fits, with pip's arguments."""

    package: Name
    module: Text


class Entry(Table, frozen=True):
    """One package. `name` and `from_site` are filled in when it is loaded."""

    name: str = ""
    from_site: bool = False
    role: Literal["gpu", "companion", "support"] = "gpu"
    module: str | None = None
    other_modules: list[str] = []
    other_names: list[Name] = []
    same_for: list[Name] = []
    # What it loads.
    libraries: str | None = None
    picks: Literal["all", "any", "torch-cuda"] = "all"
    any_minor: str | None = None
    override: Variable | None = None
    optional: str | None = None
    opens: list[Opened] = []
    cuda_in: CudaIn | None = None
    finds_wheels: bool = True
    to_find_wheels: str | None = None
    system: System | None = None
    falls_back: bool = False
    # What it needs beside it.
    excludes: list[Name] = []
    plugins: list[Name] = []
    gpu_edition: Name | None = None
    comes_with: list[Text] = []
    same_version_as: Name | None = None
    torch: list[Pair] = []
    torch_extra: str | None = None
    compiles: Literal["c", "cuda"] | None = None
    least_gpu: str | None = None
    systems: list[Literal["linux", "windows", "macos"]] = []
    instead: str | None = None
    # Where its builds are.
    table_from: str | None = None
    with_cuda: str | None = None
    published: list[Published] = []
    elsewhere: str | None = None
    own_installer: OwnInstaller | None = None
    source_build: SourceBuild | None = None
    trial: str | None = None

    @property
    def names(self) -> list[str]:
        return [self.name, *self.other_names]

    @property
    def import_name(self) -> str:
        return self.module or self.name.replace("-", "_")

    def is_optional(self, version: str) -> bool:
        """Whether this version works without its compiled libraries."""
        return self.optional is not None and (not self.optional or bool(satisfies(version, self.optional)))

    def paired_torch(self, version: str) -> str | None:
        return next((pair.torch for pair in self.torch if satisfies(version, pair.versions)), None)


class _File(Table, frozen=True):
    package: dict[Name, Entry]


def by_every_name(tables: Mapping[str, Entry], from_site: bool = False) -> dict[str, Entry]:
    """Returns the entries of a file under each name that a distribution may have."""
    found: dict[str, Entry] = {}
    for key, table in tables.items():
        for name in (key, *table.same_for):
            entry = msgspec.structs.replace(table, name=name, from_site=from_site)
            found |= dict.fromkeys(entry.names, entry)
    return found


@cache
def builtin() -> dict[str, Entry]:
    return by_every_name(toml.read_builtin("packages.toml", _File).package)


def companions() -> tuple[str, ...]:
    """Returns the packages that are released together with torch."""
    return tuple(name for name, entry in builtin().items() if entry.role == "companion")


def distribution_of(module: str, known: Mapping[str, Entry]) -> str:
    """Returns the distribution that most likely holds a top-level module."""
    for entry in known.values():
        if module == entry.import_name or module in entry.other_modules:
            return entry.name
    return normalised(module).strip("-")
