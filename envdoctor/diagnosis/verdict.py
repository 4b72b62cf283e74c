"""What the findings come to."""

from envdoctor.knowledge import patterns, symptoms
from envdoctor.knowledge.conditions import allowed
from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.machine import Patient
from envdoctor.model.facts import Facts, Run
from envdoctor.model.findings import Finding, NextStep, Verdict


def next_step(findings: list[Finding], facts: Facts) -> NextStep | None:
    """For a paste that names no cause, unless it shows a machine that works and no sign of trouble."""
    if not facts.paste or any(each.severity != "info" or each.id == "not-environment" for each in findings):
        return None
    gpu_checked = facts.live.available or facts.torch.backend == "cpu" or (facts.gpus and facts.driver.version)
    for symptom in symptoms.load().symptom:
        if symptom.signatures:
            fits = any(patterns.search(each, line.text or "") for each in symptom.signatures for line in facts.messages)
        else:
            fits = allowed(symptom.when, [], facts) if symptom.when else not (facts.torch.backend and gpu_checked)
        if fits:
            return NextStep(symptom.title, symptom.candidates, symptom.command)
    return None


def verdict_of(findings: list[Finding], facts: Facts) -> Verdict:
    if findings and findings[0].severity != "info":
        return findings[0].severity
    if run := facts.run:
        explained = any(each.id == "not-environment" for each in findings)
        return "ok" if explained or (any(loop.enough for loop in run.loops) and not run.failed) else "unknown"
    if facts.source == "paste":
        return "unknown" if next_step(findings, facts) else "ok"
    if facts.scan:
        return "ok" if facts.scan.files else "unknown"
    complete = facts.torch.installed is not None and all(each.outcome == "ok" for each in facts.probes.values())
    return "ok" if complete else "unknown"


def _of_a_run(verdict: Verdict, findings: list[Finding], run: Run, book: Rulebook) -> str:
    stated = book.rules[findings[0].id].headline if findings else None
    if run.failed:
        # The headlines of mistakes in code say that nothing needs reinstalling, which a second error may belie.
        alone = len({each.id for each in findings if each.severity == "error"}) == 1
        if stated and (alone or (verdict != "error" and findings[0].id == "not-environment")):
            return stated
        if verdict == "error":
            return "The program failed, and this is why"
        if run.signal == "SIGKILL":
            return "The program was killed: by someone, or by the system for want of memory"
        return "The program failed" + (", and something in it needs a look" if verdict == "warning" else "")
    if verdict in ("error", "warning"):
        return "The program ran, but " + ("it has a mistake" if verdict == "error" else "something needs a look")
    if verdict == "ok":
        return "Nothing was found that slows this program"
    return {
        "nothing": "The command could not be watched",
        "python": "The program did not import PyTorch",
        "torch": f"{'Too few' if run.loops else 'No'} steps were seen, so there is little to judge",
    }[run.reached]


def headline(verdict: Verdict, findings: list[Finding], patient: Patient, book: Rulebook) -> str:
    if patient.facts.run:
        return _of_a_run(verdict, findings, patient.facts.run, book)
    if patient.facts.scan:
        said = {"ok": "No GPU mistake was found in this code", "unknown": "No file could be read"}
        return said.get(verdict, "This code has mistakes in how it uses the GPU")
    if patient.pasted and verdict in ("ok", "unknown"):
        if findings and findings[0].id == "not-environment":
            return book.rules["not-environment"].headline or ""
        return "Nothing in this paste is wrong" if verdict == "ok" else "This is not enough to name a cause"
    if verdict == "unknown":
        return "The check did not finish"
    if verdict == "ok" and (devices := [each.device for each in patient.facts.measurements]):
        if devices == ["cpu"]:
            return "Measured on the CPU: these are copies within host memory, not to a GPU"
        return (
            f"Nothing abnormal slows model.to({devices[0]!r})"
            if len(devices) == 1
            else "Nothing abnormal slows these GPUs"
        )
    if verdict != "ok":
        if patient.works and patient.facts.options.device != "cpu":
            return "PyTorch runs on the GPU, but something " + ("is broken" if verdict == "error" else "needs a look")
        rule = book.rules[findings[0].id]
        stated = rule.headline if verdict in ("error", rule.severity) else None
        return stated or ("Something is broken" if verdict == "error" else "Something needs a look")
    if patient.works:
        return "PyTorch runs on the GPU"
    if patient.facts.options.ignore:
        return "Nothing is wrong but what you ignore"
    if patient.facts.options.quick:
        return "Nothing wrong in the files or the driver"
    return "PyTorch works, on the CPU only" if patient.passed("import") else "Nothing wrong was found"
