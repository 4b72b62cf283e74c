"""The summary of many machines: the same object behind every format."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec

from envdoctor.model.collective import Collective
from envdoctor.model.comparison import Group, SharedFinding, indented
from envdoctor.model.facts import Facts
from envdoctor.model.findings import Verdict
from envdoctor.model.report import Report

if TYPE_CHECKING:
    from envdoctor.render.document import Document


class MachineFacts(NamedTuple):
    """A machine before its diagnosis. `redacted` covers its name and its launcher too."""

    name: str | None
    via: str | None
    facts: Facts
    redacted: bool = False
    task: int | None = None


class Member(msgspec.Struct, frozen=True):
    """A machine of a summary. `via` is the launcher that reached it."""

    name: str
    via: str | None
    report: Report


class Unreached(msgspec.Struct, frozen=True):
    """A machine, a task or a whole launcher that gave no result. `output` is the last that the launcher printed."""

    name: str | None
    task: int | None
    via: str
    reason: str
    output: list[str]

    @property
    def label(self) -> str:
        """The best name that there is for it."""
        if self.name:
            return self.name
        return self.via if self.task is None else f"task {self.task}"


class Fleet(msgspec.Struct, frozen=True, kw_only=True):
    """A diagnosis of many machines. The verdict is the worst of theirs, and an error if one gave no result."""

    schema: Literal["envdoctor.fleet/1"]
    envdoctor: str
    knowledge_date: str
    redacted: bool
    verdict: Verdict
    headline: str
    collective: Collective | None = None
    groups: list[Group]
    findings: list[SharedFinding]
    unreached: list[Unreached]
    machines: list[Member]

    def exit_status(self, strict: bool = False) -> int:
        return int(bool(self.unreached) or any(member.report.exit_status(strict) for member in self.machines))

    def ticket(self) -> dict[str, Any]:
        """Returns the facts of every machine, from which all the rest follows."""
        machines = [
            {"name": member.name, "via": member.via, "report": member.report.ticket()} for member in self.machines
        ]
        return {"schema": self.schema, "unreached": msgspec.to_builtins(self.unreached), "machines": machines}

    def to_dict(self) -> dict[str, Any]:
        tree: dict[str, Any] = msgspec.to_builtins(self)
        return tree

    def to_json(self) -> str:
        return indented(self)

    def to_markdown(self) -> str:
        from envdoctor.render.formats import markdown

        return markdown.write(self._document(ticket=True))

    def to_html(self) -> str:
        from envdoctor.render.formats import html

        return html.write(self._document(ticket=True))

    def __str__(self) -> str:
        from envdoctor.render.formats import terminal

        return terminal.write(self._document(ticket=False))

    def _document(self, ticket: bool) -> "Document":
        from envdoctor.render.document import Audience
        from envdoctor.render.views import fleet

        return fleet.document(self, Audience(ticket))
