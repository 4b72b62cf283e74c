"""What to ask when text shows trouble, or too little, and no rule names a cause."""

from msgspec.structs import replace

from envdoctor.diagnosis.observation import place
from envdoctor.knowledge import patterns, symptoms
from envdoctor.knowledge.conditions import allowed
from envdoctor.knowledge.symptoms import Symptom
from envdoctor.model.facts import Facts, Paste
from envdoctor.model.findings import Finding, NextStep

LONGEST_QUOTE = 300


def _shows_a_whole_machine(facts: Facts, paste: Paste) -> bool:
    if paste.own_report:
        return paste.own_report.healthy
    gpu_checked = facts.live.available or facts.torch.backend == "cpu" or (facts.gpus and facts.driver.version)
    return bool(facts.probes or (facts.torch.backend and gpu_checked))


def _fits(symptom: Symptom, facts: Facts, paste: Paste) -> bool:
    if symptom.signatures:
        lines = [message.text or "" for message in facts.messages]
        return any(patterns.search(signature.pattern, line) for signature in symptom.signatures for line in lines)
    if symptom.when:
        return allowed(symptom.when, [], facts)
    return not _shows_a_whole_machine(facts, paste)


def _with_the_error(step: NextStep, paste: Paste) -> NextStep:
    if paste.garbled:
        step = replace(step, title=f"{step.title}. Part of it is not UTF-8, which may be why")
    if not paste.error:
        return step
    text = paste.error.origin.text or ""
    if len(text) > LONGEST_QUOTE:
        text = text[:LONGEST_QUOTE] + "..."
    package = paste.error.packages[-1] if paste.error.packages else None
    return replace(step, error=f"{text} ({place(paste.error.origin)})", package=package)


def next_step(findings: list[Finding], facts: Facts) -> NextStep | None:
    """Returns what to ask, unless a cause is named or the text shows a working machine and no trouble."""
    if not facts.paste or any(finding.severity != "info" or finding.id == "not-environment" for finding in findings):
        return None
    if any(finding.id == "package-failed" for finding in findings):  # which quotes the error, and says what next
        return None
    for symptom in symptoms.load().symptom:
        if _fits(symptom, facts, facts.paste):
            return _with_the_error(NextStep(symptom.title, symptom.candidates, symptom.command), facts.paste)
    return None
