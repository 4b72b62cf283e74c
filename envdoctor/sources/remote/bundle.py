"""Packs the probes, NVIDIA's pynvml and the code that supervises them into one Python program."""

from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import envdoctor
from envdoctor.base import resources
from envdoctor.base.errors import InputError
from envdoctor.sources.probing import kit
from envdoctor.sources.probing.survey import Kit

ROOT = "<bundle>"
# These run on the far machine, so they keep to the standard library of Python 3.7.
PORTABLE = (
    *(f"base/{name}" for name in ("errors", "limits", "text")),
    "redact/secrets",
    *(f"sources/probing/{name}" for name in ("interpreter", "processes", "request", "station", "survey", "user_shell")),
    *(f"sources/remote/{name}" for name in ("agent", "frames", "printout", "standalone", "tasks")),
)
# The head and the tail keep to the syntax of Python 2, which can then say that it is too old.
HEAD = '''\
#!/usr/bin/env python3
"""The probes of envdoctor {version}, for a machine that has no envdoctor. They need Python 3.7 or later.

    python3 THIS_FILE > machine.txt       there; --help lists the options
    envdoctor explain machine.txt         wherever envdoctor is

It installs nothing, writes no file and opens no connection. Below are its sources, line by line.
pynvml.py is NVIDIA's, under the licence at its top.
"""

import sys

if sys.version_info < (3, 7):
    sys.stderr.write("envdoctor: this is Python %d.%d, and the probes need 3.7 or later\\n" % sys.version_info[:2])
    sys.exit(2)
# A stray json.py beside this file, or in the working directory, must not be executed.
if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
    del sys.path[0]
sys.dont_write_bytecode = True

'''
TAIL = """
memory = {{}}
exec(SOURCES["{root}/probes/memory.py"], memory)
memory["mount"](SOURCES)

from envdoctor.sources.probing.survey import Kit
from envdoctor.sources.remote.{entry} import main

probes = dict((path, text) for path, text in SOURCES.items() if not path.startswith("{root}/envdoctor/"))
sys.exit(main(Kit({variables!a}, "{root}/pynvml.py", {known!a}, probes){request}))
"""


def _files() -> dict[str, Path]:
    """Returns the files that travel, by their paths in the bundle."""
    pynvml = kit.installed().pynvml
    if pynvml is None:
        raise InputError("nvidia-ml-py, which the probes need, is not installed beside envdoctor")
    files = {}
    for name in PORTABLE:
        files[f"envdoctor/{name}.py"] = Path(envdoctor.__file__).parent / f"{name}.py"
    probes = resources.folder("probes")
    for path in sorted([*probes.glob("*.py"), *probes.glob("collective/*.py")]):
        files[f"probes/{path.relative_to(probes).as_posix()}"] = path
    files["pynvml.py"] = Path(pynvml)
    return files


@cache
def sources() -> dict[str, str]:
    """Returns the text of each file of the bundle. Its packages are empty, since the real ones import more."""
    texts = {f"{ROOT}/envdoctor/__init__.py": ""}
    for name in PORTABLE:
        for package in PurePosixPath(name).parents[:-1]:
            texts[f"{ROOT}/envdoctor/{package}/__init__.py"] = ""
    for name, path in _files().items():
        texts[f"{ROOT}/{name}"] = path.read_text(encoding="utf-8")
    return texts


def _program(entry: str, request: str, own: Kit) -> str:
    """Returns a program that calls `main` of the module `entry`, with `request` after its first argument."""
    lines = ["SOURCES = {"]
    for path, text in sources().items():
        lines.append(f"{path!a}: (")
        for line in text.splitlines(keepends=True) or [""]:
            lines.append(ascii(line))
        lines.append("),")
    tail = TAIL.format(root=ROOT, entry=entry, variables=own.variables, known=own.known, request=request)
    return HEAD.format(version=envdoctor.__version__) + "\n".join([*lines, "}", tail])


def standalone() -> str:
    """Returns a program with a command line of its own, which prints what `explain` reads."""
    return _program("standalone", "", kit.installed())


def agent(python: str | None, options: dict[str, Any], own: Kit | None = None) -> str:
    """Returns a program that examines one interpreter as `options` say, and answers in frames."""
    request = {"python": python, "options": options}
    return _program("agent", f", {request!a}", own or kit.installed())
