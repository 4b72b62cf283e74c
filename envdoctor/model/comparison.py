"""The result of `envdoctor diff`."""

import json
from typing import Literal

import msgspec

from envdoctor.model.findings import Fix, Severity, Verdict

Value = str | int | float | bool | None
BADNESS = {"ok": 0, "unknown": 1, "warning": 2, "error": 3}


def indented(result: msgspec.Struct) -> str:
    """Returns indented JSON in ASCII, which survives any console."""
    # The standard library is many times slower when it does the indenting.
    return msgspec.json.format(json.dumps(msgspec.to_builtins(result)), indent=2) + "\n"


class Compared(msgspec.Struct, frozen=True):
    """A machine of a comparison. `findings` are the ids of its warnings and errors."""

    name: str
    verdict: Verdict
    findings: list[str]


class Difference(msgspec.Struct, frozen=True, omit_defaults=True):
    """A fact that differs, with one value for each machine and None where it is unknown.

    `explains` lists the findings that rest on it.
    """

    fact: str
    values: list[Value]
    why: str
    explains: list[str] = []
    noise: bool = False


class Deviation(msgspec.Struct, frozen=True, omit_defaults=True):
    """A fact in which a group differs: its `value`, and the `usual` one of the group that it is compared with.

    None means unknown.
    """

    fact: str
    value: Value
    usual: Value
    why: str
    explains: list[str] = []


class Group(msgspec.Struct, frozen=True):
    """Identical machines. `like` is the position of the larger group from which it has these `differences`.

    `gbps` and `seconds` hold the lowest and the highest of what bench-transfer measured on them.
    """

    machines: list[str]
    verdict: Verdict
    findings: list[str]
    like: int | None
    differences: list[Deviation]
    gbps: dict[str, list[float]]
    seconds: dict[str, list[float]]


class Occurrence(msgspec.Struct, frozen=True):
    """Machines that need the same fixes, with the title and the evidence of the first."""

    machines: list[str]
    title: str
    evidence: list[str]
    fixes: list[Fix]


class SharedFinding(msgspec.Struct, frozen=True):
    """A finding with all the machines that have it. `cases` sorts them by the fixes that they need."""

    id: str
    severity: Severity
    title: str
    machines: list[str]
    cases: list[Occurrence]


class Comparison(msgspec.Struct, frozen=True):
    """A comparison of machines. `fixes` make the one at the position `worse` like the one at `better`."""

    schema: Literal["envdoctor.diff/1"]
    machines: list[Compared]
    differences: list[Difference]
    hidden: int
    worse: int
    better: int
    fixes: list[Fix]
    groups: list[Group]
    # Not `findings`, which in any other JSON of ours decide the exit status.
    shared_findings: list[SharedFinding]

    def to_json(self) -> str:
        return indented(self)
