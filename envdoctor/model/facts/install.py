"""The interpreter, what is installed for it, and the tools that build extensions."""

from typing import Literal

from msgspec import field

from envdoctor.model.facts.record import Record


class Conda(Record, frozen=True):
    """`forge` says whether its pytorch is conda-forge's. `selectors` hold that to one variant."""

    tool: Literal["conda", "mamba", "micromamba"] = "conda"
    forge: bool | None = None
    selectors: list[Literal["pytorch-cpu", "pytorch-gpu"]] = []


class Project(Record, frozen=True):
    """`indexes` are the folders of PyTorch's index that its file names."""

    tool: Literal["uv", "poetry", "pdm", "pixi"]
    file: str | None = None
    locked_torch: str | None = None
    indexes: list[str] = []


class Python(Record, frozen=True):
    executable: str | None = None
    chosen_by: str | None = None
    version: str | None = None
    implementation: str | None = None
    bits: int | None = None
    free_threaded: bool | None = None
    prefix: str | None = None
    kind: Literal["venv", "conda", "system"] | None = None
    made_by_uv: bool | None = None
    has_pip: bool | None = None
    externally_managed: bool | None = None
    others_with_torch: list[str] | None = None
    conda: Conda | None = None
    project: Project | None = None


class Nvcc(Record, frozen=True):
    """`selected` marks the one that torch would build extensions with."""

    path: str | None = None
    version: str | None = None
    selected: bool = False


class Compiler(Record, frozen=True):
    found: bool | None = None
    path: str | None = None
    family: Literal["gcc", "clang", "msvc"] | None = None
    version: str | None = None


class Toolkit(Record, frozen=True):
    home: str | None = None
    chosen_by: str | None = None
    nvccs: list[Nvcc] | None = None
    compiler: Compiler = field(default_factory=Compiler)


class Library(Record, frozen=True):
    """A CUDA library that the loader will take. `replaced` lists the wheels whose own copy it overwrote."""

    name: str
    path: str
    through: Literal["rpath", "sys.path", "LD_LIBRARY_PATH", "LD_PRELOAD", "system"] | None = None
    file: str | None = None
    package: str | None = None
    version: str | None = None
    replaced: list[str] = []


class LinkProblem(Record, frozen=True):
    """The library at `path` lacks the library, symbol or version `missing`, which `provider` should have had."""

    kind: Literal["library", "symbol", "version", "truncated"]
    path: str
    missing: str
    provider: str | None = None


class Requirement(Record, frozen=True):
    """The `range` of torch that an installed package accepts, where its `marker` holds."""

    package: str
    version: str
    range: str
    marker: str | None = None


class Torch(Record, frozen=True):
    """`sass` and `ptx` hold targets such as "86". `requires` maps nvidia-* wheels to version ranges."""

    installed: bool | None = None
    path: str | None = None
    version: str | None = None
    backend: Literal["cuda", "rocm", "xpu", "cpu"] | None = None
    cuda: str | None = None
    hip: str | None = None
    complete: bool | None = None
    shadowed_by: str | None = None
    sass: list[str] | None = None
    ptx: list[str] | None = None
    requires: dict[str, str] = {}
    wanted_by: list[Requirement] = []
    libraries: list[Library] = []
    link_problems: list[LinkProblem] | None = None


class Damage(Record, frozen=True):
    """A file that differs from its RECORD. Without a `size`, it is gone."""

    path: str
    recorded: int | None = None
    size: int | None = None
    truncated: bool | None = None


class Package(Record, frozen=True):
    """`build` is the version in its version.py. Only packages linked against torch have `link_problems`."""

    name: str
    version: str
    site: str | None = None
    installer: str | None = None
    build: str | None = None
    requires_torch: str | None = None
    damage: list[Damage] = []
    link_problems: list[LinkProblem] | None = None
