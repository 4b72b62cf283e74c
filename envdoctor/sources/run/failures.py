"""Finds the error that ended a command, and takes the command's arguments out of it."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.sources.run.records import Process, Raised

SAME_FAILURE_S = 60
# A launcher that prints an error exits at once. An error that was printed longer before the end was survived.
PROMPT_EXIT_S = 10
# How CalledProcessError and TimeoutExpired quote a command, also inside the text of another error.
QUOTED_COMMAND = re.compile(r"(?s)\bCommand '(?:\[?'?([\w./-]+)(?=['\s]))?.*?' (returned non-zero|died with|timed out)")
# An argument that could be a key or a password, as opposed to a word or a number.
OPAQUE = re.compile(r"(?=.*[A-Za-z])(?=.*\d)\S{8,}")


def _ended_by_its_error(process: Process) -> bool:
    failure = process.failure
    if failure is None:
        return False
    if not failure.caught:
        return True
    stepped_on = any(window.end > failure.at for window in process.windows)
    return not stepped_on and process.written - failure.at < PROMPT_EXIT_S


def culprit(processes: list[Process]) -> Process | None:
    """Returns the first process to fail at the end. After it, the other ranks fail, and then their launcher."""
    failed = [(process.failure, process) for process in processes if process.failure and _ended_by_its_error(process)]
    # A DataLoader's worker prints its error for the main process, which raises it again.
    uncaught = {process.pid for failure, process in failed if not failure.caught and process.loaders}
    failed = [(failure, process) for failure, process in failed if process.parent not in uncaught]
    if not failed:
        return None
    failed.sort(key=lambda pair: pair[0].at)
    last_moment = failed[-1][0].at
    at_the_end = [process for failure, process in failed if failure.at > last_moment - SAME_FAILURE_S]
    # A rank that was killed has no error of its own, and the launcher's is then the only one.
    return next((process for process in at_the_end if process.torch), at_the_end[-1])


def _without_arguments(text: str, command: Sequence[str]) -> str:
    text = QUOTED_COMMAND.sub(lambda match: f"Command '{match[1] or ''} ...' {match[2]}", text)
    for word in command[1:]:
        for value in re.split(r"[\s=]+", word):
            if OPAQUE.fullmatch(value) and not value.startswith("-") and not value.endswith((".py", ".sh")):
                text = re.sub(rf"(?<![\w/.]){re.escape(value)}(?!\w)", "<argument>", text)
    return text


def without_arguments(failure: Raised, command: Sequence[str]) -> Raised:
    """Returns an error without the arguments of commands: those that the program ran, and its own."""
    return replace(
        failure, error=_without_arguments(failure.error, command), text=_without_arguments(failure.text, command)
    )
