"""What the findings of a run come to."""

from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.facts import Run
from envdoctor.model.findings import Finding, Verdict


def without_alarms(run: Run) -> Verdict:
    """Returns the verdict of a run that has no warning and no error. One that failed is never "ok"."""
    return "ok" if any(loop.enough for loop in run.loops) and not run.failed else "unknown"


def _of_a_failure(verdict: Verdict, findings: list[Finding], run: Run, book: Rulebook) -> str:
    if verdict == "error":
        errors = {finding.id for finding in findings if finding.severity == "error"}
        if errors == {"not-environment"}:
            return "The program failed in its own code or data; nothing needs reinstalling"
        # The headlines of mistakes in code say that nothing needs reinstalling, which a second error may belie.
        stated = book.rules[findings[0].id].headline if len(errors) == 1 else None
        return stated or "The program failed, and this is why"
    if run.signal == "SIGKILL":
        return "The program was killed: by someone, or by the system for want of memory"
    if verdict == "warning":
        return "The program failed, and something in it needs a look"
    return "The program failed"


def _of_too_little(run: Run) -> str:
    if run.reached == "nothing":
        return "The command could not be watched"
    if run.reached == "python":
        return "The program did not import PyTorch"
    return f"{'Too few' if run.loops else 'No'} steps were seen, so there is little to judge"


def headline(verdict: Verdict, findings: list[Finding], run: Run, book: Rulebook) -> str:
    """Returns the first line of a run's report."""
    if run.failed:
        return _of_a_failure(verdict, findings, run, book)
    if verdict == "unknown":
        return _of_too_little(run)
    raised = {finding.id for finding in findings}
    if verdict == "ok":
        if "gpu-unused" in raised:
            return "The program ran on the CPU, and nothing else was found that slows it"
        return "Nothing was found that slows this program"
    if "stalled" in raised:
        return "The program was stuck when it was stopped"
    if verdict == "warning":
        return "The program ran, but something needs a look"
    if "gpu-unused" in raised:
        return "The program ran on the CPU, because PyTorch cannot use the GPU"
    return "The program ran, but it has a mistake"
