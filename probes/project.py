"""The project whose tool manages this environment, and would undo a change that its files do not record."""

from __future__ import annotations

import base64
import hashlib
import os
import re
import sys
from pathlib import Path
from typing import Any

from .system import read, working_directory

LOCKS = {"uv": "uv.lock", "poetry": "poetry.lock", "pdm": "pdm.lock"}
# Tables that only the tool itself needs. [tool.uv] and [tool.pdm.build] are common where it manages nothing.
TABLES = {"uv": r"tool\.uv\.(sources|index)", "poetry": r"tool\.poetry", "pdm": r"tool\.pdm\.source"}
LOCKED_TORCH = r'(?m)^name = "torch"\nversion = "([\w.+]+)"|/(?:py)?torch-(\d[\w.]*?)(?:-|%2B)'


def _same(one: str | Path, other: str | Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _poetry_made(prefix: Path, folder: Path) -> bool:
    """Whether Poetry made this environment for a project.

    Poetry names an environment outside the project after a hash of the project's path.
    """
    digest = hashlib.sha256(os.fsencode(os.path.normcase(os.path.realpath(folder)))).digest()
    return f"-{base64.urlsafe_b64encode(digest).decode()[:8]}-py" in prefix.name


def _manages(tool: str, folder: Path, prefix: Path) -> bool:
    if _same(folder / ".venv", prefix):
        return True
    if tool == "poetry":
        return _poetry_made(prefix, folder)
    if tool == "pdm":
        return _same(Path((read(str(folder / ".pdm-python")) or "").strip()).parent.parent, prefix)
    chosen = os.environ.get("UV_PROJECT_ENVIRONMENT")
    return bool(chosen) and _same(folder / (chosen or ""), prefix)


def _describe(tool: str, file: Path, lock: Path) -> dict[str, Any]:
    text = re.sub(r"(?m)^\s*#.*", "", read(str(file)) or "")
    locked = re.search(LOCKED_TORCH, read(str(lock)) or "")
    return {
        "tool": tool,
        "file": str(file),
        "locked_torch": (locked.group(1) or locked.group(2)) if locked else None,
        "indexes": sorted(set(re.findall(r"download\.pytorch\.org/whl/([\w./]*\w)", text))),
    }


def find(environment: str = sys.prefix) -> dict[str, Any] | None:
    prefix, cwd = Path(environment), working_directory()
    if prefix.parts[-3:-1] == (".pixi", "envs"):
        files = [prefix.parents[2] / name for name in ("pixi.toml", "pyproject.toml")]
        file = next(filter(os.path.isfile, files), None)
        return _describe("pixi", file, file.with_name("pixi.lock")) if file else None
    for folder in [prefix.parent, *([Path(cwd), *Path(cwd).parents] if cwd else [])]:
        text = read(str(folder / "pyproject.toml"))
        if text is None:
            continue
        tools = [tool for tool, lock in LOCKS.items() if os.path.isfile(folder / lock)]
        # A project that moved to another tool may still have the old lock file.
        tools.sort(key=lambda tool: -os.path.getmtime(folder / LOCKS[tool]))
        for tool in tools or [tool for tool, table in TABLES.items() if re.search(rf"(?m)^\[+{table}[\].]", text)]:
            if _manages(tool, folder, prefix):
                return _describe(tool, folder / "pyproject.toml", folder / LOCKS[tool])
    return None
