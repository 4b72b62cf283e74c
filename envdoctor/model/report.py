"""The report: the same object behind every format and the Python API."""

import json
from typing import Any, Literal

import msgspec

from envdoctor.model.benchmark import Benchmark
from envdoctor.model.facts import Facts
from envdoctor.model.findings import Finding, Fix, NextStep, Verdict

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
    facts: Facts

    def exit_status(self, strict: bool = False) -> int:
        return int(self.verdict == "error" or (strict and self.verdict == "warning"))

    def to_dict(self) -> dict[str, Any]:
        tree: dict[str, Any] = msgspec.to_builtins(self)
        return tree

    def ticket(self) -> dict[str, Any]:
        """All that the rest follows from."""
        derived = ("verdict", "headline", "findings", "next_step", "benchmarks")
        return {key: value for key, value in self.to_dict().items() if key not in derived}

    def to_json(self) -> str:
        # ASCII, so that it survives any console and any redirection.
        return json.dumps(self.to_dict(), indent=2) + "\n"

    def to_markdown(self) -> str:
        from envdoctor.render import markdown

        return markdown.render(self)

    def to_html(self) -> str:
        from envdoctor.render import html

        return html.render(self)

    def __str__(self) -> str:
        from envdoctor.render import terminal

        return terminal.plain(self)

    def _repr_html_(self) -> str:
        """For Jupyter and Colab."""
        from envdoctor.render import notebook

        return notebook.render(self)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        """For IPython in a terminal, and for the text that a notebook saves beside the HTML."""
        printer.text(str(self))
