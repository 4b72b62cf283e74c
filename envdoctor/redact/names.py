"""The home folder, and the names of users and of the host."""

import getpass
import os
import platform
import re
from contextlib import suppress

from envdoctor.model.facts import Machine

# These identify no one, and are parts of the paths and errors that the rules read.
IMPERSONAL = {
    *("root", "user", "users", "admin", "ubuntu", "debian", "localhost", "public", "default", "shared", "home"),
    *("nvidia", "cuda", "compat", "torch", "pytorch", "python", "conda", "lib", "bin", "usr", "wsl", "gpu", "host"),
    *("opt", "local", "data", "app", "apps", "work", "workspace", "runner", "server", "docker", "device", "model"),
}
# A Windows user's folder may have spaces and an apostrophe, in any spelling: C:/Users, /mnt/c/Users, c:\\users.
# It ends at the > of a prompt, so that the command is not taken for a name.
WINDOWS_NAME = r"(?:[^\\/:;'\"<>\n]|(?<=\w)'(?=\w)){1,64}"
UNIX_NAME = r"(?:[^/\s:;'\"<]|(?<=\w)'(?=\w))+"
# Each has two groups: the folder that holds the homes, and the name.
HOMES = (
    rf"((?:\b[A-Za-z]:|/mnt/[a-z])/+[Uu]sers/+)({WINDOWS_NAME})(?=[/\\])",
    rf"(/(?:home\d?|[Uu]sers)/+(?:(?:users|[a-z]|\d\d?)/+)?)({UNIX_NAME})",
    rf"([\\](?i:Users)[\\]+)({WINDOWS_NAME})",
)
# What only a home folder holds gives it away, wherever a cluster keeps it.
BY_ITS_CONTENTS = re.compile(
    r"/([\w.@-]+)/(?:\.(?:local|conda|cache|pyenv|virtualenvs)|(?:mini|ana)conda\d?|miniforge3)/"
)
# Documents that are synchronised for work lie in a folder named after the employer.
ORGANISATION = re.compile(r"(?<=[/\\]OneDrive)( - |-)[^\\/:;'\"<\n]+")

PROMPT = re.compile(r"(?<![\w.-])([\w.-]{1,32})@([\w.-]{1,64})(?=: ?[~/]| [~\w./-]{1,60}(?:\]| ?[%$#] ))")
MOST_NAMES = 32


def this_user() -> Machine:
    """Returns the names of whoever runs envdoctor, for a report whose facts do not hold them."""
    user = None
    with suppress(OSError, KeyError, ImportError):
        user = getpass.getuser()
    return Machine(hostname=platform.node() or None, user=user, home=os.path.expanduser("~"))


def mentioned(text: str) -> list[str]:
    """Returns the names of users and hosts that a paste's prompts and home folders give."""
    found = [name for match in PROMPT.finditer(text) for name in match.groups()]
    found += BY_ITS_CONTENTS.findall(text)
    for pattern in HOMES:
        for _, name in re.findall(pattern, text):
            found += [name, *(part for part in name.split() if len(part) > 3)]  # a quotation may start between them
    return [name for name in dict.fromkeys(found) if _is_personal(name)][:MOST_NAMES]


def _is_personal(name: str) -> bool:
    """Whether a name is worth removing. A short number is more likely a count or part of a version."""
    shortest = 4 if name.isdigit() else 2
    return len(name) >= shortest and name.lower() not in IMPERSONAL


def _token(name: str, flags: int = 0) -> re.Pattern[str]:
    """Matches a name as a whole token: a host named vm is not in "nvml", but alice is in "alice_env".

    Chinese and Japanese put no space between words, so only ASCII letters and digits continue an ASCII token.
    """
    before = "(?<![A-Za-z0-9<])" if name[0].isascii() else ""
    after = "(?![A-Za-z0-9])" if name[-1].isascii() else ""
    return re.compile(before + re.escape(name) + after, flags)


class Names:
    """Removes the names that a machine's facts give, and those that a prompt or a home folder shows."""

    def __init__(self, machine: Machine) -> None:
        self._steps: list[tuple[re.Pattern[str], str]] = []
        any_case = re.IGNORECASE if machine.os == "windows" else 0
        home = (machine.home or "").rstrip("/\\")
        if len(home) > 3:
            self._steps.append((re.compile(rf"(?<![\w./\\-]){re.escape(home)}(?![\w.-])", any_case), "~"))
        host = machine.hostname or ""
        people = [machine.user or "", *machine.other_users, re.split(r"[/\\]", home)[-1]]
        names = [
            *((name, re.IGNORECASE, "<host>") for name in (host, host.partition(".")[0])),
            (machine.user or "", any_case, "<user>"),
            *((name, re.IGNORECASE, "<other>") for name in people),
        ]
        # Longest first, or the user alice would leave half of the host alice-laptop standing.
        for name, flags, stand_in in sorted(names, key=lambda known: -len(known[0])):
            if _is_personal(name):
                self._steps.append((_token(name, flags), stand_in))

    def remove(self, text: str) -> str:
        text = PROMPT.sub("<other>@<host>", text)
        for pattern, stand_in in self._steps:
            text = pattern.sub(stand_in, text)
        for homes in HOMES:
            text = re.sub(homes, _anonymous, text)
        return ORGANISATION.sub(r"\1<other>", text)


def _anonymous(match: re.Match[str]) -> str:
    folder, name = match.groups()
    return match[0] if name.lower() in IMPERSONAL else folder + "<other>"
