"""What the findings come to."""

from envdoctor.base.text import listing
from envdoctor.diagnosis import run_verdict
from envdoctor.diagnosis.next_step import is_undecided
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.knowledge.rules import Rule
from envdoctor.machine import Patient
from envdoctor.model.facts import Facts
from envdoctor.model.findings import Finding, Verdict


def _failed_trials(findings: list[Finding]) -> list[str]:
    return [finding.package for finding in findings if finding.id == "package-failed" and finding.package]


def verdict_of(findings: list[Finding], facts: Facts) -> Verdict:
    """Returns the gravest severity. With no alarm, it is "ok" only if enough was looked at."""
    if findings and findings[0].severity != "info":
        return findings[0].severity
    if facts.run:
        return run_verdict.without_alarms(facts.run)
    if _failed_trials(findings) or is_undecided(findings, facts):
        return "unknown"
    if facts.source == "paste":
        return "ok"
    if facts.scan:
        complete = bool(facts.scan.files)
    else:
        complete = facts.torch.installed is not None and all(probe.outcome == "ok" for probe in facts.probes.values())
    return "ok" if complete else "unknown"


def _alarm_headline(verdict: Verdict, finding: Finding, rule: Rule, patient: Patient) -> str:
    if finding.package and rule.package_headline:
        return rule.package_headline.replace("{package}", finding.package)
    trouble = "is broken" if verdict == "error" else "needs a look"
    if patient.works and patient.facts.options.device != "cpu":
        return f"PyTorch runs on the GPU, but something {trouble}"
    if rule.headline and verdict in ("error", rule.severity):
        return rule.headline
    return f"Something {trouble}"


def _healthy_headline(patient: Patient) -> str:
    devices = [measured.device for measured in patient.facts.measurements]
    if devices == ["cpu"]:
        return "Measured on the CPU: these are copies within host memory, not to a GPU"
    if len(devices) == 1:
        return f"Nothing abnormal slows model.to({devices[0]!r})"
    if devices:
        return "Nothing abnormal slows these GPUs"
    attempts = patient.facts.attempts
    if on_gpu := [name for name, attempt in attempts.items() if attempt.on_gpu]:
        return f"{listing(on_gpu)} {'runs' if len(on_gpu) == 1 else 'run'} on the GPU"
    if attempts:
        return f"Nothing wrong was found with {listing(list(attempts))}"
    if patient.works:
        return "PyTorch runs on the GPU"
    if patient.facts.options.ignore:
        return "Nothing is wrong but what you ignore"
    if patient.facts.options.quick:
        return "Nothing wrong in the files or the driver"
    return "PyTorch works, on the CPU only" if patient.passed("import") else "Nothing wrong was found"


def headline(verdict: Verdict, findings: list[Finding], patient: Patient, book: Rulebook) -> str:
    """Returns the report's first line."""
    if patient.facts.run:
        return run_verdict.headline(verdict, findings, patient.facts.run, book)
    if patient.facts.scan:
        said = {"ok": "No GPU mistake was found in this code", "unknown": "No file could be read"}
        return said.get(verdict, "This code has mistakes in how it uses the GPU")
    if verdict in ("error", "warning"):
        return _alarm_headline(verdict, findings[0], book.rules[findings[0].id], patient)
    if failed := _failed_trials(findings):
        return f"{listing(failed)} failed on the GPU, for a reason that envdoctor does not know"
    if verdict == "unknown" and findings and findings[0].guess:
        return "This does not prove a cause, but one is likely"
    if verdict == "unknown" and patient.facts.paste and patient.facts.paste.error:
        return "Something failed, and this does not show why"
    if not patient.pasted:
        return _healthy_headline(patient) if verdict == "ok" else "The check did not finish"
    if findings and findings[0].id == "not-environment":
        return book.rules["not-environment"].headline or ""
    return "Nothing in this paste is wrong" if verdict == "ok" else "This is not enough to name a cause"
