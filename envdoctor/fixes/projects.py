"""Commands and configuration for a project, whose tool would undo a change that its files do not record."""

import json
import ntpath
import posixpath
import re

from envdoctor.base.versions import numbers
from envdoctor.fixes import operations
from envdoctor.fixes.installers import Argv
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.facts import Project
from envdoctor.model.findings import Edit, Operation

FOLDER_OPTIONS = {"uv": "--project", "poetry": "--directory", "pdm": "--project", "pixi": "--manifest-path"}
ONLY_RECORD = {"uv": "--no-sync", "poetry": "--lock", "pdm": "--no-sync", "pixi": "--no-install"}


def _file(project: Project) -> str:
    if project.file and not project.file.startswith("-"):
        return project.file
    return "pixi.toml" if project.tool == "pixi" else "pyproject.toml"


def command(project: Project, *verb: str) -> Argv:
    """Returns a command of the project's tool that works from any folder."""
    file = _file(project)
    folder = ntpath.dirname(file) if "\\" in file else posixpath.dirname(file)
    if not folder:
        return [project.tool, *verb]
    return [project.tool, *verb, FOLDER_OPTIONS[project.tool], file if project.tool == "pixi" else folder]


def sync(project: Project) -> Argv:
    return command(project, "sync" if project.tool == "uv" else "install")


def _index(operation: Operation) -> tuple[str, str] | None:
    """Returns a name for the operation's index, and its URL."""
    option = operations.index(operation)
    if not option:
        return None
    return "pytorch-" + re.sub(r"\W", "-", option[1].partition("/whl/")[2] or "amd"), option[1]


def _needs_the_whole_index(url: str) -> bool:
    """Returns whether its torch depends on ROCm's own packages, which are dozens, and which PyPI lacks."""
    return "/whl/" not in url or numbers(url.partition("/whl/rocm")[2]) >= (7, 10)


def _triton(operation: Operation) -> list[str]:
    """Returns the Triton that a ROCm or XPU build depends on, which is only on the build's own index."""
    index, pins = _index(operation), operations.requirements(operation)
    if not index or _needs_the_whole_index(index[1]):
        return []
    version = next((numbers(text.partition("==")[2]) for text in pins if text.startswith("torch==")), ())
    backend = re.search(r"/whl/(rocm|xpu)", index[1])
    if not backend or version < (2,):
        return []
    return [f"triton-{backend[1]}" if version >= (2, 10) else f"pytorch-triton-{backend[1]}"]


def _pins(project: Project, operation: Operation) -> list[str]:
    """Returns the requirements to record. uv and pixi lock for all platforms, some of which have no +variant."""
    pins = [re.sub(r",!=.*", "", text) for text in operations.requirements(operation)]
    return [text.partition("+")[0] for text in pins] if project.tool in ("uv", "pixi") else pins


def _from_pytorch(pins: list[str]) -> list[str]:
    return [text for text in pins if operations.name_in(text) in ("torch", *COMPANIONS)]


def add(project: Project, operation: Operation, install: bool = True) -> list[Argv]:
    """Records the operation's versions. Without `install`, only the project's files change."""
    pins, index = _pins(project, operation), _index(operation)
    adding = command(project, "add")
    if not install:
        adding.append(ONLY_RECORD[project.tool])
    if project.tool == "pixi" and operation.kind == "pip":
        adding.append("--pypi")
    if not index or project.tool == "pdm":
        return [[*adding, *pins]]
    if project.tool == "uv":  # it takes from an explicit index only what the project itself depends on
        marker = _marker(index[1])
        if "linux" in marker:  # in a Unix shell, double quotes need no escapes
            marker = marker.replace("'", '"')
        return [[*adding, *pins, *(f"{name}; {marker}" for name in _triton(operation))]]
    ours = _from_pytorch(pins)
    others = [[*adding, text] for text in pins if text not in ours]
    if project.tool == "pixi":  # its configuration holds the versions too
        return [*others, sync(project)]
    priority = "supplemental" if _needs_the_whole_index(index[1]) else "explicit"
    source = [*command(project, "source", "add"), f"--priority={priority}", *index]
    triton = [f"{name}>=2" for name in _triton(operation)]  # without a range, poetry would insist on the newest
    return [source, [*adding, "--source", index[0], *ours, *triton], *others]


def _marker(url: str) -> str:
    """Returns the systems that an index has wheels for."""
    return "sys_platform == 'linux'" if "/whl/rocm" in url else "sys_platform != 'darwin'"


def _for_uv(index: str, url: str, names: list[str]) -> list[str]:
    lines = ["[[tool.uv.index]]", f'name = "{index}"', f'url = "{url}"']
    if not _needs_the_whole_index(url):
        lines.append("explicit = true")
    lines.append("[tool.uv.sources]")
    return lines + [f'{name} = {{ index = "{index}", marker = "{_marker(url)}" }}' for name in names]


def _for_pdm(index: str, url: str, names: list[str]) -> list[str]:
    if _needs_the_whole_index(url):
        names = [*names, "rocm*", "amd-*", "triton*"]
    listed = ", ".join(f'"{name}"' for name in names)
    # Without the last line, pdm would look there for every other package too.
    return [
        "[[tool.pdm.source]]",
        f'name = "{index}"',
        f'url = "{url}"',
        f"include_packages = [{listed}]",
        'exclude_packages = ["*"]',
    ]


def _for_pixi(table: str, url: str, pins: list[str]) -> list[str]:
    lines = [f"[{table}pypi-options]", f'extra-index-urls = ["{url}"]'] if _needs_the_whole_index(url) else []
    lines.append(f"[{table}pypi-dependencies]")
    for text in pins:
        name = operations.name_in(text)
        extras, _, version = text.removeprefix(name).rpartition("]")
        listed = f", extras = {json.dumps(extras[1:].split(','))}" if extras else ""
        lines.append(f'{name} = {{ version = "{version or "*"}", index = "{url}"{listed} }}')
    return lines


def configuration(project: Project, operation: Operation) -> Edit | None:
    """Returns the lines that no command of the tool writes."""
    pins = _from_pytorch(_pins(project, operation)) + _triton(operation)
    index, file = _index(operation), _file(project)
    names = list(map(operations.name_in, pins))
    table = "tool.pixi." if file.endswith("pyproject.toml") else ""
    lines = []
    if operation.kind == "conda":
        cuda = re.search(r"=cuda(\d\d)", " ".join(operation.arguments))
        if project.tool == "pixi" and cuda:
            lines = [f"[{table}system-requirements]", f'cuda = "{cuda[1]}"']
    elif index and project.tool == "uv":
        lines = _for_uv(*index, names)
    elif index and project.tool == "pdm":
        lines = _for_pdm(*index, names)
    elif index and project.tool == "pixi":
        lines = _for_pixi(table, index[1], pins)
    return Edit(file, "toml", lines) if lines else None


def in_the_way(project: Project, operation: Operation) -> list[str]:
    """Returns the other indexes of PyTorch that the project's file names. Only poetry's own command overrides them."""
    index = _index(operation)
    if not _from_pytorch(operations.requirements(operation)) or (index and project.tool == "poetry"):
        return []
    return [folder for folder in project.indexes if not (index and index[1].endswith("/whl/" + folder))]
