"""Finds the folders that sit beside the package in a checkout, and inside it once installed."""

from pathlib import Path
from typing import Literal


def folder(name: Literal["probes", "knowledge"]) -> Path:
    package = Path(__file__).resolve().parents[1]
    bundled = package / "_bundled" / name
    return bundled if bundled.is_dir() else package.parent / name


def variables() -> list[str]:
    """The environment variables that may be collected."""
    lines = (folder("knowledge") / "variables.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]
