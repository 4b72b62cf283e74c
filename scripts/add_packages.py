"""Adds the releases on PyPI that it lacks to knowledge/tables/package_builds.tsv.

It covers each package of knowledge/packages.toml that has `table_from`. It reads only the parts of a wheel that it
needs, through HTTP range requests.
"""

import argparse
import csv
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from email import message_from_bytes
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import published
from packaging.requirements import Requirement
from packaging.version import Version
from published import Wheel
from remotezip import RemoteZip

from envdoctor.knowledge import package_builds, packages
from envdoctor.knowledge.packages import Entry
from probes import native

TABLE = Path(__file__).resolve().parent.parent / "knowledge/tables/package_builds.tsv"
COLUMNS = package_builds.Release.__struct_fields__
BLOCK = 1 << 22
Row = dict[str, str]


def numbers_in(archive: ZipFile, member: str, cuda_pattern: str) -> tuple[str, str]:
    """Returns the CUDA and cuDNN majors that a file names. The names of a library's needs all stand together."""
    with archive.open(member) as file:
        data = b""
        while block := file.read(BLOCK):
            data = data[-BLOCK // 4 :] + block
            if cuda := re.search(cuda_pattern.encode(), data):
                cudnn = re.search(native.CUDNN_MAJOR.pattern.encode(), data)
                return cuda[1].decode(), cudnn[1].decode() if cudnn else ""
    return "", ""


def cuda_of(archive: ZipFile, name: str, entry: Entry) -> tuple[str, str]:
    if in_name := re.search(r"cuda(1\d)x", name):
        return in_name[1], ""
    members = archive.namelist()
    matches = native.matching(entry.cuda_in.file if entry.cuda_in else entry.libraries or "^$", members)
    if not matches:
        return "", ""
    if entry.picks == "torch-cuda":
        return " ".join(sorted({native.dotted(match[1]) for match in matches}, key=float)), ""
    smallest = min((match.string for match in matches), key=lambda member: archive.getinfo(member).file_size)
    return numbers_in(archive, smallest, entry.cuda_in.pattern if entry.cuda_in else native.CUDA_MAJOR.pattern)


def row(name: str, entry: Entry, wheels: list[Wheel]) -> Row:
    linux = [wheel for wheel in wheels if wheel.platform in ("linux-x86_64", "any")]
    print(f"Reading {name} {linux[0].version}", file=sys.stderr)
    with RemoteZip(linux[-1].url, timeout=published.TIMEOUT_S) as archive:
        member = next(member for member in archive.namelist() if member.endswith(".dist-info/METADATA"))
        metadata = message_from_bytes(archive.read(member))
        cuda, cudnn = cuda_of(archive, name, entry)
    torch = ""
    for requirement in map(Requirement, metadata.get_all("Requires-Dist", [])):
        if requirement.name == "torch" and (not requirement.marker or requirement.marker.evaluate({"extra": ""})):
            torch = str(requirement.specifier)
    return {
        "name": name,
        "version": str(linux[0].version),
        "torch": torch,
        "cuda": cuda,
        "cudnn": cudnn,
        "pythons": " ".join(published.pythons(linux)),
        "requires_python": metadata.get("Requires-Python", "").replace(" ", ""),
        "glibc": linux[-1].glibc,
        "windows": "yes" if any(wheel.platform == "windows" for wheel in wheels) else "no",
    }


def lacking(index: str, name: str, entry: Entry, table: list[Row]) -> list[list[Wheel]]:
    """Returns the wheels of each release that has one for Linux x86-64, and is not yet in the table."""
    present = {Version(known["version"]) for known in table if known["name"] == name}
    by_version: dict[Version, list[Wheel]] = {}
    for wheel in published.wheels(index, name, published.PLATFORMS | {"any": "^any$"}):
        if wheel.version >= Version(entry.table_from or "0") and not wheel.version.is_prerelease:
            by_version.setdefault(wheel.version, []).append(wheel)
    found = [wheels for version, wheels in by_version.items() if version not in present]
    return [wheels for wheels in found if any(wheel.platform in ("linux-x86_64", "any") for wheel in wheels)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these packages")
    parser.add_argument("--pypi", default="https://pypi.org/simple")
    parser.add_argument("--table", type=Path, default=TABLE)
    options = parser.parse_args()
    table: list[Row] = []
    if options.table.exists():
        table = list(csv.DictReader(options.table.read_text().splitlines(), delimiter="\t"))
    for name, entry in packages.builtin().items():
        if not entry.table_from or (options.names and name not in options.names):
            continue
        with ThreadPoolExecutor(4) as pool:
            table += pool.map(partial(row, name, entry), lacking(options.pypi, name, entry, table))
        table.sort(key=lambda known: (known["name"], Version(known["version"])))
        lines = [COLUMNS, *([known[column] for column in COLUMNS] for known in table)]
        options.table.write_text("".join("\t".join(line) + "\n" for line in lines), encoding="utf-8")


if __name__ == "__main__":
    main()
