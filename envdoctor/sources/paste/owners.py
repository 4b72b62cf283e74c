"""Says which package a file belongs to, from its path alone."""

import re
from collections.abc import Mapping

from envdoctor.base.versions import normalised
from envdoctor.knowledge import packages, providers
from envdoctor.knowledge.packages import Entry

SEPARATOR = re.compile(r"[/\\]+")
# The first name below site-packages. A wheel keeps its libraries in NAME.libs, and an egg has NAME-VERSION.
INSTALLED = re.compile(r"(?:site|dist)-packages[/\\]+([A-Za-z_]\w*)")
# Python's own library, and the code that it makes up.
PYTHONS_OWN = re.compile(r"(?i)^<frozen|[/\\]lib(?:64)?[/\\]+(?:python3[.\d]*t?[/\\]+)?[\w/\\]+\.py$")
# A compiled module beside its package is named after it, as in chamfer_cuda and fused_layer_norm_C.
COMPILED_SUFFIX = re.compile(r"_(\d_)?(cuda|C|ext|extensions|kernels)$")


def of_module(module: str, known: Mapping[str, Entry]) -> str:
    """Returns the distribution that most likely holds a top-level module."""
    name = packages.distribution_of(module, known)
    if name in known:
        return name
    if provider := providers.of_module(module):
        return provider.name
    stem = COMPILED_SUFFIX.sub("", module)
    return of_module(stem, known) if stem != module else name


def of_file(path: str, known: Mapping[str, Entry]) -> str | None:
    """Returns the package that holds a file, or None for the program's own code."""
    if installed := INSTALLED.findall(path):
        return of_module(installed[-1], known) or None
    # In a checkout, only a known package's own folder or compiled module tells.
    *folders, file = SEPARATOR.split(path)
    names = folders if file.endswith(".py") else [*folders, file.partition(".")[0]]
    for name in reversed(names):
        package = packages.distribution_of(name, known)
        if name == "torch" or (name.isidentifier() and package in known and known[package].role != "support"):
            return package
    return None


def is_pythons_own(path: str) -> bool:
    return not INSTALLED.search(path) and bool(PYTHONS_OWN.search(path))


def by_any_name(name: str, known: Mapping[str, Entry]) -> str | None:
    """Returns the known distribution that goes by a name. Dumps often give its module's."""
    if normalised(name) in known or name == "torch":
        return normalised(name)
    package = of_module(name.lower(), known)
    return package if package in known else None
