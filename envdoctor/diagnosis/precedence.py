"""Decides between findings, so that one fault gives one alarm and no fix undoes another."""

from msgspec.structs import replace

from envdoctor.knowledge.rulebook import Rulebook
from envdoctor.knowledge.rules import Rule
from envdoctor.model.findings import SEVERITIES, Finding, Fix


def _rank(finding: Finding) -> int:
    return SEVERITIES.index(finding.severity)


def _are_related(cause: Finding, effect: Finding) -> bool:
    """Whether one can explain the other. One package's fault does not explain another's."""
    return None in (cause.package, effect.package) or cause.package == effect.package


def _with_one_guess(findings: list[Finding]) -> list[Finding]:
    """Keeps the first guess, ahead of the other infos, and none if a cause is known."""
    certain = [finding for finding in findings if not finding.guess]
    if any(finding.severity == "error" or finding.id == "not-environment" for finding in certain):
        return certain
    guesses = sorted(
        (finding for finding in findings if finding.guess), key=lambda guess: guess.id == "not-environment"
    )
    return guesses[:1] + certain


def root_causes(findings: list[Finding], book: Rulebook) -> list[Finding]:
    """Turns consequences into evidence of their cause, and puts the gravest finding first.

    A cause never silences something graver than itself, and a fallback gives way to any other rule's error.
    """
    specific = [finding for finding in findings if not book.rules[finding.id].fallback]
    if any(finding.severity == "error" for finding in specific):
        findings = specific
    findings = _with_one_guess(findings)
    kept = dict(enumerate(findings))
    for position, cause in enumerate(findings):
        if position not in kept:
            continue
        evidence = list(cause.evidence)
        for name in book.rules[cause.id].supersedes:
            for other, effect in list(kept.items()):
                if effect.id == name and _rank(cause) <= _rank(effect) and _are_related(cause, effect):
                    del kept[other]
                    evidence += effect.evidence[:1] if effect.severity != "info" else []
        kept[position] = replace(cause, evidence=list(dict.fromkeys(evidence)))
    # Among the infos, a failed trial is the one that was asked about.
    return sorted(kept.values(), key=lambda finding: (_rank(finding), finding.id != "package-failed"))


def is_settled_by_a_build(rule: Rule, fix: Fix) -> bool:
    """Returns whether installing a build of torch takes this fix's place. A stray library on a path outlives that."""
    only_packages = bool(fix.operations) or not fix.commands
    return bool(fix.install) or (rule.settled_by_torch_build and only_packages)


def without_conflicting_fixes(findings: list[Finding], book: Rulebook) -> list[Finding]:
    """Drops the fixes that suit the present build, where an earlier finding installs another."""
    result = []
    replacing: Finding | None = None
    for finding in findings:
        rule, best = book.rules[finding.id], next(iter(finding.fixes), None)
        if best and not replacing and best.install:
            replacing = finding
        settled = best and rule.settled_by_torch_build and is_settled_by_a_build(rule, best)
        if settled and replacing and best != replacing.fixes[0]:
            title = f"Fix {replacing.id} first, which replaces PyTorch, and check again"
            if best and best.install == replacing.fixes[0].install:
                title = "The build of PyTorch that is named above mends this too"
            finding = replace(finding, fixes=[Fix(title, [])])
        result.append(finding)
    return result
