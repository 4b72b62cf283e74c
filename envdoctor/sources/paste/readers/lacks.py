"""The name, keyword or attribute that code expected of a package, which is how two releases show that they differ."""

import re

from envdoctor.knowledge import history
from envdoctor.model.facts.pasted import Lack
from envdoctor.sources.paste import asides
from envdoctor.sources.paste.notes import Sheet

MODULE = r"(?P<owner>[A-Za-z][\w.]{0,120})"
NAME = r"(?P<name>\w{1,80})"
NAMES = (
    rf"cannot import name '{NAME}' from '{MODULE}",
    rf"AttributeError: module '?{MODULE}'? has no attribute '?{NAME}",
    rf"(?<!initialized\s)module '{MODULE}' has no attribute '{NAME}",  # as a program logs it, or a person quotes it
    rf"AttributeError: No {MODULE} attribute {NAME}",  # a package that imports lazily
    rf"from {MODULE} import [^\n]{{1,300}}\nImportError: cannot import name '?{NAME}\b(?!' from)",  # before Python 3.7
)
# As people quote it, without the module. A class is also undefined after an import whose failure was swallowed.
BARE_NAME = rf"(?:cannot import name|NameError: name(?= '[A-Z][a-z]\w{{2,60}}[A-Z][a-z])) '{NAME}'(?! from)"
UNEXPECTED = rf"\(\) got an unexpected keyword argument '{NAME}"
KEYWORDS = (
    # Before Python 3.10, only the line of code shows the class.
    rf"\b(?P<owner>[A-Z]\w{{1,60}})\([^\n]{{0,300}}\nTypeError: __init__{UNEXPECTED}",
    rf"(?P<owner>(?<![\w.])[\w.]{{1,120}}){UNEXPECTED}",
)
ATTRIBUTE = rf"[Ee]rror: (?:type object )?'?(?P<owner>[A-Z]\w{{1,80}})'? (?:object )?has no attribute '?{NAME}"
MODEL_TYPE = r"has model type .?(?P<name>[\w-]{1,60}).? but Transformers does not"
# The module's file may follow, and show that it is the program's own.
OWN_FILE = re.compile(r"' \((?![^)\n]{0,300}-packages)[^)\n]{1,300}\.py\)")


def _is_a_checkout(match: re.Match[str]) -> bool:
    """Says whether a module outside site-packages is a well-known library's, since that has had the name."""
    return bool(history.spans(match["owner"], match["name"]))


def _found(sheet: Sheet) -> tuple[re.Match[str], Lack] | None:
    if match := asides.failure(sheet, MODEL_TYPE):
        return match, Lack("name", "transformers.models", match["name"].replace("-", "_"))
    for pattern in NAMES:
        if match := asides.failure(sheet, pattern):
            is_own = OWN_FILE.match(sheet.text.text, match.end()) and not _is_a_checkout(match)
            return None if is_own else (match, Lack("name", match["owner"], match["name"]))
    if match := asides.failure(sheet, BARE_NAME):
        return match, Lack("name", "", match["name"])
    for pattern, method in zip(KEYWORDS, (".__init__", ""), strict=True):
        if match := asides.failure(sheet, pattern):
            return match, Lack("keyword", match["owner"] + method, match["name"])
    if (match := asides.failure(sheet, ATTRIBUTE)) and match["owner"] not in ("NoneType", "Namespace", "Tensor"):
        return match, Lack("attribute", match["owner"], match["name"])
    return None


def read(sheet: Sheet) -> None:
    if found := _found(sheet):
        sheet.add(found[0], "paste.lack", found[1])
