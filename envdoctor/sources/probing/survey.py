"""One examination of one interpreter. The same code runs here and, from a bundle, on a far machine."""

from __future__ import annotations

import re
import sys
from typing import Any, NamedTuple

from envdoctor.base import limits
from envdoctor.base.errors import InputError
from envdoctor.sources.probing import user_shell
from envdoctor.sources.probing.interpreter import Interpreter
from envdoctor.sources.probing.processes import Probes, Progress, ending

TOO_OLD = re.compile(r"(2|3\.[0-6])\.")
ABOUT_THE_HOST = ("machine", "nvml", "libcuda")


class Kit(NamedTuple):
    """What the probes need from envdoctor.

    That is the variables that may be collected, the path of pynvml, the entries of the packages to report,
    and in a bundle the files of the probes.
    """

    variables: list[str]
    pynvml: str | None
    known: dict[str, dict[str, Any]]
    sources: dict[str, str] | None = None


def _first_probes(asked: dict[str, Any]) -> list[str]:
    """Returns the probes that start at once, the slowest first."""
    names = ["install", *ABOUT_THE_HOST]
    if "backend" in asked:  # bench-collective, whose worker imports torch
        names.append("collective.network")
    # A benchmark's live probe waits until it has the processor and the driver to itself.
    elif not asked.get("quick") and "device" not in asked:
        names.insert(0, "live")
    return names


def probe_options(asked: dict[str, Any], kit: Kit) -> dict[str, Any]:
    """Returns the options that every probe is started with."""
    compiled = [kit.known.get(name, {}).get("compiles") for name in asked.get("packages", [])]
    options = {
        "timeout": asked["timeout"],
        "quick": bool(asked.get("quick")),
        "bench": None,
        "variables": kit.variables,
        "building": bool(asked.get("building")) or "cuda" in compiled,
        "packages": asked.get("packages", []),
        "pynvml": kit.pynvml,
        "room": {"mib": limits.ROOM_MIB, "share": limits.ROOM_SHARE},
    }
    if "device" in asked:
        options["bench"] = {key: asked[key] for key in ("device", "model", "repeat")}
    return options


class Survey(Probes):
    """The probes of one examination. Call `begin`, then `finish`, and in any case `stop`."""

    def __init__(self, interpreter: Interpreter, asked: dict[str, Any], kit: Kit, seconds: float | None = None) -> None:
        """Prepares the examination. `asked` is what the user asked for, and becomes the `options` of the facts.

        It has the whole timeout, or these `seconds`.
        """
        super().__init__(seconds or asked["timeout"], kit.sources)
        self._interpreter, self._asked = interpreter, asked
        self._options = probe_options(asked, kit)
        # The options travel on a command line, whose length is limited, so only those probes get these that need them.
        known = {name: {key: entry[key] for key in entry if key != "trial"} for name, entry in kit.known.items()}
        self._about_packages = dict(self._options, known=known)
        self._trials = {entry["module"]: entry["trial"] for entry in kit.known.values() if "trial" in entry}

    def begin(self) -> None:
        """Starts the probes. Raises InputError if the interpreter cannot be run."""
        try:
            for name in _first_probes(self._asked):
                self.start(self._interpreter.path, [name], self._about_packages if name == "install" else self._options)
        except OSError as error:
            raise InputError(f"cannot run {self._interpreter.path}: {error.strerror}") from None

    def _first(self, kind: str, field: str) -> str | None:
        for child in self.children.values():
            text = child.first(kind, field)
            if text:
                return text
        return None

    def _timed_out(self) -> bool:
        return any(child.timed_out for child in self.children.values())

    def _why_no_python(self) -> str:
        """Returns the likeliest reason why the interpreter never greeted us."""
        child = self.children["machine"]
        for line in reversed(child.printed):
            if "Error" in line or "error" in line:
                return line[:120]
        return ending(child.process.returncode)

    def _try_packages(self, progress: Progress | None) -> None:
        """Tries each package that was asked about, one at a time, since a GPU may admit only one process."""
        for name in self._options["packages"]:
            if name != "torch":
                self.start(self._interpreter.path, [f"subject:{name}"], dict(self._about_packages, trials=self._trials))
                self.wait(progress)

    def _record(self, name: str) -> dict[str, Any]:
        """Returns what a probe said. A package that goes on with the CPU gives its reason only in what it prints."""
        child = self.children[name]
        return dict(child.record(), printed=list(child.printed)) if name.startswith("subject:") else child.record()

    def finish(self, progress: Progress | None) -> dict[str, Any]:
        """Waits for the probes, and returns all that they said as JSON's types. `transcript.facts_of` reads that."""
        self.wait(progress)
        if self._options["bench"] and not self._timed_out():
            self.start(self._interpreter.path, ["live"], self._options)
            self.wait(progress)
        if not self._options["quick"] and not self._timed_out():
            self._try_packages(progress)
        refusal, version = self._first("refused", "reason"), self._first("hello", "version")
        if refusal:
            raise InputError(refusal)
        if version is None and not self._timed_out():
            raise InputError(f"{self._interpreter.path} is not a working Python interpreter ({self._why_no_python()})")

        known: dict[str, Any] = {
            "options": {**self._asked, "shell": user_shell.detect()},
            "python": {
                "executable": self._interpreter.path,
                "chosen_by": self._interpreter.chosen_by,
                "version": version,
            },
        }
        names = tuple(self.children)
        if version and TOO_OLD.match(version):  # our own interpreter can still describe the machine
            names = ABOUT_THE_HOST
            self.start(sys.executable, names, self._options)
            self.wait(progress)
            known["probes"] = {"install": {"outcome": "unsupported"}}
        return {"known": known, "probes": {name: self._record(name) for name in names}}
