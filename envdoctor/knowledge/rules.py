"""What a rule file holds. docs/rules.md describes each key."""

import re
from typing import Annotated, Literal

import msgspec

from envdoctor.knowledge.conditions import Condition
from envdoctor.knowledge.packages import Entry, Name
from envdoctor.knowledge.toml import Table, Text
from envdoctor.model.findings import Severity

PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z_][\w.-]*)\}")

Variable = Annotated[str, msgspec.Meta(pattern=r"^([A-Za-z_]\w*|\{variable\}|\{stale\})$")]
Advice = Literal[
    "another-build",
    "build-for-driver",
    "first-install",
    "reinstall-torch",
    "reinstall-wheels",
    "matching-companions",
    "vendor-library",
    "install-driver",
    "container-toolkit",
    "sync-project",
    "another-gpu",
    "drop-from-path",
    "drop-cuda-folders",
    "add-driver-folder",
    "pass-nvidia",
    "pass-amd",
    "keep-gpus",
    "rocm-kernels",
    "xpu-build",
    "dlls",
    "after-2.4.0",
    "triton-windows",
    "rename",
    "fitting-package",
    "package-libraries",
    "one-of-them",
    "gpu-edition",
    "driver-for-package",
    "torch-for-package",
    "release-with-the-name",
    "unused-package",
    "newer-package",
    "prebuilt",
    "source-build",
    "missing-module",
    "asked-release",
    "matching-versions",
    "dated-release",
    "one-release",
    "real-package",
    "traceback-packages",
    "without-isolation",
    "library-wheel",
    "system-library",
    "torch-for-cuda",
    "newer-torch",
    "cuda-toolkit",
    "older-python",
]


class Signature(Table, frozen=True):
    """A regular expression for an error, with a text that it must match.

    Its named groups and its `values` fill the placeholders of the rule's texts.
    """

    pattern: Text
    example: Text
    values: dict[str, str] = {}


class Case(Table, frozen=True):
    """One way in which a rule shows. With neither `when` nor `signatures`, a detector raises it by its name."""

    evidence: Text
    name: str | None = None
    when: list[Condition] = []
    unless: list[Condition] = []
    signatures: list[Text | Signature] = []
    pasted: bool = False
    severity: Severity | None = None
    title: str | None = None
    supporting: bool = False
    guess: bool = False
    blames: bool = False

    @property
    def computed(self) -> bool:
        return not self.when and not self.signatures

    @property
    def patterns(self) -> list[str]:
        return [signature if isinstance(signature, str) else signature.pattern for signature in self.signatures]


class Remedy(Table, frozen=True):
    """A fix as a rule file states it. `advice` names a function that works out the commands."""

    title: str = ""
    commands: list[Text] = []
    pip: list[Text | Annotated[list[Text], msgspec.Meta(min_length=1)]] = []
    conda: list[Text] = []
    set: dict[Variable, str] = {}
    unset: list[Variable] = []
    reboot: bool = False
    note: str | None = None
    advice: Advice | None = None
    cases: list[str] = []
    when: list[Condition] = []
    unless: list[Condition] = []
    host: bool = False
    otherwise: bool = False

    @property
    def pip_operations(self) -> list[list[str]]:
        """The arguments of each call of pip. The file gives those of one call, or a list of several."""
        words = [word for word in self.pip if isinstance(word, str)]
        return [words] if words else [call for call in self.pip if isinstance(call, list)]

    @property
    def texts(self) -> list[str]:
        """The title and all that is typed. A fix is offered only if every placeholder in these can be filled."""
        pip = [word for call in self.pip_operations for word in call]
        return [self.title, *self.commands, *pip, *self.conda, *self.unset, *self.set, *self.set.values()]


class Rule(Table, frozen=True):
    id: Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$")]
    severity: Severity
    title: Text
    case: Annotated[list[Case], msgspec.Meta(min_length=1)]
    fix: list[Remedy] = []
    headline: str | None = None
    package_headline: str | None = None
    about: str = ""
    error_when: list[Condition] = []
    supersedes: list[str] = []
    fallback: bool = False
    needs: Literal["cuda"] | None = None
    settled_by_torch_build: bool = False
    quotes: list[str] = []
    sources: list[str] = []


class Family(Table, frozen=True):
    """The rules of one built-in file.

    Among findings of one severity, the lower `order` is nearer to the root. With `in_code`, they are about a program.
    """

    name: str
    title: str
    order: int
    in_code: bool = False


class BuiltinFile(Table, frozen=True):
    family: Family
    rule: list[Rule]


class SiteFile(Table, frozen=True):
    rule: list[Rule] = []
    package: dict[Name, Entry] = {}
    format: Literal[1] = 1
