"""The package that an error itself asks for, in whatever words."""

import re

from envdoctor.base.versions import normalised
from envdoctor.knowledge import providers
from envdoctor.sources.paste import owners
from envdoctor.sources.paste.notes import Sheet

QUOTE = "[`'\"]?"
NAME = rf"{QUOTE}(?P<name>[A-Za-z][\w-]{{1,40}})(?![\w+/-])"
RANGE = r"(?P<range>(?:,? ?[<>=!]=?\d[\d.]{0,12}(?<!\.)){0,4})"
# Most telling first. A launcher quotes the command that failed, as "python -m pip install", and does not ask for it.
REQUESTS = (
    rf"(?<!-m )pip3? install (?:-U |--upgrade )?{NAME}{RANGE}",
    rf"(?i:install|upgrade to|requires?|needs?) (?:the )?{NAME}{RANGE}",  # "Please install mmdet>=2.10.0, <=2.11.0"
    rf"(?<![\w-]){NAME}{RANGE}{QUOTE} (?:package |library )?(?:must be installed|is not installed|is required)",
    rf"ImportError: No {NAME}{RANGE}",
    rf"(?:[Mm]odule|[Pp]ackage) {NAME}{RANGE}{QUOTE} (?:was |is )?not found",
    rf"(?<![\w-]){NAME}(?=[<>]=?\d){RANGE}",  # "diffusers>=0.25.0 requirement not satisfied"
)
# After the start of an error, so many characters are still its message.
MESSAGE = 500


def _well_known(name: str, sheet: Sheet) -> str | None:
    """Returns the distribution, unless the name is unknown, and so may be a stranger's on PyPI."""
    package = owners.of_module(name.lower(), sheet.known)
    if package in sheet.known:
        return package
    provider = providers.of_package(normalised(name)) or providers.of_module(name)
    return provider.name if provider else None


def note(sheet: Sheet, error: re.Match[str]) -> None:
    """Notes the first well-known package that an error's message asks for, and the releases that it names."""
    message = sheet.text.text[error.start() : error.start() + MESSAGE].split("\n\n")[0]
    if "dependency resolver" in message:  # pip's list of what other packages would like has its own rule
        return
    for pattern in REQUESTS:
        for match in re.finditer(pattern, message):
            if package := _well_known(match["name"], sheet):
                sheet.add(error, "paste.asked_for", package)
                sheet.add(error, "paste.asked_range", match["range"].replace(" ", "") or None)
                return
