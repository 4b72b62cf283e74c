"""Writes knowledge/tables/library_history.tsv, which is to popular libraries what history.tsv is to torch.

Besides modules, its first column has `package:function` for a function's keywords, `package:*.method` for those of all
methods of one name, and `package:` for the attributes of all classes. It reads the last wheel on PyPI of each series.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import interfaces
import published
from make_history import SMALLEST_FIRST, Names, rows
from namespaces import Namespaces
from packaging.version import Version
from published import Wheel

TABLE = Path(__file__).resolve().parent.parent / "knowledge/tables/library_history.tsv"


class Library(NamedTuple):
    """A distribution, and the `first` release that is read. A series is so many `digits` of a version."""

    name: str
    first: str
    digits: int = 2


LIBRARIES = {
    "PIL": Library("pillow", "6", digits=1),
    "accelerate": Library("accelerate", "0.12"),
    "datasets": Library("datasets", "2.0"),
    "diffusers": Library("diffusers", "0.3"),
    "gradio": Library("gradio", "2", digits=1),
    "huggingface_hub": Library("huggingface-hub", "0.8"),
    "librosa": Library("librosa", "0.9"),
    "peft": Library("peft", "0.2"),
    "pydantic": Library("pydantic", "1", digits=1),
    "pytorch_lightning": Library("pytorch-lightning", "1.0"),
    "scipy": Library("scipy", "1.2"),
    "skimage": Library("scikit-image", "0.15"),
    "timm": Library("timm", "0.3"),
    "torchmetrics": Library("torchmetrics", "0.6"),
    "transformers": Library("transformers", "3.0"),
    "trl": Library("trl", "0.4"),
}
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


def wheel_of_each_series(index: str, library: Library) -> dict[str, Wheel]:
    wheels = published.wheels(index, library.name, SMALLEST_FIRST | {"any": "^any$"})
    wheels.sort(key=lambda wheel: (wheel.version, wheel.url))
    found = {}
    for wheel in wheels:
        if wheel.version >= Version(library.first) and not wheel.version.is_prerelease:
            found[".".join(map(str, wheel.version.release[: library.digits]))] = wheel
    return found


def names_in(wheel: Wheel, package: str) -> Names:
    """Returns the names of each module, the keywords of each function, and the attributes of the classes."""
    found: Names = {}
    statements = []
    with published.downloaded(wheel) as (archive, _):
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
    if name == interfaces.ANY_KEYWORD or UNUSED_NAME.search(name):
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
    parser.add_argument("--pypi", default="https://pypi.org/simple")
    parser.add_argument("--table", type=Path, default=TABLE)
    options = parser.parse_args()
    lines = ["module\tcame\twent\tnames\n"]
    for package, library in LIBRARIES.items():
        wheels = wheel_of_each_series(options.pypi, library)
        lines += library_rows(package, {series: names_in(wheel, package) for series, wheel in wheels.items()})
    options.table.write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
