"""What to ask when text shows trouble, or too little, and no rule names a cause."""

from msgspec.structs import replace

from envdoctor.diagnosis.observation import place
from envdoctor.fixes.commands import Commands
from envdoctor.fixes.installers import interpreter
from envdoctor.knowledge import patterns, symptoms
from envdoctor.knowledge.conditions import allowed
from envdoctor.knowledge.symptoms import Symptom
from envdoctor.machine import Patient
from envdoctor.model.facts import Facts, Paste
from envdoctor.model.facts.pasted import Raised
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
        return allowed(symptom.when, symptom.unless, facts)
    return not _shows_a_whole_machine(facts, paste)


def _symptom(findings: list[Finding], facts: Facts) -> Symptom | None:
    """Returns the first symptom that fits, unless a cause is named."""
    for finding in findings:
        if finding.severity != "info" or (finding.id == "not-environment" and not finding.guess):
            return None
    if facts.paste is None:
        return None
    if any(finding.id == "package-failed" for finding in findings):  # which quotes the error, and says what next
        return None
    for symptom in symptoms.load().symptom:
        if _fits(symptom, facts, facts.paste):
            return symptom
    # What is only guessed at earns no tick.
    return symptoms.load().symptom[-1] if any(finding.guess for finding in findings) else None


def is_undecided(findings: list[Finding], facts: Facts) -> bool:
    """Whether a text shows trouble, or too little, and no rule names a cause."""
    return _symptom(findings, facts) is not None


def _aimed(command: str, paste: Paste, patient: Patient) -> str:
    """Aims a command at the Python that the paste shows, and a check also at the GPU package that failed."""
    words, python = command.split(), interpreter(patient.facts)
    failing = patient.known.get(paste.failing_package or "")
    if words[:2] == ["envdoctor", "check"] and failing and failing.role != "support":
        words.insert(2, failing.name)
    if words[0] == "python":
        words[0] = python
    elif python != "python":
        words += ["--python", python]
    commands = Commands(patient)
    commands.run(*words)
    return commands.lines[0]


def _quoted(error: Raised) -> str:
    text = error.origin.text or ""
    if len(text) > LONGEST_QUOTE:
        text = text[:LONGEST_QUOTE] + "..."
    return f"{text} ({place(error.origin)})"


def next_step(findings: list[Finding], patient: Patient) -> NextStep | None:
    """Returns what to ask, unless a cause is named or the text shows a working machine and no trouble."""
    symptom, paste = _symptom(findings, patient.facts), patient.facts.paste
    if symptom is None or paste is None:
        return None
    guesses = [finding.id for finding in findings if finding.guess]
    candidates = list(dict.fromkeys(guesses + symptom.candidates))
    title = "If that does not help, the cause is still open" if guesses else symptom.title
    step = NextStep(title, candidates, _aimed(symptom.command, paste, patient))
    if paste.garbled:
        step = replace(step, title=f"{step.title}. Part of it is not UTF-8, which may be why")
    if paste.error:
        by_a_package = paste.error.packages and not paste.error.in_program
        step = replace(step, error=_quoted(paste.error), package=paste.error.packages[-1] if by_a_package else None)
    return step
