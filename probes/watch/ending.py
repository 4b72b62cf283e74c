"""Notes how the process ends: by an error that nothing caught, by one that a launcher printed, or by a crash."""

from __future__ import annotations

import faulthandler
import os
import sys
from time import time
from typing import Any

from . import hooks, misplaced, places
from .journal import Journal, Part

LONGEST_TEXT = 60_000
ABOUT_DEVICES = ("device", "Input type", "backend")


def _whole_lines(lines: list[str]) -> list[str]:
    """Returns as many lines as fit. None is cut, since half of a secret could not be recognised later."""
    room = LONGEST_TEXT
    kept = []
    for line in lines:
        if len(line) <= room:
            room -= len(line)
            kept.append(line)
    return kept


def _describe(error: BaseException) -> dict[str, Any]:
    import traceback

    entries = []
    for entry in hooks.entries(error):
        if not entry.tb_frame.f_code.co_filename.startswith(hooks.HERE):
            entries.append(entry)
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    message = "".join(_whole_lines(str(error).splitlines(True)))
    failure: dict[str, Any] = {
        "at": time(),
        "error": f"{type(error).__name__}: {message}".rstrip(": "),
        "text": "".join(_whole_lines(text.splitlines(True)[::-1])[::-1]),
    }
    for entry, inner in zip(entries, [*entries[1:], None]):
        if places.kind(entry.tb_frame) == places.USER:
            failure["place"] = entry.tb_frame.f_code.co_filename, entry.tb_lineno or 0
            failure["called"] = places.function_name(inner.tb_frame) if inner else None
    if hasattr(sys.modules.get("torch"), "nn") and any(words in message for words in ABOUT_DEVICES):
        failure["devices"] = hooks.safely(misplaced.describe, [entry.tb_frame for entry in entries])
    return failure


class Ending(Part):
    """The last error of this process. One that was `caught` ended it only if the process then exited with a failure."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.forget()

    def forget(self) -> None:
        self.failure: dict[str, Any] | None = None
        self._describing = False

    def state(self) -> dict[str, Any]:
        return {"failure": self.failure}

    def attach(self) -> None:
        import traceback

        # Hydra, Sacred and multiprocessing catch the error, print it through this class, and exit.
        hooks.wrap(traceback.TracebackException, "__init__", self._formatting)
        if not faulthandler.is_enabled():
            descriptor = os.open(self._journal.stem + ".crash", os.O_WRONLY | os.O_CREAT, 0o600)
            faulthandler.enable(descriptor, all_threads=False)

    def finish(self) -> None:
        # Python keeps the error there whichever excepthook the program has installed.
        self._note(getattr(sys, "last_value", None), caught=False)

    def _formatting(self, arguments: Any, _: Any) -> None:
        error = sys.exc_info()[1]
        if self._describing or error is None or not any(argument is error for argument in arguments):
            return
        if any(places.kind(entry.tb_frame) == places.USER for entry in hooks.entries(error)):
            self._note(error, caught=True)

    def _note(self, error: BaseException | None, caught: bool) -> None:
        if not isinstance(error, Exception):
            return
        self._describing = True
        try:
            self.failure = dict(_describe(error), caught=caught)
        finally:
            self._describing = False
