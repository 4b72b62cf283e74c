"""Which release of a library a pasted error calls for, from the name, keyword or attribute that was not there."""

import re

from envdoctor.base.versions import normalised, numbers
from envdoctor.diagnosis.signs import Sign, Signs, sign
from envdoctor.knowledge import history, packages, providers
from envdoctor.knowledge.history import Span
from envdoctor.machine import Patient, releases
from envdoctor.machine.patient import COMPANIONS
from envdoctor.model.facts.pasted import Lack

WITH_THEIR_OWN_RULES = ("torch", "torchgen", *COMPANIONS, "triton", "numpy")
FAILED_IMPORT = re.compile("cannot import name|No module named")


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


def _is_in_sight(module: str, patient: Patient) -> bool:
    """Says whether the paste shows a library, in its traceback or among its packages."""
    return _in_traceback(module, patient) or patient.package(_distribution(module, patient) or module) is not None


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
    provider = providers.of_module(lack.owner)
    if not dated and provider and provider.namesake == "yes" and provider.module == lack.owner:
        return sign("probably-namesake", module=provider.module, name=provider.name, missing=missing)
    return dated or sign("lacking", module=name, missing=missing)


def _keyword(lack: Lack, patient: Patient) -> Sign | None:
    cls, _, method = lack.owner.rpartition(".")
    libraries = history.of_members(lack.owner, lack.name)
    in_sight = [module for module in libraries if _is_in_sight(module, patient)]
    # Anyone's function may be called load, or load_model.
    has_a_telling_name = cls or "_" in method
    if in_sight or (has_a_telling_name and len(libraries) == 1):
        module, missing = (in_sight or list(libraries))[0], f"the argument {lack.name} of {lack.owner}"
        # And anyone's class may be called Trainer, though it is most often that of transformers.
        is_sure = (in_sight or (cls and module in patient.known)) and lack.owner != "__init__"
        return _needed(module, libraries[module], missing, patient, prefix="" if is_sure else "probably-")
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


def _lacks_its_own_part(lack: Lack, patient: Patient) -> str | None:
    """Returns the installed package that could not import the name from one of its own modules."""
    paste, error = patient.facts.paste, patient.facts.paste and patient.facts.paste.error
    if not paste or not error or error.in_program or not FAILED_IMPORT.search(error.origin.text or ""):
        return None
    name = _distribution(lack.owner, patient) or normalised(lack.owner.partition(".")[0])
    if name in WITH_THEIR_OWN_RULES or patient.entry(name).libraries:
        return None
    # Who else would import from a private module?
    if "._" in lack.owner and error.packages[-1:] in ([], [name]):
        return name
    return name if paste.raised_on_import and error.packages[-1:] == [name] else None


def release_for(lack: Lack, patient: Patient) -> Signs:
    """Yields the package that is of another release than the code expects."""
    if name := _lacks_its_own_part(lack, patient):
        yield sign("mixed", name=name, missing=f"{lack.owner}.{lack.name}")
    elif found := {"name": _name, "keyword": _keyword, "attribute": _attribute}[lack.kind](lack, patient):
        yield found
