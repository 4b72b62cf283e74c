"""The module that Python did not find, and whether it is a part of the program itself."""

import re

from envdoctor.knowledge import providers
from envdoctor.sources.paste import asides, owners
from envdoctor.sources.paste.notes import Sheet

# An error reports it, or a person quotes it. A program that only logs it has gone on without the module.
REPORTED = r"""(?:(?:Error|custom nodes|Message|failed|traceback\)|python[\d.ex]{0,8}):\s|\A|["`]|\n(?=[^\n]*\s*\Z))"""
MISSING_MODULE = REPORTED + r"No module named ['\"]?(?P<value>[A-Za-z_][\w.]{0,120})"
NOT_INSTALLED = r"PackageNotFoundError: (?:No package metadata was found for )?(?P<value>[A-Za-z][\w-]{1,60})(?![\w -])"
# Python looks beside a script, so one in such a folder does not find the packages at its project's root.
BELOW_THE_ROOT = ("script", "scripts", "tools", "demo", "demos", "example", "examples", "test", "tests", "apps")
# What a checkout's folder may have that its package lacks: Spark-TTS-main holds sparktts.
DECORATION = re.compile(r"-(main|master)$|[-_.]")


def missing(sheet: Sheet) -> re.Match[str] | None:
    return asides.failure(sheet, MISSING_MODULE) or asides.failure(sheet, NOT_INSTALLED)


def _is_its_checkout(top: str, parts: list[str]) -> bool:
    """Says whether a file lies in a well-known library's checkout. Anyone may have a folder that is called whisper."""
    return parts[0] == top or parts[-2:] == [top, "__init__.py"]


def _is_beside(top: str, parts: list[str]) -> bool:
    """Says whether a file's place suggests that its own project has this module."""
    folders = [DECORATION.sub("", part.lower()) for part in parts[:-1]]
    return DECORATION.sub("", top.lower()) in folders or any(folder in BELOW_THE_ROOT for folder in folders[-1:])


def note(sheet: Sheet, match: re.Match[str], frames: list[str]) -> None:
    """Notes a missing module. `frames` are the files of its traceback."""
    sheet.add(match, "paste.missing_module", match["value"].rstrip(".").replace("-", "_"))
    top = match["value"].partition(".")[0]
    is_own = _is_its_checkout if top in sheet.known or providers.of_module(top) else _is_beside
    if any(is_own(top, owners.SEPARATOR.split(path)) for path in frames if not owners.INSTALLED.search(path)):
        sheet.add(match, "paste.misses_own_folder", True)
