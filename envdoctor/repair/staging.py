"""Turns operations into the programs to run, with all that can fail on the network ahead of the first removal."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from envdoctor.fixes import operations, projects
from envdoctor.fixes.commands import preparations, spell
from envdoctor.fixes.installers import Argv, Tools
from envdoctor.machine import Patient
from envdoctor.model.findings import Operation

PHASES = ("fetch", "record", "change")


class Action(NamedTuple):
    """One program to run. Fetching changes nothing, and recording only the project's files."""

    phase: Literal["fetch", "record", "change"]
    title: str
    argv: Argv


def _title(verb: str, operation: Operation) -> str:
    names = operations.names(operation)
    title = f"{verb} {', '.join(names[:3])}"
    if len(names) > 3:
        title += f" and {len(names) - 3} more"
    return title


def _fetch(operation: Operation, tools: Tools, folder: Path, patient: Patient) -> tuple[list[Argv], Argv]:
    """Returns the commands that download what an install needs, and the install from what they left."""
    words = operation.arguments
    if operation.kind == "conda":
        python = [f"python={patient.python_tag}"] if patient.python_tag else []
        wanted = [word for word in words if word != "--force-reinstall"] + python
        download = [tools.conda_tool, "create", "--yes", "--download-only", "--prefix", str(folder), *wanted]
        return [download], tools.conda("install", "--yes", *words)
    if tools.uv:
        # uv downloads only into its cache. The second command proves that the cache has kept it.
        download = tools.pip("install", "--target", str(folder), *words)
        proof = tools.pip("install", "--offline", "--target", f"{folder}-offline", *words)
        return [download, proof], tools.pip("install", "--offline", *words)
    wanted, flags = operations.requirements(operation), operations.flags(operation)
    alone = [flag for flag in flags if flag == "--no-deps"]
    download = tools.pip("wheel", "--wheel-dir", str(folder), *alone, *wanted, *operations.sources(operation))
    by_name = [text.partition(" @ ")[0] for text in wanted]
    return [download], tools.pip("install", "--no-index", "--find-links", str(folder), *flags, *by_name)


def _actions(operation: Operation, patient: Patient, folder: Path, record: bool, alone: bool) -> list[Action]:
    """Returns the actions of one operation, which may be `alone` in its plan."""
    tools = Tools.of(patient)
    project, actions = tools.project, []
    title = _title("Removing" if operation.verb == "uninstall" else "Installing", operation)
    if operation.verb == "sync" or (project and project.tool == "pixi"):
        if not operation.arguments:
            title = "Installing the project's packages"
        return [Action("change", title, argv) for argv in spell(operation, tools, patient)]
    if project and record and operations.is_a_choice(operation, patient):
        for argv in projects.add(project, operation, install=False):
            actions.append(Action("record", "Recording it in the project", argv))
    final = tools.direct(operation)
    if operation.kind == "conda":
        final.append("--yes")
    # Within one command, the installers themselves download everything first.
    if operation.verb == "install" and (actions or not alone):
        downloads, final = _fetch(operation, tools, folder, patient)
        for argv in downloads:
            actions.append(Action("fetch", _title("Downloading", operation), argv))
    return [*actions, Action("change", title, final)]


def stage(wanted: Sequence[Operation], patient: Patient, folder: Path, record: bool = True) -> list[Action]:
    """Returns the programs to run, in order.

    `folder` takes the downloads. With `record`, a project's tool writes the new versions into its files.
    """
    actions = []
    for number, operation in enumerate(wanted):
        actions += _actions(operation, patient, folder / str(number), record, alone=len(wanted) == 1)
    actions.sort(key=lambda action: PHASES.index(action.phase))
    tools = Tools.of(patient)
    if not any(action.argv[: len(tools.own_pip)] == tools.own_pip for action in actions):
        return actions
    return [Action("fetch", "Installing pip", argv) for argv in preparations(wanted, tools, patient)] + actions
