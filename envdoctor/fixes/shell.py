"""Writes commands for the user's shell. Text from a path or variable stays text.

Only redaction's stand-ins for the home folder and the user's name are expanded, so a redacted fix still runs.
"""

import re
from collections.abc import Iterable

from envdoctor.model.facts import Shell

STAND_IN = re.compile(r"((?:^|(?<=[:;]))~(?=[/\\:;]|$)|<user>)")
BLANK = re.compile(r"<(host|other|address|secret)>")
# zsh takes a word that starts with an equals sign for the name of a command.
PLAIN = re.compile(r"(?!=)[\w@+=:,./-]+", re.ASCII)
PLAIN_ON_WINDOWS = re.compile(r"[\w+=:./\\-]+", re.ASCII)
UNIX_VARIABLES = {"~": '"$HOME"', "<user>": '"$USER"'}
VARIABLES: dict[Shell, dict[str, str]] = {
    "powershell": {"~": "${HOME}", "<user>": "$([Environment]::UserName)"},
    "cmd": {"~": "%USERPROFILE%", "<user>": "%USERNAME%"},
}


def _unix_literal(text: str, shell: Shell) -> str:
    if not text or PLAIN.fullmatch(text):
        return text
    if shell == "fish":
        return "'" + re.sub(r"(['\\])", r"\\\1", text) + "'"
    quoted = text.replace("'", "'\\''")
    return "'" + (quoted.replace("!", "\\!") if shell == "csh" else quoted) + "'"


def _inside_double_quotes(text: str, shell: Shell) -> str:
    if shell == "powershell":
        return re.sub('([`$"\u201c\u201d\u201e])', r"`\1", text)
    # cmd.exe has no escapes inside quotes: step out of them for a percent sign.
    return text.replace('"', '""').replace("%", '"^%"')


def quote(word: str, shell: Shell, *, value: bool = False) -> str:
    """Quotes one word. With `value`, it stands to the right of an assignment."""
    windows = shell in VARIABLES
    if windows and PLAIN_ON_WINDOWS.fullmatch(word) and not value:
        return word
    if not windows and word.startswith("~/") and not value:
        return "~/" + (quote(word[2:], shell, value=True) if word[2:] else "")
    variables = VARIABLES.get(shell, UNIX_VARIABLES)
    literal = _inside_double_quotes if windows else _unix_literal
    quoted = ""
    for position, part in enumerate(STAND_IN.split(word)):  # every second part is a stand-in
        quoted += variables[part] if position % 2 else literal(part, shell)
    if windows:
        return f'"{quoted}"'
    return quoted or "''"


def runnable(line: str, shell: Shell) -> str:
    """Makes a line a command in PowerShell, which takes one that starts with a quoted program for a string."""
    return "& " + line if shell == "powershell" and line.startswith('"') else line


def join(words: Iterable[str], shell: Shell) -> str:
    return runnable(" ".join(quote(word, shell) for word in words), shell)


def export(name: str, value: str, shell: Shell) -> str:
    quoted = quote(value, shell, value=True)
    return {
        "sh": f"export {name}={quoted}",
        "fish": f"set -gx {name} {quoted}",
        "csh": f"setenv {name} {quoted}",
        "powershell": f"$env:{name} = {quoted}",
        "cmd": f'set "{name}={quoted[1:]}',
    }[shell]


def unset(name: str, shell: Shell) -> str:
    return {
        "sh": f"unset {name}",
        "fish": f"set -e {name}",
        "csh": f"unsetenv {name}",
        "powershell": f"Remove-Item Env:{name}",
        "cmd": f'set "{name}="',
    }[shell]
