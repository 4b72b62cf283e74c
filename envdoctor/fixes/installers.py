"""Which installer manages the examined environment, and the arguments that it takes."""

import re
from typing import NamedTuple

from envdoctor.base.versions import numbers
from envdoctor.machine import Patient
from envdoctor.model.facts import Facts, Installer, Project
from envdoctor.model.findings import Operation

CONDAS = ("conda", "mamba", "micromamba")
Argv = list[str]


def interpreter(facts: Facts) -> str:
    """Returns the Python to put at the head of a command. A ticket may name any program as its interpreter."""
    path = facts.python.executable or ""
    return path if re.search(r"(?i)(^|[/\\])(python|pypy)[\w.-]*$", path) and path[0] != "-" else "python"


def _conda_tool(patient: Patient) -> Installer:
    conda, asked = patient.facts.python.conda, patient.facts.options.installer
    if asked in CONDAS:
        return asked
    return conda.tool if conda else "conda"


def _has_only_uv(patient: Patient) -> bool:
    python = patient.facts.python
    if python.portable and python.has_pip is False:  # it has no ensurepip either
        return True
    return patient.installer == "uv" or (bool(python.made_by_uv) and not python.has_pip)


def detect(patient: Patient) -> Installer:
    """Returns the installer. Here "uv" is a uv project, and "uv-pip" an environment that uv fills."""
    python, asked = patient.facts.python, patient.facts.options.installer
    if asked == "uv" and not (python.project and python.project.tool == "uv"):
        return "uv-pip"
    if asked:
        return asked
    if python.project:
        return python.project.tool
    if patient.installer == "conda" or (python.kind == "conda" and patient.facts.torch.installed is False):
        return _conda_tool(patient)
    return "uv-pip" if _has_only_uv(patient) else "pip"


def wants_conda_builds(patient: Patient) -> bool:
    if patient.vendor:  # another build goes into a new venv
        return False
    installer = detect(patient)
    return installer in CONDAS or (installer == "pixi" and patient.installer in ("conda", None))


def has_faulty_pip(patient: Patient, fresh: bool) -> bool:
    """Returns whether pip would fail on PyTorch's index. A `fresh` pip is the one that comes with this Python.

    pip 22.3 to 23.1 rejects the index's typing_extensions for its spelling, and before 20.3 it knows no recent wheel.
    """
    if fresh:
        return (3,) < numbers(patient.facts.python.version) < (3, 11, 5)
    version = numbers(patient.facts.python.pip)
    return (22, 3) <= version < (23, 2) or (0,) < version < (20, 3)


class Tools(NamedTuple):
    """The programs that change one environment."""

    installer: Installer
    python: str
    uv: bool
    conda_tool: str
    prefix: str | None
    project: Project | None
    portable: bool = False

    @classmethod
    def of(cls, patient: Patient) -> "Tools":
        installer, python = detect(patient), patient.facts.python
        project = None
        if installer == "uv" or installer == "poetry" or installer == "pdm" or installer == "pixi":
            project = python.project if python.project and python.project.tool == installer else Project(installer)
        uv = installer in ("uv", "uv-pip") or (installer != "pip" and _has_only_uv(patient))
        prefix = python.prefix if python.prefix and python.prefix[0] != "-" else None
        return cls(
            installer, interpreter(patient.facts), uv, _conda_tool(patient), prefix, project, bool(python.portable)
        )

    @property
    def own_pip(self) -> Argv:
        """The environment's own pip. A portable application runs with -s, and sees nothing in the user's site."""
        if self.portable:
            return [self.python, "-s", "-m", "pip"]
        return [self.python, "-m", "pip"]

    def pip(self, verb: str, *arguments: str) -> Argv:
        if self.uv:
            return ["uv", "pip", verb, "--python", self.python, *arguments]
        if verb == "uninstall":
            arguments = ("-y", *arguments)
        return [*self.own_pip, verb, *arguments]

    def direct(self, operation: Operation) -> Argv:
        """Returns the command that changes the environment, whatever a project's files say."""
        if operation.kind == "conda":
            return self.conda(operation.verb, *operation.arguments)
        return self.pip(operation.verb, *operation.arguments)

    def conda(self, verb: str, *arguments: str) -> Argv:
        words = [self.conda_tool, verb]
        if verb == "uninstall":  # without --force, conda also removes all that depends on a package
            words = [self.conda_tool, "remove", "--force"]
        if self.prefix:
            words += ["--prefix", self.prefix]
        return [*words, *arguments]
