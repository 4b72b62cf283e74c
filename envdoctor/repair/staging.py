"""Turns operations into the programs to run, with all that can fail on the network ahead of the first removal."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from envdoctor.fixes import operations, projects
from envdoctor.fixes.commands import preparations, spell
from envdoctor.fixes.installers import Argv, Tools
from envdoctor.machine import Patient
from envdoctor.model.findings import Operation


class Action(NamedTuple):
    """Fetching changes nothing, and recording only the project's files."""

    phase: Literal["fetch", "record", "change"]
    title: str
    argv: Argv


def _title(verb: str, operation: Operation) -> str:
    names = operations.names(operation)
    return f"{verb} {', '.join(names[:3])}" + (f" and {len(names) - 3} more" if names[3:] else "")


def _fetch(operation: Operation, tools: Tools, folder: Path, patient: Patient) -> tuple[list[Argv], Argv]:
    """The commands that download what an install needs, and the install from what they left."""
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


def stage(wanted: Sequence[Operation], patient: Patient, folder: Path, record: bool = True) -> list[Action]:
    """`folder` takes the downloads. With `record`, a project's tool writes the new versions into its files."""
    tools = Tools.of(patient)
    project, actions = tools.project, []
    for number, operation in enumerate(wanted):
        doing = _title("Removing" if operation.verb == "uninstall" else "Installing", operation)
        if operation.verb == "sync" or (project and project.tool == "pixi"):
            title = doing if operation.arguments else "Installing the project's packages"
            actions += [Action("change", title, argv) for argv in spell(operation, tools, patient)]
            continue
        if project and record and operations.is_a_choice(operation, patient):
            recording = projects.add(project, operation, install=False)
            actions += [Action("record", "Recording it in the project", argv) for argv in recording]
        final = tools.direct(operation) + (["--yes"] if operation.kind == "conda" else [])
        # Within one command, the installers themselves download everything first.
        if operation.verb == "install" and (len(wanted) > 1 or actions):
            downloads, final = _fetch(operation, tools, folder / str(number), patient)
            actions += [Action("fetch", _title("Downloading", operation), argv) for argv in downloads]
        actions.append(Action("change", doing, final))
    actions.sort(key=lambda action: ("fetch", "record", "change").index(action.phase))
    if any(action.argv[: len(tools.own_pip)] == tools.own_pip for action in actions):
        actions[:0] = [Action("fetch", "Installing pip", argv) for argv in preparations(wanted, tools, patient)]
    return actions
