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
    """The variables that may be collected, the path of pynvml, and in a bundle the files of the probes."""

    variables: list[str]
    pynvml: str | None
    sources: dict[str, str] | None = None


class Survey(Probes):
    def __init__(self, interpreter: Interpreter, options: dict[str, Any], kit: Kit) -> None:
        """`options` are those of the facts."""
        super().__init__(options["timeout"], kit.sources)
        self._interpreter, self._asked = interpreter, options
        self._bench = "device" in options
        # The slowest first. A benchmark waits until it has the processor and the driver to itself.
        later = options.get("quick") or self._bench
        self._names = ("install", *ABOUT_THE_HOST) if later else ("live", "install", *ABOUT_THE_HOST)
        self._options = {
            "timeout": options["timeout"],
            "quick": bool(options.get("quick")),
            "bench": {key: options[key] for key in ("device", "model", "repeat")} if self._bench else None,
            "variables": kit.variables,
            "pynvml": kit.pynvml,
            "room": {"mib": limits.ROOM_MIB, "share": limits.ROOM_SHARE},
        }

    def begin(self) -> None:
        try:
            self.start(self._interpreter.path, self._names, self._options)
        except OSError as error:
            raise InputError(f"cannot run {self._interpreter.path}: {error.strerror}") from None

    def _first(self, kind: str, field: str) -> str | None:
        return next(filter(None, (child.first(kind, field) for child in self.children.values())), None)

    def finish(self, progress: Progress | None) -> dict[str, Any]:
        """The record of all that was said, as JSON's types. `transcript.facts_of` reads it."""
        self.wait(progress)
        if self._bench and not any(child.timed_out for child in self.children.values()):
            self.start(self._interpreter.path, ["live"], self._options)
            self.wait(progress)
        refusal, version = self._first("refused", "reason"), self._first("hello", "version")
        if refusal:
            raise InputError(refusal)
        if version is None and not any(child.timed_out for child in self.children.values()):
            first = self.children["machine"]
            fatal = [line for line in first.printed if "Error" in line or "error" in line]
            reason = fatal[-1][:120] if fatal else ending(first.process.returncode)
            raise InputError(f"{self._interpreter.path} is not a working Python interpreter ({reason})")

        known: dict[str, Any] = {
            "options": {**self._asked, "shell": user_shell.detect()},
            "python": {
                "executable": self._interpreter.path,
                "chosen_by": self._interpreter.chosen_by,
                "version": version,
            },
        }
        names = tuple(self.children)
        if version and TOO_OLD.match(version):
            names = ABOUT_THE_HOST
            self.start(sys.executable, names, self._options)
            self.wait(progress)
            known["probes"] = {"install": {"outcome": "unsupported"}}
        return {"known": known, "probes": {name: self.children[name].record() for name in names}}
