"""Gathers the commands of one fix, in the user's shell and installer, with the notes that go with them."""

from envdoctor.base.text import listing
from envdoctor.fixes import operations, projects, shell
from envdoctor.fixes.installers import Argv, Tools
from envdoctor.knowledge.tables import Build
from envdoctor.machine import Patient
from envdoctor.model.findings import Edit, Fix, Install, Operation

NEW_ENVIRONMENT = "torch-env"


def spell(operation: Operation, tools: Tools, patient: Patient) -> list[Argv]:
    """The commands that a person would type for an operation."""
    project = tools.project
    if project and operation.verb == "sync":
        return [projects.sync(project)]
    if project and operations.is_a_choice(operation, patient):
        return projects.add(project, operation)
    if project and project.tool == "pixi":  # its environments have no pip, and hold only what the lock file lists
        names = operations.names(operation)
        return [[*projects.command(project, "reinstall"), *names]] if operation.verb == "install" else []
    return [tools.direct(operation)]


class Commands:
    def __init__(self, patient: Patient) -> None:
        self.patient = patient
        self.shell = patient.facts.options.shell or ("powershell" if patient.windows else "sh")
        self.tools = Tools.of(patient)
        self.lines: list[str] = []
        self.notes: list[str] = []
        self._operations: list[Operation] = []
        self._edit: Edit | None = None
        self._elsewhere = False
        self._has_pip = patient.facts.python.has_pip is not False

    def run(self, *words: str) -> None:
        if any(shell.BLANK.search(word) for word in words if word == self.tools.python):
            words = tuple("python" if word == self.tools.python else word for word in words)
            self.note("Activate the examined environment first.")
        self.lines.append(shell.join(words, self.shell))

    def note(self, text: str | None) -> None:
        if text and text not in self.notes:
            self.notes.append(text)

    def new_environment(self, reason: str) -> None:
        """Directs the commands that follow at a new venv."""
        self.run(self.tools.python, "-m", "venv", NEW_ENVIRONMENT)
        python = NEW_ENVIRONMENT + ("\\Scripts\\python.exe" if self.patient.windows else "/bin/python")
        self.tools = self.tools._replace(installer="pip", python=python, uv=False, project=None)
        self._elsewhere = self._has_pip = True
        self.note(f"{reason}, so the build goes into a new environment, {NEW_ENVIRONMENT}. Use that from now on.")

    def operate(self, operation: Operation) -> None:
        python, project = self.patient.facts.python, self.tools.project
        for argv in spell(operation, self.tools, self.patient):
            if argv[0] == self.tools.python and not self._has_pip and not python.externally_managed:
                self.run(self.tools.python, "-m", "ensurepip")
                self._has_pip = True
            self.run(*argv)
        if self._elsewhere:
            return
        if operation.verb == "uninstall" or operation not in self._operations:
            self._operations.append(operation)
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
        owners = {package and package.installer for package in map(self.patient.package, operations.names(operation))}
        if owners == {"conda"} and not self._elsewhere and "--no-binary" not in arguments:
            wanted = ["py" + t if operations.name_in(t) == "torch" else t for t in operations.requirements(operation)]
            afresh = ["--force-reinstall"] if "--force-reinstall" in arguments else []
            self.conda(verb, *afresh, *(self.channel if verb == "install" else []), *wanted)
        else:
            self.operate(operation)

    @property
    def channel(self) -> list[str]:
        """Packages that go with conda-forge's PyTorch must come from there too."""
        conda = self.patient.facts.python.conda
        return ["-c", "conda-forge"] if conda and conda.forge else []

    def fix(self, title: str, install: Build | None = None) -> Fix:
        if any(shell.BLANK.search(line) for line in self.lines):
            self.note("Put back the parts in angle brackets, which were redacted.")
        chosen = Install(install.torch, install.variant) if install else None
        return Fix(title, self.lines, " ".join(self.notes) or None, chosen, self._edit, self._operations)
