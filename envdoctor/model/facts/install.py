"""The interpreter, what is installed for it, and the tools that build extensions."""

from typing import Literal

from msgspec import field

from envdoctor.model.facts.record import Public, Record


class Conda(Record, frozen=True):
    """A conda environment. `forge` says whether its pytorch is conda-forge's. `selectors` hold that to one variant."""

    tool: Literal["conda", "mamba", "micromamba"] = "conda"
    forge: bool | None = None
    selectors: list[Literal["pytorch-cpu", "pytorch-gpu"]] = []


class Project(Record, frozen=True):
    """The project that manages the environment. `indexes` are the folders of PyTorch's index that its file names."""

    tool: Literal["uv", "poetry", "pdm", "pixi"]
    file: str | None = None
    locked_torch: Public | None = None
    indexes: list[Public] = []


class Python(Record, frozen=True):
    """The examined interpreter.

    `pip` is pip's version. A `portable` Python is an application's own, whose ._pth file fixes its path.
    """

    executable: str | None = None
    chosen_by: Public | None = None
    version: Public | None = None
    implementation: Public | None = None
    bits: int | None = None
    free_threaded: bool | None = None
    prefix: str | None = None
    kind: Literal["venv", "conda", "system"] | None = None
    made_by_uv: bool | None = None
    has_pip: bool | None = None
    pip: Public | None = None
    portable: bool | None = None
    has_headers: bool | None = None
    externally_managed: bool | None = None
    others_with_torch: list[str] | None = None
    conda: Conda | None = None
    project: Project | None = None


class Nvcc(Record, frozen=True):
    """A CUDA compiler. torch would build extensions with the `selected` one, and a `flaw` keeps it from compiling."""

    path: str | None = None
    version: Public | None = None
    selected: bool = False
    flaw: str | None = None


class Compiler(Record, frozen=True):
    found: bool | None = None
    path: str | None = None
    family: Literal["gcc", "clang", "msvc"] | None = None
    version: Public | None = None


class Toolkit(Record, frozen=True):
    """The tools that compile. `ptxas` is the CUDA version of the assembler that Triton would use."""

    home: str | None = None
    chosen_by: Public | None = None
    nvccs: list[Nvcc] | None = None
    compiler: Compiler = field(default_factory=Compiler)
    ptxas: Public | None = None


class Library(Record, frozen=True):
    """A CUDA library that the loader will take. `replaced` lists the wheels whose own copy it overwrote."""

    name: Public
    path: str
    through: Literal["rpath", "sys.path", "LD_LIBRARY_PATH", "LD_PRELOAD", "system"] | None = None
    file: str | None = None
    package: Public | None = None
    version: Public | None = None
    replaced: list[Public] = []


class LinkProblem(Record, frozen=True):
    """The library at `path` lacks the library, symbol or version `missing`, which `provider` should have had.

    An "unreachable" library is installed at `provider`, where the loader does not look. On Windows, `package` is the
    distribution that recorded the missing DLL or the provider, and `leftover` says that none recorded the library.
    """

    kind: Literal["library", "symbol", "version", "truncated", "unreachable"]
    path: str
    missing: str
    provider: str | None = None
    package: Public | None = None
    leftover: bool | None = None


class Requirement(Record, frozen=True):
    """The `range` of another package that the installed `package` accepts, where its `marker` holds."""

    package: Public
    version: Public
    range: Public
    marker: str | None = None


class Torch(Record, frozen=True):
    """The installed torch, as its files describe it.

    `sass` and `ptx` hold targets such as "86". `requires` maps nvidia-* wheels to version ranges. `gfx` holds a ROCm
    build's targets, and `gfx_packages` those of AMD's device packages, where it has such.
    """

    installed: bool | None = None
    path: str | None = None
    version: Public | None = None
    backend: Literal["cuda", "rocm", "xpu", "cpu"] | None = None
    cuda: Public | None = None
    hip: Public | None = None
    complete: bool | None = None
    shadowed_by: str | None = None
    sass: list[Public] | None = None
    ptx: list[Public] | None = None
    gfx: list[Public] | None = None
    gfx_packages: list[Public] | None = None
    requires: dict[Public, Public] = {}
    wanted_by: list[Requirement] = []
    triton: list[Requirement] = []
    libraries: list[Library] = []
    link_problems: list[LinkProblem] | None = None


class Damage(Record, frozen=True):
    """A file that differs from its RECORD. Without a `size`, it is gone."""

    path: str
    recorded: int | None = None
    size: int | None = None
    truncated: bool | None = None


class Native(Record, frozen=True):
    """What a package's compiled code needs, read from the `library` that it would load.

    Without a `library`, it has none for the GPU. `cuda` and `cudnn` are majors, and `variants` the CUDA versions
    that it has a library for. `wheels` are the nvidia-* wheels that it loads from. With `loaded_on_import`, the
    library is a Python module that has no sibling for another torch or CUDA.
    """

    library: str | None = None
    cuda: Public | None = None
    cudnn: Public | None = None
    torch_abi: Literal["c++", "stable"] | None = None
    variants: list[Public] = []
    sass: list[Public] = []
    ptx: list[Public] = []
    wheels: list[Public] = []
    loaded_on_import: bool = False


class Package(Record, frozen=True):
    """An installed distribution.

    `build` is the version in its version.py, and `asked_as` the name by which the user asked about it.
    `link_problems` is known only where it has libraries that need torch or CUDA. `shares_files_with` are the
    distributions that own the same libraries, and `overwritten` says that theirs are the ones on disk.
    `origin` is the file, folder or repository that it was installed from, unless that was an index.
    """

    name: Public
    version: Public
    site: str | None = None
    installer: Public | None = None
    build: Public | None = None
    requires_torch: str | None = None
    damage: list[Damage] = []
    link_problems: list[LinkProblem] | None = None
    native: Native | None = None
    shares_files_with: list[Public] = []
    overwritten: bool = False
    wanted_by: list[Requirement] = []
    asked_as: Public | None = None
    origin: str | None = None

    @property
    def links_torch(self) -> bool:
        """Whether it is compiled against torch. The first release recorded the links of no other package."""
        return self.native.torch_abi is not None if self.native else self.link_problems is not None


class Attempt(Record, frozen=True):
    """What happened when a package was imported and tried. `on_gpu` is False if it went on with the CPU instead."""

    module: Public
    traceback: str | None = None
    on_gpu: bool | None = None
