"""Commands and configuration for a project, whose tool would undo a change that its files do not record."""

import ntpath
import posixpath
import re

from envdoctor.fixes import operations
from envdoctor.fixes.installers import Argv
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.facts import Project
from envdoctor.model.findings import Edit, Operation

FOLDER_OPTIONS = {"uv": "--project", "poetry": "--directory", "pdm": "--project", "pixi": "--manifest-path"}
ONLY_RECORD = {"uv": "--no-sync", "poetry": "--lock", "pdm": "--no-sync", "pixi": "--no-install"}


def _file(project: Project) -> str:
    known = project.file if project.file and project.file[0] != "-" else None
    return known or ("pixi.toml" if project.tool == "pixi" else "pyproject.toml")


def command(project: Project, *verb: str) -> Argv:
    """Returns a command of the project's tool that works from any folder."""
    file = _file(project)
    folder = (ntpath if "\\" in file else posixpath).dirname(file)
    place = [FOLDER_OPTIONS[project.tool], file if project.tool == "pixi" else folder] if folder else []
    return [project.tool, *verb, *place]


def sync(project: Project) -> Argv:
    return command(project, "sync" if project.tool == "uv" else "install")


def _index(operation: Operation) -> tuple[str, str] | None:
    """A name for the operation's index, and its URL."""
    option = operations.index(operation)
    return ("pytorch-" + re.sub(r"\W", "-", option[1].partition("/whl/")[2]), option[1]) if option else None


def _pins(project: Project, operation: Operation) -> list[str]:
    """Returns the requirements to record. uv and pixi lock for all platforms, some of which have no +variant."""
    pins = [re.sub(r",!=.*", "", text) for text in operations.requirements(operation)]
    return [text.partition("+")[0] for text in pins] if project.tool in ("uv", "pixi") else pins


def _from_pytorch(pins: list[str]) -> list[str]:
    return [text for text in pins if operations.name_in(text) in ("torch", *COMPANIONS)]


def add(project: Project, operation: Operation, install: bool = True) -> list[Argv]:
    """Records the operation's versions. Without `install`, only the project's files change."""
    pins, index = _pins(project, operation), _index(operation)
    adding = [*command(project, "add"), *([] if install else [ONLY_RECORD[project.tool]])]
    if project.tool == "pixi" and operation.kind == "pip":
        adding.append("--pypi")
    if not index or project.tool in ("uv", "pdm"):
        return [[*adding, *pins]]
    ours = _from_pytorch(pins)
    others = [[*adding, text] for text in pins if text not in ours]
    if project.tool == "pixi":  # its configuration holds the versions too
        return [*others, sync(project)]
    source = [*command(project, "source", "add"), "--priority=explicit", *index]
    return [source, [*adding, "--source", index[0], *ours], *others]


def configuration(project: Project, operation: Operation) -> Edit | None:
    """The lines that no command of the tool writes."""
    pins, index, file = _from_pytorch(_pins(project, operation)), _index(operation), _file(project)
    names = list(map(operations.name_in, pins))
    table = "tool.pixi." if file.endswith("pyproject.toml") else ""
    lines = []
    if operation.kind == "conda":
        cuda = re.search(r"=cuda(\d\d)", " ".join(operation.arguments))
        if project.tool == "pixi" and cuda:
            lines = [f"[{table}system-requirements]", f'cuda = "{cuda[1]}"']
    elif index and project.tool == "uv":
        lines = [
            "[[tool.uv.index]]",
            f'name = "{index[0]}"',
            f'url = "{index[1]}"',
            "explicit = true",
            "[tool.uv.sources]",
            *(f"""{name} = {{ index = "{index[0]}", marker = "sys_platform != 'darwin'" }}""" for name in names),
        ]
    elif index and project.tool == "pdm":
        listed = ", ".join(f'"{name}"' for name in names)
        lines = ["[[tool.pdm.source]]", f'name = "{index[0]}"', f'url = "{index[1]}"', f"include_packages = [{listed}]"]
        # Or pdm would look there for every other package too.
        lines.append('exclude_packages = ["*"]')
    elif index and project.tool == "pixi":
        lines = [f"[{table}pypi-dependencies]"]
        for name, text in zip(names, pins, strict=True):
            lines.append(f'{name} = {{ version = "{text.removeprefix(name)}", index = "{index[1]}" }}')
    return Edit(file, "toml", lines) if lines else None


def in_the_way(project: Project, operation: Operation) -> list[str]:
    """The other indexes of PyTorch that the project's file names. Only poetry's own command overrides them."""
    index = _index(operation)
    if not _from_pytorch(operations.requirements(operation)) or (index and project.tool == "poetry"):
        return []
    return [folder for folder in project.indexes if not (index and index[1].endswith("/whl/" + folder))]
