"""What the findings of a run come to."""

from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.model.facts import Run
from envdoctor.model.findings import Finding, Verdict


def without_alarms(findings: list[Finding], run: Run) -> Verdict:
    """Returns the verdict of a run that has no warning and no error."""
    explained = any(finding.id == "not-environment" for finding in findings)
    judged = any(loop.enough for loop in run.loops) and not run.failed
    return "ok" if explained or judged else "unknown"


def headline(verdict: Verdict, findings: list[Finding], run: Run, book: Rulebook) -> str:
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
