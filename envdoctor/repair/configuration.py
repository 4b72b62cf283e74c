"""Whether a project's file already says what a fix asks for. envdoctor never edits that file itself."""

from pathlib import Path

import tomli

from envdoctor.model.findings import Edit


def _contains(whole: object, part: object) -> bool:
    """Returns whether the TOML value `whole` says all that `part` does. The user's own markers are left alone."""
    if isinstance(part, list):
        return isinstance(whole, list) and all(_contains_member(whole, wanted) for wanted in part)
    if not isinstance(part, dict):
        return whole in (part, f"{part}.0")
    if isinstance(whole, list):  # uv takes a list of sources in place of one
        return _contains_member(whole, part)
    if not isinstance(whole, dict):
        return False
    return all(_contains(whole.get(key), value) for key, value in part.items() if key != "marker")


def _contains_member(members: list[object], wanted: object) -> bool:
    return any(_contains(member, wanted) for member in members)


def is_in_place(edit: Edit) -> bool:
    try:
        return _contains(tomli.loads(Path(edit.path).read_text("utf-8")), tomli.loads("\n".join(edit.lines)))
    except (OSError, ValueError):
        return False
