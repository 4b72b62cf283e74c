"""The package that an error itself asks for, in whatever words, with the releases and extras that it names."""

import re
from collections.abc import Iterator

from envdoctor.base.versions import normalised
from envdoctor.knowledge import patterns, providers
from envdoctor.sources.paste import owners
from envdoctor.sources.paste.notes import Sheet

QUOTE = "[`'\"]?"
# A name, but not the start of a path or of an attribute such as torch.mps.
NAME = rf"(?<![\w.-]){QUOTE}(?P<name>[A-Za-z][\w-]{{1,40}})(?![\w+/-]|\.[a-z_])(?P<extras>\[\w[\w,\s-]{{0,60}}\])?"
NUMBER = r"\d[\d.]{0,12}(?<!\.)"
RANGE = rf"(?P<range>(?:,?\s?[<>=!]=?\s?{NUMBER}){{0,4}})"
OPTIONS = r"(?:--?[A-Za-z][\w-]{0,30} ){0,4}"
UPGRADE = rf"(?i:\b(?:upgrade|please update)(?: your)?|(?:latest|newer|recent) version of) (?:the )?{NAME}"
# Most telling first. A launcher quotes the command that failed, as "python -m pip install", and does not ask for it.
REQUESTS = (
    rf"(?<!-m\s)pip3? install {OPTIONS}{NAME}{RANGE}",
    UPGRADE + RANGE,
    rf"(?i:\b(?:install|upgrade to|requires?|needs?)) (?:the )?{NAME}{RANGE}",  # "Please install mmdet>=2.10, <=2.11"
    rf"{NAME}{RANGE}{QUOTE} (?:package |library )?(?:(?:must be|needs to be|is not) installed|is required)",
    rf"{NAME}{RANGE}{QUOTE} (?:is not available|cannot be imported|was not found)[^\n]{{0,120}}install",
    rf"ImportError: No {NAME}{RANGE}",
    rf"(?:[Mm]odule|[Pp]ackage) {NAME}{RANGE}{QUOTE} (?:was |is )?not found",
    rf"{NAME}(?=[<>]=?\d){RANGE}",  # "diffusers>=0.25.0 requirement not satisfied"
    rf"(?i:\buse) {NAME}(?= version >=){RANGE}",
)
TO_VERSION = rf"{QUOTE}(?: (?:to|version|must be)){{0,2}}"
OR_LATER = r"(?:\+(?!\w)| (?:or|and) (?:newer|later|higher|above))"
# The least release, which a message often gives apart from its request.
LEAST = (
    rf"{NAME}{TO_VERSION} ?>= ?v?(?P<least>{NUMBER})",
    rf"{NAME}{TO_VERSION} {QUOTE}v?(?P<least>{NUMBER}){QUOTE}{OR_LATER}",
    rf"{NAME}{TO_VERSION} at least (?:version )?v?(?P<least>{NUMBER})",
    rf"{UPGRADE}{QUOTE} to (?:version )?v?(?P<least>{NUMBER})",
)
# At the start of a request, this is a command that upgrades, with the option before or after the name.
UPGRADING = re.compile(r"pip3?\s+install\s+(?:[^\s`]{1,80}\s+){0,2}(?:-U|--upgrade)\b")
# These are the names of modules too, but a message means the system's.
NO_PACKAGES = ("cuda", "cudnn", "nccl", "triton")
# After the start of an error, so many characters are still its message.
MESSAGE = 500


def _well_known(name: str, sheet: Sheet) -> str | None:
    """Returns the distribution, unless the name is unknown, and so may be a stranger's on PyPI."""
    if name.lower() in ("torch", "pytorch"):
        return "torch"
    package = owners.of_module(name.lower(), sheet.known)
    if package in sheet.known:
        return package
    provider = providers.of_package(normalised(name)) or providers.of_module(name)
    return provider.name if provider else None


def _named(forms: tuple[str, ...], message: str, sheet: Sheet) -> Iterator[tuple[str, re.Match[str]]]:
    """Yields each well-known package that a message names in one of these forms, with the match."""
    for form in forms:
        for match in patterns.matches(form, message, message.lower()):
            if match["name"].lower() not in NO_PACKAGES and (package := _well_known(match["name"], sheet)):
                yield package, match


def _range(package: str, request: re.Match[str], sheet: Sheet) -> str | None:
    if request["range"]:
        return "".join(request["range"].split()).lstrip(",")
    for named, match in _named(LEAST, request.string, sheet):
        if named == package:
            return f">={match['least']}"
    return None


def _is_an_upgrade(package: str, request: re.Match[str], sheet: Sheet) -> bool:
    in_words = any(named == package for named, _ in _named((UPGRADE,), request.string, sheet))
    return in_words or bool(UPGRADING.match(request.string, request.start()))


def note(sheet: Sheet, error: re.Match[str]) -> None:
    """Notes the first well-known package that an error's message asks for, and that installing would change."""
    message = sheet.text.text[error.start() : error.start() + MESSAGE].split("\n\n")[0]
    if "dependency resolver" in message:  # pip's list of what other packages would like has its own rule
        return
    raised = sheet.notes.get("paste.error")
    for package, request in _named(REQUESTS, message, sheet):
        releases, extras = _range(package, request, sheet), "".join((request["extras"] or "").split())
        is_an_upgrade = _is_an_upgrade(package, request, sheet)
        is_installed = package == "torch" or package in raised.packages
        if is_installed and not (releases or extras or is_an_upgrade):
            continue
        sheet.add(error, "paste.asked_for", package)
        sheet.add(error, "paste.asked_range", releases)
        sheet.add(error, "paste.asked_extras", extras or None)
        sheet.add(error, "paste.asked_upgrade", is_an_upgrade or None)
        return
