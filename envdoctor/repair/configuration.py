"""Whether a project's file already says what a fix asks for. envdoctor never edits that file itself."""

import sys
from pathlib import Path

from envdoctor.model.findings import Edit

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def _contains(whole: object, part: object) -> bool:
    if isinstance(part, dict):
        if isinstance(whole, list):  # uv takes a list of sources in place of one
            return any(_contains(each, part) for each in whole)
        return isinstance(whole, dict) and all(_contains(whole.get(k), v) for k, v in part.items() if k != "marker")
    if isinstance(part, list):
        return isinstance(whole, list) and all(any(_contains(have, each) for have in whole) for each in part)
    return whole == part or whole == f"{part}.0"


def is_in_place(edit: Edit) -> bool:
    try:
        return _contains(tomllib.loads(Path(edit.path).read_text("utf-8")), tomllib.loads("\n".join(edit.lines)))
    except (OSError, ValueError):
        return False
