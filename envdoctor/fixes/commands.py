"""Gathers the commands of one fix, in the user's shell and installer, with the notes that go with them."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.base.text import listing
from envdoctor.fixes import operations, projects, shell
from envdoctor.fixes.installers import Argv, Tools, has_faulty_pip
from envdoctor.knowledge.tables import Build
from envdoctor.machine import Patient, vendors
from envdoctor.model.findings import Edit, Fix, Install, Operation

NEW_ENVIRONMENT = "torch-env"


def spell(operation: Operation, tools: Tools, patient: Patient) -> list[Argv]:
    """Returns the commands that a person would type for an operation."""
    project = tools.project
    if project and operation.verb == "sync":
        return [projects.sync(project)]
    if project and operations.is_a_choice(operation, patient):
        return projects.add(project, operation)
    if project and project.tool == "pixi":  # its environments have no pip, and hold only what the lock file lists
        names = operations.names(operation)
        return [[*projects.command(project, "reinstall"), *names]] if operation.verb == "install" else []
    return [tools.direct(operation)]


def preparations(wanted: Sequence[Operation], tools: Tools, patient: Patient, new: bool = False) -> list[Argv]:
    """Returns the commands that give an environment, or a `new` venv, a pip that can carry these operations out."""
    python, found = patient.facts.python, []
    if python.externally_managed and not new:
        return []
    if python.has_pip is False and not new:
        found.append([tools.python, "-m", "ensurepip"])
    if any(map(operations.index, wanted)) and has_faulty_pip(patient, fresh=new or python.has_pip is False):
        found.append(tools.pip("install", "--upgrade", "pip"))
    return found


class Commands:
    """The lines, notes and package operations of one fix, as they are gathered."""

    def __init__(self, patient: Patient) -> None:
        self.patient = patient
        self.shell = patient.facts.options.shell or ("powershell" if patient.windows else "sh")
        self.tools = Tools.of(patient)
        self.lines: list[str] = []
        self.notes: list[str] = []
        self._operations: list[Operation] = []
        self._edit: Edit | None = None
        self._variable_lines: set[str] = set()
        self._reboots = False
        self._conditional = False
        self.in_new_environment = False
        self._prepared: list[Argv] = []

    def run(self, *words: str) -> None:
        """Adds a command. If redaction took part of the interpreter's path, it is left to the active environment."""
        if self.tools.python in words and shell.BLANK.search(self.tools.python):
            words = tuple("python" if word == self.tools.python else word for word in words)
            self.note("Activate the examined environment first.")
        self.lines.append(shell.join(words, self.shell))

    def export(self, name: str, value: str) -> None:
        self._set_variable(shell.export(name, value, self.shell))

    def unset(self, name: str) -> None:
        self._set_variable(shell.unset(name, self.shell))

    def _set_variable(self, line: str) -> None:
        self.lines.append(line)
        self._variable_lines.add(line)

    def reboot(self, sudo: bool) -> None:
        """Adds the restart that a fix ends with."""
        self.lines.append("sudo reboot" if sudo else "reboot")
        self._reboots = True

    def note(self, text: str | None) -> None:
        if text and text not in self.notes:
            self.notes.append(text)

    def condition(self, text: str) -> None:
        """Adds a note that must be read before the commands are run."""
        self.notes.insert(0, text)
        self._conditional = True

    def new_environment(self, reason: str, what: str = "the build") -> None:
        """Directs the commands that follow at a new venv."""
        self.run("py" if self.tools.portable else self.tools.python, "-m", "venv", NEW_ENVIRONMENT)  # it has no venv
        python = NEW_ENVIRONMENT + ("\\Scripts\\python.exe" if self.patient.windows else "/bin/python")
        self.tools = self.tools._replace(installer="pip", python=python, uv=False, project=None, portable=False)
        self.in_new_environment = True
        self.note(f"{reason}, so {what} goes into a new environment, {NEW_ENVIRONMENT}. Use that from now on.")

    def spare_the_vendors_build(self) -> None:
        """Directs the commands that follow at a new venv, if this torch is a vendor's or self-built."""
        vendor = self.patient.vendor
        if vendor == "ngc":  # the image holds pip to its own versions, in every environment
            self.unset("PIP_CONSTRAINT")
        if vendor:
            self.new_environment(f"This PyTorch is {vendors.NAMES[vendor]}")

    def _prepare_pip(self, operation: Operation) -> None:
        for argv in preparations([operation], self.tools, self.patient, self.in_new_environment):
            if argv not in self._prepared:
                self._prepared.append(argv)
                self.run(*argv)

    def operate(self, operation: Operation) -> None:
        for argv in spell(operation, self.tools, self.patient):
            if argv[0] == self.tools.python:
                self._prepare_pip(operation)
            self.run(*argv)
        if self.in_new_environment:
            return
        if operation.verb == "uninstall" or operation not in self._operations:
            self._operations.append(operation)
        self._explain(operation)

    def _explain(self, operation: Operation) -> None:
        """Adds what the user must know or edit for an operation to work in this environment."""
        python, project = self.patient.facts.python, self.tools.project
        if python.portable and python.has_pip is False:
            self.note("This portable Python has no pip, so that takes uv: `winget install astral-sh.uv`.")
        if python.externally_managed:
            self.note("This Python belongs to the system and may refuse. A virtual environment avoids that.")
        if project and operations.is_a_choice(operation, self.patient):
            self._edit = projects.configuration(project, operation) or self._edit
            if stale := projects.in_the_way(project, operation):
                self.note(f"First remove the project's lines that take PyTorch from the index for {listing(stale)}.")
            if self._edit:
                self.note("Where the file has such a table already, put the entries into it.")
        elif self.tools.installer == "uv-pip" and self.patient.pasted and operation.verb == "install":
            self.note("In a uv project, `uv sync` would undo this: there, run `envdoctor fix`.")

    def conda(self, verb: str, *arguments: str) -> None:
        self.operate(Operation("conda", "uninstall" if verb == "uninstall" else "install", list(arguments)))

    def pip(self, verb: str, *arguments: str) -> None:
        """Takes pip's arguments. What conda installed is left to conda, which would not know of pip's change."""
        if verb not in ("install", "uninstall"):  # a site's rule may ask for any
            self.run(*self.tools.pip(verb, *arguments))
            return
        operation = Operation("pip", "install" if verb == "install" else "uninstall", list(arguments))
        packages = [self.patient.package(name) for name in operations.names(operation)]
        from_conda = bool(packages) and all(package and package.installer == "conda" for package in packages)
        if not from_conda or self.in_new_environment or "--no-binary" in arguments:
            self.operate(operation)
            return
        options = [word for word in arguments if word == "--force-reinstall"]
        if verb == "install":
            options += self.channel
        wanted = [re.sub(r"^torch(?![\w.-])", "pytorch", text) for text in operations.requirements(operation)]
        self.conda(verb, *options, *wanted)

    @property
    def channel(self) -> list[str]:
        """Returns conda's option for the channel. What goes with conda-forge's PyTorch must come from there too."""
        conda = self.patient.facts.python.conda
        return ["-c", "conda-forge"] if conda and conda.forge else []

    def fix(self, title: str, install: Build | None = None) -> Fix:
        if any(shell.BLANK.search(line) for line in self.lines):
            self.note("Put back the parts in angle brackets, which were redacted.")
        chosen = Install(install.torch, install.variant) if install else None
        note = " ".join(self.notes) or None
        fix = Fix(title, self.lines, note, chosen, self._edit, self._operations, conditional=self._conditional)
        if self._reboots:
            return replace(fix, kind="reboot")
        if self.lines and self._variable_lines.issuperset(self.lines):
            return replace(fix, kind="variables")
        return fix
