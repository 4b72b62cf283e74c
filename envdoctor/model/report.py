"""The report: the same object behind every format and the Python API."""

import json
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from envdoctor.model.benchmark import Benchmark
from envdoctor.model.collective import Collective
from envdoctor.model.facts import Facts
from envdoctor.model.findings import Finding, Fix, NextStep, Verdict

if TYPE_CHECKING:
    from envdoctor.render.document import Document

__all__ = ["Finding", "Fix", "Report"]


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """A diagnosis of one machine. Findings come root cause first."""

    schema: Literal["envdoctor.report/1"]
    envdoctor: str
    knowledge_date: str
    redacted: bool
    verdict: Verdict
    headline: str
    findings: list[Finding]
    next_step: NextStep | None = None
    benchmarks: list[Benchmark] = []
    collective: Collective | None = None
    facts: Facts

    def exit_status(self, strict: bool = False) -> int:
        return int(self.verdict == "error" or (strict and self.verdict == "warning"))

    def to_dict(self) -> dict[str, Any]:
        tree: dict[str, Any] = msgspec.to_builtins(self)
        return tree

    def ticket(self) -> dict[str, Any]:
        """Returns the facts, from which all the rest follows."""
        derived = ("verdict", "headline", "findings", "next_step", "benchmarks", "collective")
        return {key: value for key, value in self.to_dict().items() if key not in derived}

    def to_json(self) -> str:
        # ASCII, so that it survives any console and any redirection.
        return json.dumps(self.to_dict(), indent=2) + "\n"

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
        from envdoctor.render.views import report

        return report.document(self, Audience(ticket))

    def _repr_html_(self) -> str:
        """Shows the report in Jupyter and Colab."""
        from envdoctor.render.formats import notebook
        from envdoctor.render.views import report

        return notebook.write(report.for_notebook(self))

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        """Shows the report in IPython, and gives the text that a notebook saves beside the HTML."""
        printer.text(str(self))
