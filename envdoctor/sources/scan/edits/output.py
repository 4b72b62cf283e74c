"""Edits that stop Sacred from keeping the output."""

import ast

from envdoctor.sources.scan.edits import patches as edits
from envdoctor.sources.scan.model.events import Made, Setting
from envdoctor.sources.scan.source import Source


def capture_off(source: Source, made: Made, mode: Setting | None) -> list[edits.Patch]:
    if mode is None:
        lines = ["import sacred", 'sacred.SETTINGS.CAPTURE_MODE = "no"']
        return edits.insert_before(source, made.at.statement, lines)
    values = [each for each in ast.walk(mode.at.statement) if isinstance(each, ast.Constant)]
    return next((edits.replace(source, each, '"no"') for each in values if each.value in ("sys", "fd")), [])
