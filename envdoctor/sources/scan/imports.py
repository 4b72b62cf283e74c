"""What a file imports, read from its text. That is far cheaper than parsing it, and tells which files to parse."""

import re
from typing import NamedTuple

IMPORT = re.compile(r"\n([ \t]*)(?:from +([\w.]+) +)?import +(\([^)]*\)|.*)")
NAME = re.compile(r"([\w.]+)(?:\s+as\s+\w+)?")
COMMENT = re.compile(r"[#;].*")
PATH_CHANGE = re.compile(r"sys\.path\.(?:append|insert).*")
STRING = re.compile(r"""["']([^"']+)["']""")


class Import(NamedTuple):
    """One imported module, and the `names` that are taken from it. A relative one starts with dots."""

    module: str
    names: list[str]
    at_top: bool


def imports_in(text: str) -> list[Import]:
    found = []
    for indent, module, listed in IMPORT.findall("\n" + text):
        names = NAME.findall(COMMENT.sub("", listed))
        if module:
            found.append(Import(module, names, at_top=not indent))
        else:
            found += [Import(name, [], at_top=not indent) for name in names]
    return found


def added_to_path(text: str) -> list[str]:
    """Gives the folders that a file names where it adds to sys.path."""
    folders = []
    for change in PATH_CHANGE.findall(text):
        folders += [folder.strip("/") for folder in STRING.findall(change)]
    return folders
