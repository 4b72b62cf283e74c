"""Adds a release of torch to the tables, from its published wheels. docs/knowledge.md says how to use it."""

import argparse
import csv
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import published  # noqa: E402
from published import Contents, Wheel  # noqa: E402

COMPANIONS = ("torchvision", "torchaudio")
MOST_COMPANIONS_READ = 8
Row = dict[str, str]


def companion(pypi: str, name: str, torch: Version) -> list[Wheel]:
    """The wheels of the release that pins this torch, or else of the newest that accepts it."""
    everything = [wheel for wheel in published.wheels(pypi, name) if not wheel.version.is_prerelease]
    accepting = []
    for version in sorted({distribution.version for distribution in everything}, reverse=True)[:MOST_COMPANIONS_READ]:
        wheels = [distribution for distribution in everything if distribution.version == version]
        wanted = published.contents(wheels[0]).requires.get("torch")
        pins = [Version(clause.version) for clause in wanted.specifier if clause.operator == "=="] if wanted else []
        if pins == [torch]:
            return wheels
        if pins and pins[0] < torch:
            break
        if wanted and wanted.specifier.contains(torch):
            accepting.append(wheels)
    return accepting[0] if accepting else []


def build_row(torch: Version, variant: str, platform: str, inside: Contents | None) -> Row:
    row = {"torch": str(torch), "variant": variant, "platform": platform, "index_path": variant}
    if inside is None or not inside.cuda:
        by_hand = {"sass": "", "arch_basis": ""} if row["variant"].startswith("rocm") else {}
        return row | dict.fromkeys(("cuda", "sass", "ptx", "arch_basis"), "n/a") | by_hand
    if not inside.sass:
        sys.exit(f"The architectures of {torch}+{variant} for {platform} could not be read. Nothing was changed.")
    sass, ptx = (" ".join(target.rstrip("af") for target in targets) for targets in (inside.sass, inside.ptx))
    return row | {"cuda": inside.cuda, "sass": sass, "ptx": ptx or "none", "arch_basis": "wheel"}


def from_the_index(index: str, torch: Version, paired: dict[str, list[Wheel]]) -> Iterator[Row]:
    folders = {link.rstrip("/").rpartition("/")[2] for link in published.links(index + "/")}
    for variant in sorted(name for name in folders if re.fullmatch(r"cpu|xpu|cu\d+|rocm[\d.]+", name)):
        offered = [w for w in published.wheels(f"{index}/{variant}", "torch") if Version(w.version.public) == torch]
        beside = {name: published.wheels(f"{index}/{variant}", name) if offered else [] for name in COMPANIONS}
        for platform in sorted({wheel.platform for wheel in offered}):
            wheels = [wheel for wheel in offered if wheel.platform == platform]
            row = build_row(torch, variant, platform, published.contents(wheels[0]) if variant[:2] == "cu" else None)
            for name, wanted in paired.items():
                there = {wheel.version.public for wheel in beside[name] if wheel.platform == platform}
                row[f"{name}_on_index"] = "yes" if wanted and wanted[0].version.public in there else "no"
            yield row | {
                "published": "index",
                "pypi_default": "no",
                "local_tag": "yes" if wheels[0].version.local else "no",
                "index_pythons": " ".join(published.pythons(wheels)),
                "min_glibc": wheels[0].glibc,
                "source": "index,wheel",
            }


def release_row(
    torch: Version, on: dict[str, list[Wheel]], paired: dict[str, list[Wheel]], linux: published.Contents
) -> Row:
    """Describes a release from its wheels `on` each platform, its companions' wheels, and the Linux one's contents."""
    tags = [tag.rstrip("t") for tag in published.pythons([wheel for wheels in on.values() for wheel in wheels])]
    vision = [tag.rstrip("t") for tag in published.pythons(paired["torchvision"])]
    triton = linux.requires.get("triton")
    stops_early = vision and vision[-1] != tags[-1] and all(wheel.python for wheel in paired["torchvision"])
    return {
        "torch": str(torch),
        "python_min": tags[0],
        "python_max": tags[-1],
        **{
            f"pypi_pythons_{name.replace('-', '_')}": " ".join(published.pythons(found)) or "none"
            for name, found in on.items()
        },
        **{name: str(found[0].version) if found else "" for name, found in paired.items()},
        "torchvision_python_max": vision[-1] if stops_early else "",
        "triton": str(triton.specifier) if triton else "none",
        "numpy2": "yes" if torch >= Version("2.4.1") else "no",
        "min_glibc": on["linux-x86_64"][0].glibc,
        "source": "pypi,wheel,numpy2",
    }


def rows(torch: Version, pypi: str, index: str | None) -> tuple[Row, list[Row]]:
    wheels = [wheel for wheel in published.wheels(pypi, "torch") if wheel.version == torch]
    on = {platform: [wheel for wheel in wheels if wheel.platform == platform] for platform in published.PLATFORMS}
    if not on["linux-x86_64"]:
        sys.exit(f"PyPI has no torch {torch} for Linux x86-64. Nothing was changed.")
    paired = {name: companion(pypi, name, torch) for name in COMPANIONS}
    builds = {(row["variant"], row["platform"]): row for row in (from_the_index(index, torch, paired) if index else ())}
    inside = {platform: published.contents(found[0]) for platform, found in on.items() if found}
    for platform, contents in inside.items():
        variant = "cu" + contents.cuda.replace(".", "") if contents.cuda else "cpu"
        alone = build_row(torch, variant, platform, contents) | {"published": "pypi", "source": "pypi,wheel"}
        builds[variant, platform] = builds.get((variant, platform), alone) | {"pypi_default": "yes"}

    release = release_row(torch, on, paired, inside["linux-x86_64"])
    return release, sorted(builds.values(), key=lambda row: (row["platform"], row["variant"]))


def read(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def merge(path: Path, new: list[Row]) -> None:
    """Writes rows into a table. A new row takes the place of the old one for the same thing, and keeps its notes."""
    old = read(path)
    table = {(row["torch"], row.get("variant"), row.get("platform")): row for row in old}
    for row in new:
        key = (row["torch"], row.get("variant"), row.get("platform"))
        table[key] = table.get(key, {}) | row
    ordered = sorted(table.values(), key=lambda row: Version(row["torch"]))
    lines = [list(old[0]), *([row.get(column, "") for column in old[0]] for row in ordered)]
    path.write_text("".join("\t".join(line) + "\n" for line in lines), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", type=Version)
    parser.add_argument("--pypi", default="https://pypi.org/simple")
    parser.add_argument("--index", default="https://download.pytorch.org/whl", help="PyTorch's own index")
    parser.add_argument("--pypi-only", action="store_true", help="leave the builds on PyTorch's index as they are")
    parser.add_argument("--tables", type=Path, default=ROOT / "knowledge/tables")
    asked = parser.parse_args()
    try:
        release, builds = rows(asked.version, asked.pypi, None if asked.pypi_only else asked.index)
    except OSError as error:
        sys.exit(f"An index could not be read: {error}. Nothing was changed.")
    known = {row["cuda"] for row in read(asked.tables / "cuda_drivers.tsv")} | {"n/a"}
    if unknown := sorted({row["cuda"] for row in builds} - known):
        sys.exit(f"First add CUDA {', '.join(unknown)} to cuda_drivers.tsv. Nothing was changed.")
    merge(asked.tables / "torch_releases.tsv", [release])
    merge(asked.tables / "torch_builds.tsv", builds)
    print(f"Added torch {asked.version} with {len(builds)} builds. Read the diff, and set the date in sources.toml.")


if __name__ == "__main__":
    main()
