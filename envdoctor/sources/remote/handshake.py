"""What is sent to a launcher's stdin to get the bundle running behind it.

ssh passes its arguments through a shell, and docker and srun do not, so no quoting suits them all. The launcher is
therefore given one plain word, SHELL, and all else goes through stdin: a script that finds a Python, then the bundle.
"""

import base64
import re
import shlex
import zlib
from typing import NamedTuple

from envdoctor.sources.probing.interpreter import INSIDE_ENVIRONMENT
from envdoctor.sources.remote import agent, tasks

SHELL = "/bin/sh"
FIRST, LAST = "#bundle", "#end"
# dash reads up to 8 KiB of its script ahead, and what it has read is lost to the Python that replaces it.
PADDING = ("#" * 1023 + "\n") * 17
LINE = 1000
VERSIONED = [f"python3.{minor}" for minor in range(15, 6, -1)]
LOADER = f"""\
import base64, faulthandler, itertools, sys, zlib
faulthandler.dump_traceback_later(%d, exit=True)
lines = itertools.dropwhile(b"{FIRST}".__ne__, map(bytes.strip, sys.stdin.buffer))
data = b"".join(itertools.takewhile(b"{LAST}".__ne__, lines))
exec(zlib.decompress(base64.b64decode(data[{len(FIRST)}:])), {{"__name__": "__main__"}})
"""
# In braces, so that all of it is read before any of it runs. With -I and -S, no file of the user's is executed.
SCRIPT = """\
{{
me="${{SLURMD_NODENAME:-$(PATH=/usr/bin:/bin:$PATH uname -n 2>/dev/null)}},{rank},$$"
echo "@envdoctor-knock $me $me;"
for python in {pythons}; do
    if [ "$("$python" -I -S -c 'import sys, zlib; print(sys.version_info >= (3, 7))' 2>/dev/null </dev/null)" = True ]
    then exec "$python" -I -S -B -c {loader} "$me"
    fi
done
found=$(for python in {pythons}; do "$python" -V 2>&1 </dev/null; done | while read -r name version _; do
    if [ "$name" = Python ]; then echo "$version"; break; fi
done)
echo "@envdoctor-no-python $me $me $found;"
while read -r line && [ "$line" != '{last}' ]; do :; done
exit 0
}}
"""
# The name comes twice, so that a line that another task's has cut into is not taken for a machine.
SAID = re.compile(r"@envdoctor-(knock|no-python) (([^\s,$]{0,255}),(\d{0,5}),\d{1,9}) \2(?: ([\w.+]{0,20}))?;")


class Knock(NamedTuple):
    """A far shell's first words.

    `found` is set if it has no usable Python. It is then the version of an older one, or empty.
    """

    name: str
    host: str
    rank: int | None
    found: str | None


def knocks(line: str) -> list[Knock]:
    """Returns what far shells say in one line of a launcher's output."""
    heard = []
    for kind, name, host, rank, version in SAID.findall(line):
        number = int(rank) if rank else None
        heard.append(Knock(name, host, number, version if kind == "no-python" else None))
    return heard


def _word(path: str) -> str:
    """Quotes a path for the far shell, which is to expand a leading ~."""
    if path.startswith("~/"):
        return '"$HOME"' + shlex.quote(path[1:])
    return shlex.quote(path)


def _pythons(named: str | None) -> str:
    """Returns the Pythons that the far shell tries, as words.

    Any will do, since it only supervises. The system's comes first, since the examined one may be broken.
    """
    inside = INSIDE_ENVIRONMENT[0]
    given = [_word(named), _word(f"{named}/{inside}")] if named else []
    environments = [f'"{folder}/{inside}"' for folder in ("$VIRTUAL_ENV", "$CONDA_PREFIX", ".venv")]
    return " ".join(["python3", "python", *given, *environments, *VERSIONED])


def for_shell(program: str, python: str | None, timeout: float) -> bytes:
    """Returns all that the far shell reads: the script, and then the program."""
    rank = ""
    for variable, *_ in reversed(tasks.LAUNCHERS):
        rank = f"${{{variable}:-{rank}}}"
    loader = shlex.quote(LOADER % (timeout + agent.OVERDUE_S))
    script = SCRIPT.format(rank=rank, pythons=_pythons(python), loader=loader, last=LAST)
    data = base64.b64encode(zlib.compress(program.encode())).decode()
    lines = [FIRST, *(data[start : start + LINE] for start in range(0, len(data), LINE)), LAST, ""]
    return (script + PADDING + "\n".join(lines)).encode("utf-8", "surrogateescape")
