"""Lists the wheels on a package index, and reads what is inside them."""

import contextlib
import html
import mmap
import re
import shutil
import sys
import tempfile
import urllib.error
import urllib.request
import zipfile
from collections.abc import Iterable, Iterator
from email import message_from_bytes
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urljoin

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from probes import fatbin, torch_files

TIMEOUT_S = 120
PLATFORMS = {"linux-x86_64": r"linux.*_x86_64", "linux-aarch64": r"linux.*_aarch64", "windows": r"win_amd64"}
GLIBC_ALIASES = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}


class Wheel(NamedTuple):
    """A wheel on an index.

    `python` is as in the tables, "3.11" or "3.14t", and None for a wheel that is not tied to one.
    """

    url: str
    version: Version
    python: str | None
    platform: str
    glibc: str


class Contents(NamedTuple):
    cuda: str | None
    sass: list[str]
    ptx: list[str]
    requires: dict[str, Requirement]


def links(url: str) -> list[str]:
    """Returns the links on an index's page, without what was yanked. A page that is not there has none."""
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_S) as page:
            anchors = re.findall(r"<a\s[^>]*>", page.read().decode())
    except urllib.error.HTTPError as error:
        if error.code in (403, 404):  # PyTorch's index answers 403
            return []
        raise
    found = (re.search(r'href="([^"#]+)', anchor) for anchor in anchors if "data-yanked" not in anchor)
    return [urljoin(url, html.unescape(match[1])) for match in found if match]


def _glibc(tag: str) -> str:
    stated = re.match(r"manylinux_(\d+)_(\d+)", tag)
    return f"{stated[1]}.{stated[2]}" if stated else GLIBC_ALIASES.get(tag.partition("_")[0], "")


def wheels(index: str, package: str, platforms: dict[str, str] = PLATFORMS) -> list[Wheel]:
    """Returns a package's wheels for these platforms, each of which has a name and a pattern for its tags."""
    found = []
    for url in links(f"{index}/{package}/"):
        if not url.endswith(".whl"):
            continue
        try:
            _, version, _, tags = parse_wheel_filename(unquote(url.rpartition("/")[2]))
        except InvalidWheelFilename:  # PyPI once took any name
            continue
        tag, python = min(tags, key=str), None
        if tag.interpreter.startswith("cp3") and tag.abi.startswith("cp"):
            python = "3." + tag.interpreter.removeprefix("cp3") + ("t" if tag.abi.endswith("t") else "")
        for platform, pattern in platforms.items():
            if re.search(pattern, tag.platform):
                found.append(Wheel(url, version, python, platform, _glibc(tag.platform)))
    return found


def pythons(wheels: Iterable[Wheel]) -> list[str]:
    return sorted({wheel.python for wheel in wheels if wheel.python}, key=lambda tag: (Version(tag.rstrip("t")), tag))


@contextlib.contextmanager
def downloaded(wheel: Wheel) -> Iterator[tuple[zipfile.ZipFile, Path]]:
    print(f"Reading {unquote(wheel.url.rpartition('/')[2])}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile(dir=folder) as file:
        with urllib.request.urlopen(wheel.url, timeout=TIMEOUT_S) as response:
            shutil.copyfileobj(response, file)
        with zipfile.ZipFile(file) as archive:
            yield archive, Path(folder)


def _flags_in_dll(path: Path) -> tuple[list[str], list[str]]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = data.find(b"-gencode;arch=")
        return fatbin.from_flags(data[start : data.find(b"\0", start)].decode() if start >= 0 else "")


def contents(wheel: Wheel) -> Contents:
    with downloaded(wheel) as (archive, folder):
        names = archive.namelist()
        metadata = message_from_bytes(archive.read(next(n for n in names if n.endswith(".dist-info/METADATA"))))
        wanted = ("torch/version.py", "torch/lib/libtorch_cuda.so", "torch/lib/torch_cuda.dll")
        archive.extractall(folder, [name for name in wanted if name in names])
        dll = folder / wanted[2]
        sass, ptx = _flags_in_dll(dll) if dll.exists() else fatbin.architectures(str(dll.parent)) or ([], [])
        cuda = torch_files.version_file(str(folder / "torch")).get("cuda")
    requires = {
        requirement.name: requirement for requirement in map(Requirement, metadata.get_all("Requires-Dist", []))
    }
    return Contents(cuda, sass, ptx, requires)
