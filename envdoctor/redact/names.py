"""The home folder, and the names of users and of the host."""

import getpass
import os
import platform
import re
from contextlib import suppress

from envdoctor.model.facts import Machine

# These identify no one, and are parts of paths that the rules read.
IMPERSONAL = {
    *("root", "user", "admin", "ubuntu", "debian", "localhost", "public", "default", "shared", "home", "runner"),
    *("nvidia", "cuda", "compat", "torch", "pytorch", "python", "conda", "lib", "bin", "usr", "wsl", "gpu", "host"),
}
# A Windows user's folder may have spaces, in any spelling of the path: C:/Users, /mnt/c/Users, c:\\users.
SOMEONES_HOME = re.compile(
    r"((?:\b[A-Za-z]:|/mnt/[a-z])/+[Uu]sers/+)([^\\/:;'\"<\n]{1,64})(?=[/\\])"
    r"|(/home/+|/Users/+)([^/\s:;'\"<]+)"
    r"|([\\](?i:Users)[\\]+)([^\\/:;'\"<\n]+)"
)
# Documents that are synchronised for work lie in a folder named after the employer.
ORGANISATION = re.compile(r"(?<=[/\\]OneDrive)( - |-)[^\\/:;'\"<\n]+")

PROMPT = re.compile(r"(?<![\w.-])[\w.-]{1,32}@[\w.-]{1,64}(?=:[~/]| [~\w-]{1,40}\])")


def this_user() -> Machine:
    """Returns the names of whoever runs envdoctor, for a report whose facts do not hold them."""
    user = None
    with suppress(OSError, KeyError, ImportError):
        user = getpass.getuser()
    return Machine(hostname=platform.node() or None, user=user, home=os.path.expanduser("~"))


def _token(name: str, flags: int = 0) -> re.Pattern[str]:
    """A whole token: a host named vm is not in "nvml", but alice is in "alice_env".

    Chinese and Japanese put no space between words, so only ASCII letters and digits continue an ASCII token.
    """
    before = "(?<![A-Za-z0-9<])" if name[0].isascii() else ""
    after = "(?![A-Za-z0-9])" if name[-1].isascii() else ""
    return re.compile(before + re.escape(name) + after, flags)


class Names:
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
            if len(name) > 1 and not name.isdigit() and name.lower() not in IMPERSONAL:
                self._steps.append((_token(name, flags), stand_in))

    def remove(self, text: str) -> str:
        for pattern, stand_in in self._steps:
            text = pattern.sub(stand_in, text)
        text = ORGANISATION.sub(r"\1<other>", SOMEONES_HOME.sub(_anonymous, text))
        return PROMPT.sub("<other>@<host>", text)


def _anonymous(match: re.Match[str]) -> str:
    folder, name = filter(None, match.groups())
    return match[0] if name.lower() in IMPERSONAL else folder + "<other>"
