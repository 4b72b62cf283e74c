"""Tells which shell the user will paste a fix into."""

from __future__ import annotations

import os
import sys
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from envdoctor.model.facts import Shell

SHELLS: dict[str, Shell] = {
    **dict.fromkeys(("sh", "bash", "zsh", "dash", "ksh"), "sh"),
    "fish": "fish",
    "csh": "csh",
    "tcsh": "csh",
    "pwsh": "powershell",
}


def _parent_if_interactive() -> str:
    try:
        program, *arguments = Path(f"/proc/{os.getppid()}/cmdline").read_text(errors="replace").rstrip("\0").split("\0")
    except OSError:
        return ""
    return program if all(argument.startswith("-") for argument in arguments) else ""


def detect() -> Shell:
    # SHELL is the login shell, and may not be the one that the user is typing in.
    for program in (_parent_if_interactive(), os.environ.get("SHELL", "")):
        shell = SHELLS.get(PurePath(program).stem.lstrip("-"))
        if shell:
            return shell
    if sys.platform == "win32":
        return "cmd" if "PROMPT" in os.environ else "powershell"  # only cmd.exe exports its prompt
    return "sh"
