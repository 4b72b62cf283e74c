"""The compatibility tables, each read on first use. docs/knowledge.md describes their columns."""

import re
from functools import cache
from typing import Literal, TypeVar

import msgspec

from envdoctor.base import resources
from envdoctor.base.versions import major, numbers

YesNo = Literal["yes", "no", ""]
Platform = Literal["linux-x86_64", "linux-aarch64", "windows"]
ABSENT = ("", "none", "n/a")


def words(cell: str) -> list[str]:
    return [] if cell in ABSENT else cell.split()


class Release(msgspec.Struct, frozen=True):
    torch: str
    python_min: str
    python_max: str
    pypi_pythons_linux_x86_64: str
    pypi_pythons_linux_aarch64: str
    pypi_pythons_windows: str
    torchvision: str
    torchvision_python_max: str
    torchaudio: str
    triton: str
    numpy2: Literal["yes", "no", "not-windows"]
    min_glibc: str
    source: str

    def pythons(self, platform: Platform) -> list[str]:
        return words(getattr(self, "pypi_pythons_" + platform.replace("-", "_")))

    def companion(self, name: str) -> str | None:
        return {"torchvision": self.torchvision, "torchaudio": self.torchaudio}.get(name) or None

    @property
    def windows_triton(self) -> tuple[int, ...] | None:
        """The series of triton-windows that goes with it. Its first, 3.1, also serves PyTorch 2.4."""
        series = numbers(self.triton.lstrip("=~"))[:2]
        return max(series, (3, 1)) if series >= (3, 0) else None

    def takes_numpy2(self, windows: bool) -> bool:
        return self.numpy2 == "yes" or (self.numpy2 == "not-windows" and not windows)


class Build(msgspec.Struct, frozen=True):
    torch: str
    variant: str
    platform: Platform
    cuda: str
    index_path: str
    published: Literal["index", "site", "checked", "pypi", "matrix", "unconfirmed", "conda-forge", "amd"]
    pypi_default: YesNo
    sass: str
    ptx: str
    local_tag: YesNo
    index_pythons: str
    torchvision_on_index: YesNo
    torchaudio_on_index: YesNo
    min_glibc: str
    source: str

    @property
    def release(self) -> Release:
        return releases()[self.torch]

    @property
    def conda(self) -> bool:
        return self.published == "conda-forge"

    @property
    def backend(self) -> str:
        return next((name for name in ("rocm", "xpu", "cpu") if self.variant.startswith(name)), "cuda")

    def carries(self, companion: str) -> bool:
        """Whether the matching companion comes from the same place."""
        on_index = self.torchvision_on_index if companion == "torchvision" else self.torchaudio_on_index
        return bool(self.release.companion(companion)) and (self.pypi_default == "yes" or on_index != "no")


class Cuda(msgspec.Struct, frozen=True):
    cuda: str
    driver_branch: str
    min_driver_linux: str
    min_driver_windows: str
    sm_list: str
    max_gcc: str
    source: str

    def min_driver(self, windows: bool) -> str:
        return self.min_driver_windows if windows else self.min_driver_linux


class Branch(msgspec.Struct, frozen=True):
    branch: str
    max_cuda: str
    min_compute_capability: str
    source: str


class Model(msgspec.Struct, frozen=True):
    name: str
    compute_capability: str
    architecture: str
    pci_device_ids: str
    ambiguous: YesNo
    last_driver_branch: str
    kernel_module: str
    source: str


class AmdModel(msgspec.Struct, frozen=True):
    target: str
    integrated: YesNo
    override: str
    name: str
    pattern: str
    pci_device_ids: str
    source: str


class IntelModel(msgspec.Struct, frozen=True):
    name: str
    integrated: YesNo
    pci_device_ids: str
    source: str


class Dll(msgspec.Struct, frozen=True):
    pattern: str
    part_of: str
    remedy: Literal["runtime", "next-patch", "nvidia-driver", "amd-driver", "dependencies", "reinstall"]
    source: str


class Image(msgspec.Struct, frozen=True):
    tag: str
    cuda: str
    sass: str
    source: str


Row = TypeVar("Row")


def _lines(name: str) -> tuple[list[str], list[str]]:
    header, *lines = (resources.folder("knowledge") / "tables" / name).read_text(encoding="utf-8").splitlines()
    return header.split("\t"), lines


def _convert(columns: list[str], lines: list[str], row: type[Row]) -> list[Row]:
    cells = [dict(zip(columns, line.split("\t"), strict=True)) for line in lines]
    return msgspec.convert(cells, list[row])  # type: ignore[valid-type]


