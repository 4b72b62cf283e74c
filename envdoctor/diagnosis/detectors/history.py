"""Whether a name that could not be found belongs to another release of torch, its companions or Triton."""

import re

from envdoctor.base.versions import numbers
from envdoctor.diagnosis.signs import Detector, Signs, sign
from envdoctor.knowledge import history
from envdoctor.knowledge.history import Span
from envdoctor.machine import Patient, releases
from envdoctor.model.facts import Origin

MODULE = r"(?P<module>(?:torch(?:vision|audio)?|triton)(?:\.\w+)*)"
# The exceptions are a module that is shadowed, half installed or half imported, which lacks every name.
NOT_FOUND = (
    re.compile(rf"No module named '?{MODULE}\.(?P<name>\w+)\b(?!\.|'; )"),
    re.compile(rf"cannot import name '(?P<name>\w+)' from '{MODULE}'(?! \(unknown| \(most likely)"),
    re.compile(rf"(?<!initialized )module '?{MODULE}'? has no attribute '?(?P<name>\w+)"),
)


def _caller(patient: Patient) -> str | None:
    """Returns the installed package whose code asked for the name, unless that was the program itself."""
    error = patient.facts.paste and patient.facts.paste.error
    return error.packages[-1] if error and error.packages and not error.in_program else None


def _case(spans: list[Span], possible: list[str]) -> tuple[str, Span] | None:
    """Says on which side of a name's life the installed release is, which is one of the `possible` ones."""
    lacking = [version for version in possible if not any(span.holds(version) for span in spans)]
    if not spans or not lacking:
        return None
    newest = numbers(lacking[-1])[:2]
    for span in spans:
        if numbers(span.came) > newest:
            return "later", span
    return "removed", spans[-1]


def _signs(match: re.Match[str], message: Origin, patient: Patient) -> Signs:
    module, name = match["module"], match["name"]
    owner, caller = module.partition(".")[0], _caller(patient)
    found = _case(history.spans(module, name), releases.possible(owner, patient))
    # A package that cannot find its own name is damaged, or has its files from two releases.
    if found is None or caller == owner:
        return
    case, span = found
    hidden = any(not other.went for other in history.spans(module, f"_{name}"))
    yield sign(
        case,
        owner=owner,
        missing=f"{module}.{name}",
        came=span.came,
        went=span.went,
        renamed=f"{module}._{name}" if hidden and case == "removed" else None,
        caller=caller,
        survived=message.survived and bool(patient.facts.paste and patient.facts.paste.fatal),
    )
    if version := releases.installed(owner, patient):
        yield sign("installed", owner=owner, version=version)


def torch_api(patient: Patient) -> Signs:
    for message in sorted(patient.facts.messages, key=lambda message: message.survived):
        for pattern in NOT_FOUND:
            match = pattern.search(message.text or "")
            if match and (signs := list(_signs(match, message, patient))):
                yield from signs
                return


DETECTORS: dict[str, Detector] = {"torch-api": torch_api}
