"""What a diagnosis consists of."""

from typing import Literal

from msgspec import Struct

from envdoctor.model.facts import Location

Severity = Literal["error", "warning", "info"]
Verdict = Literal["ok", "warning", "error", "unknown"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")


class Install(Struct, frozen=True):
    """The build of torch that a fix installs."""

    torch: str
    variant: str


class Edit(Struct, frozen=True):
    """Lines as they should stand in one of the user's files."""

    path: str
    language: Literal["python", "toml"]
    lines: list[str]


class Operation(Struct, frozen=True):
    """A change to the packages of the examined environment, with the arguments that pip or conda would take.

    "sync" installs what a project's lock file lists.
    """

    kind: Literal["pip", "conda"]
    verb: Literal["install", "uninstall", "sync"]
    arguments: list[str]


class Fix(Struct, frozen=True, omit_defaults=True):
    """One way to mend a fault. `commands` are for the user's shell, in order, after the `edit` if there is one.

    `operations` say what they do to packages, whatever the installer. `kind` is "variables" if they only set
    variables, and "reboot" if the last of them restarts the machine. With `conditional`, the `note` says what to
    make sure of before running them.
    """

    title: str
    commands: list[str]
    note: str | None = None
    install: Install | None = None
    edit: Edit | None = None
    operations: list[Operation] = []
    kind: Literal["variables", "reboot"] | None = None
    conditional: bool = False


class Finding(Struct, frozen=True, omit_defaults=True):
    """One fault. `fixes` are alternatives, best first. `package` is at fault, where that is not torch.

    A `guess` is the likeliest cause of an error in a paste that does not prove one. It is always an info.
    """

    id: str
    severity: Severity
    title: str
    evidence: list[str]
    fixes: list[Fix]
    location: Location | None = None
    package: str | None = None
    guess: bool = False


class NextStep(Struct, frozen=True, omit_defaults=True):
    """What an undecided paste could be, and the one command whose output would tell.

    `error` quotes the error that nothing explains, and `package` is the one that raised it.
    """

    title: str
    candidates: list[str]
    command: str
    error: str | None = None
    package: str | None = None