def read(name: str, row: type[Row]) -> list[Row]:
    return _convert(*_lines(name), row)


@cache
def releases() -> dict[str, Release]:
    """Returns the releases of torch by version, oldest first."""
    return {row.torch: row for row in read("torch_releases.tsv", Release)}


def newest_release() -> Release:
    return list(releases().values())[-1]


@cache
def _build_lines() -> tuple[list[str], list[str]]:
    return _lines("torch_builds.tsv")


@cache
def builds() -> list[Build]:
    return _convert(*_build_lines(), Build)


@cache
def builds_of(release: str) -> list[Build]:
    """Returns the builds of one release, without the cost of reading the others."""
    columns, lines = _build_lines()
    return _convert(columns, [line for line in lines if line.startswith(f"{release}\t")], Build)


class _CondaRow(msgspec.Struct, frozen=True):
    torch: str
    platforms: str
    cuda: str
    sass: str
    pythons: str
    min_glibc: str
    source: str


@cache
def conda_builds() -> list[Build]:
    """Returns conda-forge's builds. They have no index, and conda's solver finds their companions."""
    found = []
    for row in read("conda_builds.tsv", _CondaRow):
        cells = dict.fromkeys(("index_path", "ptx", "local_tag", "torchvision_on_index", "torchaudio_on_index"), "")
        cells |= msgspec.structs.asdict(row)
        cells |= {"published": "conda-forge", "pypi_default": "no", "index_pythons": row.pythons}
        cells["variant"] = "cpu" if row.cuda == "n/a" else "cu" + row.cuda.replace(".", "")
        found += [msgspec.convert(cells | {"platform": platform}, Build) for platform in row.platforms.split()]
    return found


@cache
def amd_builds() -> list[Build]:
    """Returns the builds on AMD's own index, where `index_path` is a whole URL."""
    cells = dict.fromkeys(("cuda", "ptx", "torchvision_on_index", "torchaudio_on_index", "min_glibc"), "")
    cells |= {"published": "amd", "pypi_default": "no", "local_tag": "yes"}
    return [msgspec.convert(cells | row, Build) for row in read("amd_builds.tsv", dict[str, str])]


@cache
def cudas() -> dict[str, Cuda]:
    return {row.cuda: row for row in read("cuda_drivers.tsv", Cuda)}


@cache
def branches() -> list[Branch]:
    return read("driver_branches.tsv", Branch)


@cache
def models() -> list[Model]:
    return read("gpus.tsv", Model)


@cache
def amd_models() -> dict[str, AmdModel]:
    """Returns AMD's GPUs by their target, such as gfx1100."""
    return {row.target: row for row in read("amd_gpus.tsv", AmdModel)}


@cache
def intel_models() -> list[IntelModel]:
    """Returns the Intel GPUs that PyTorch supports."""
    return read("intel_gpus.tsv", IntelModel)


@cache
def ngc_images() -> list[Image]:
    return read("ngc_images.tsv", Image)


@cache
def dlls() -> list[Dll]:
    return read("dlls.tsv", Dll)


def dll(name: str) -> Dll | None:
    """Finds where a DLL comes from, by its file's name."""
    return next((row for row in dlls() if re.fullmatch(row.pattern, name, re.IGNORECASE)), None)


def cuda(version: str | None) -> Cuda | None:
    return cudas().get(".".join(map(str, numbers(version)[:2])))


def branch(driver: str | None) -> Branch | None:
    """Returns a driver's branch: 572.61 belongs to branch 570."""
    return next((row for row in reversed(branches()) if int(row.branch) <= (major(driver) or 0)), None)


@cache
def last_branch(sm: int) -> int | None:
    """The last driver branch that supports this capability, or None while the newest still does."""
    supporting = [row for row in branches() if numbers(row.min_compute_capability) <= divmod(sm, 10)]
    return None if not supporting or supporting[-1] is branches()[-1] else int(supporting[-1].branch)


def model(pci_id: str | None = None, name: str | None = None) -> Model | None:
    """Finds a GPU by its PCI id, or else by a name that was sold with only one capability."""

    def plain(text: str) -> str:
        return text.lower().removeprefix("nvidia ")

    by_id = (row for row in models() if pci_id in row.pci_device_ids.split())
    by_name = (row for row in models() if name and row.ambiguous == "no" and plain(row.name) == plain(name))
    return next(by_id, None) or next(by_name, None)
