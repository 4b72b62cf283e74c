"""Which release of a library a pasted error calls for, from the name, keyword or attribute that was not there."""

from envdoctor.base.versions import numbers
from envdoctor.diagnosis.signs import Sign, Signs, sign
from envdoctor.knowledge import history, packages, providers
from envdoctor.knowledge.history import Span
from envdoctor.machine import Patient, releases
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.facts.pasted import Lack

WITH_THEIR_OWN_RULES = ("torch", "torchgen", *COMPANIONS, "triton", "numpy")


def _distribution(module: str, patient: Patient) -> str | None:
    """Returns the well-known package that has a module."""
    name = packages.distribution_of(module.partition(".")[0], patient.known)
    provider = providers.of_module(module)
    if name in patient.known:
        return name
    return provider.name if provider else None


def _in_traceback(module: str, patient: Patient) -> bool:
    error = patient.facts.paste and patient.facts.paste.error
    return _distribution(module, patient) in error.packages if error else False


def _needed(module: str, spans: list[Span], missing: str, patient: Patient, prefix: str = "") -> Sign | None:
    """Returns the releases that have a name, unless the installed one is among them."""
    name = _distribution(module, patient) or module
    version = releases.installed(name, patient)
    if not spans or (version and any(span.holds(version) for span in spans)):
        return None
    later = [span for span in spans if version and numbers(span.came) > numbers(version)]
    span = later[0] if later else spans[-1]
    case = "came" if later or not span.went else "went"
    if span.came and span.went and not version:
        case = "between"
    return sign(prefix + case, name=name, missing=missing, came=span.came, went=span.went)


def _bare_name(name: str, patient: Patient) -> Sign | None:
    libraries = history.of_name(name)
    if len(libraries) != 1:
        return None
    [(module, spans)] = libraries.items()
    return _needed(module, spans, name, patient, prefix="probably-")


def _name(lack: Lack, patient: Patient) -> Sign | None:
    if not lack.owner:
        return _bare_name(lack.name, patient)
    missing, name = f"{lack.owner}.{lack.name}", _distribution(lack.owner, patient)
    if name is None or name in WITH_THEIR_OWN_RULES:
        return None
    dated = _needed(lack.owner, history.spans(lack.owner, lack.name), missing, patient)
    return dated or sign("lacking", module=name, missing=missing)


def _keyword(lack: Lack, patient: Patient) -> Sign | None:
    cls, _, method = lack.owner.rpartition(".")
    for module, spans in history.of_members(lack.owner, lack.name).items():
        # Anyone's function may be called load.
        if cls or "_" in method or _in_traceback(module, patient):
            return _needed(module, spans, f"the argument {lack.name} of {lack.owner}", patient)
    # Or a library has begun to pass it to a method that other code overrides.
    paste = patient.facts.paste
    for module, spans in history.of_members(f"*.{method}", lack.name).items():
        name = _distribution(module, patient)
        is_caller = paste and paste.error and paste.error.packages[-1:] == [name]
        if spans[-1].came and (is_caller or (_in_traceback(module, patient) and method == "forward")):
            return sign("passed", name=name, missing=lack.name, method=method, came="", went=spans[-1].came)
    return None


def _attribute(lack: Lack, patient: Patient) -> Sign | None:
    for module, spans in history.of_members("", lack.name).items():
        if _in_traceback(module, patient):
            return _needed(module, spans, f"the attribute {lack.name}", patient, prefix="probably-")
    return None


def release_for(lack: Lack, patient: Patient) -> Signs:
    """Yields the well-known package that is of another release than the code expects."""
    if found := {"name": _name, "keyword": _keyword, "attribute": _attribute}[lack.kind](lack, patient):
        yield found
