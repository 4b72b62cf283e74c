"""Runs the launchers of --via side by side."""

import getopt
import os
import re
import shlex
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import PurePath
from typing import Any, NamedTuple

from envdoctor.base.errors import InputError
from envdoctor.sources.probing.processes import oldest
from envdoctor.sources.probing.request import check_timeout
from envdoctor.sources.probing.survey import Kit
from envdoctor.sources.remote import bundle, handshake
from envdoctor.sources.remote.launch import Launch
from envdoctor.sources.remote.responders import Answer, Responder, Responders

# Each takes two descriptors, of which macOS allows 256.
SIDE_BY_SIDE = 96
# How docker, PowerShell and cmd.exe say that there is no such program.
NOT_FOUND = re.compile(r"(?i)no such file|not found|not recognized|cannot find the path")
SSH_OPTIONS = "46AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"
WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]")


class Status(NamedTuple):
    """How far the launchers have come.

    `connecting` are those that have not reached a machine, and `stage` is the slowest stage with its seconds so far.
    `purpose` says what the present round of bench-collective is for.
    """

    connecting: list[str]
    heard: int
    settled: int
    stage: tuple[dict[str, Any], float] | None
    purpose: str = ""


def words(via: str) -> list[str]:
    """Splits a launcher as a shell would, though none is run."""
    lexer = shlex.shlex(via, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":  # where a backslash is part of a path
        lexer.escape = ""
    try:
        found = list(lexer)
    except ValueError as error:
        raise InputError(f"--via {via}: {str(error).lower()}") from None
    if not found or not found[0]:
        raise InputError("--via needs a command, such as 'ssh gpu7'")
    return [os.path.expanduser(found[0]), *found[1:]]


def destination(command: list[str]) -> str | None:
    """Returns the host of a plain ssh, which gives a machine its name even if it never answers."""
    if PurePath(command[0]).stem != "ssh":
        return None
    try:
        _, arguments = getopt.getopt(command[1:], SSH_OPTIONS)
    except getopt.GetoptError:
        return None
    if len(arguments) != 1 or "/" in arguments[0]:
        return None
    return arguments[0].rpartition("@")[2]


def cannot_run(via: str, error: OSError) -> Answer:
    """Returns the answer of a launcher that did not start."""
    program = words(via)[0]
    problem = f"cannot run {program}: {error.strerror}"
    if re.match(r"\w+=", program):
        problem += ": to set a variable, start with `env`"
    return Answer(via, None, problem=problem)


def status(connecting: list[str], heard: Sequence[Responder]) -> Status:
    """Sums up what the far machines are doing."""
    settled = sum(responder.settled for responder in heard)
    slowest = oldest(responder.activity for responder in heard)
    if slowest is None:
        return Status(connecting, len(heard), settled, None)
    return Status(connecting, len(heard), settled, (slowest.stage, time.monotonic() - slowest.since))


def _is_missing(program: str, output: str) -> bool:
    """Returns whether a launcher's output says that the far machine lacks this program."""
    return bool(NOT_FOUND.search(output)) and (program in output or "cannot find the path" in output)


class Dispatch:
    """The launchers of one examination. Entering it starts them, and leaving it ends any that still run."""

    def __init__(
        self, vias: Sequence[str], python: str | None, options: dict[str, Any], kit: Kit | None = None
    ) -> None:
        check_timeout(options["timeout"])
        self._vias, self._commands = vias, [words(via) for via in vias]
        self._python, self._timeout = python, options["timeout"]
        self._program = bundle.agent(python, options, kit)
        self._script = handshake.for_shell(self._program, python, self._timeout)
        self._launches: dict[int, Launch] = {}
        self._cancelled = threading.Event()
        self._pool = ThreadPoolExecutor(SIDE_BY_SIDE)

    def __enter__(self) -> "Dispatch":
        try:
            self._futures = [self._pool.submit(self._reach, position) for position in range(len(self._vias))]
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cancelled.set()
        self._pool.shutdown(cancel_futures=True)

    def _ways(self) -> Iterator[tuple[list[str], bytes]]:
        """Yields each command to try on the far machine, with its input.

        Windows and some images have no /bin/sh. There a Python must be guessed, which reads its input to the end.
        """
        if not WINDOWS_PATH.match(self._python or ""):
            yield [handshake.SHELL], self._script
        for python in dict.fromkeys(["python3", "python", self._python or "python"]):
            yield [python, "-I", "-S", "-"], self._program.encode()

    def _reach(self, position: int) -> list[Answer]:
        """Runs one launcher, and runs it again in the next way if the far machine lacks the program."""
        via, command, answers = self._vias[position], self._commands[position], []
        for far_command, payload in self._ways():
            program = far_command[0]
            responders = Responders(via, destination(command))
            try:
                launch = Launch(responders, command + far_command, payload, lifeline=program == handshake.SHELL)
            except OSError as error:
                return [cannot_run(via, error)]
            self._launches[position] = launch
            answers = launch.finish(self._timeout, self._cancelled)
            if launch.heard or self._cancelled.is_set():
                return answers
            output = " ".join(answers[0].output)
            if program in output and "Error" in output and re.search(r"python[\d.]*$", command[-1]):
                return [Answer(via, None, problem="the launcher must not end with a Python: name that with --python")]
            if not _is_missing(program, output):
                return answers
        return [answers[0]._replace(problem="no Python was found there: name one with --python")]

    def _status(self) -> Status:
        connecting, everyone = [], []
        for position, launch in self._launches.copy().items():
            heard = launch.heard
            everyone += heard
            if not heard and not self._futures[position].done():
                connecting.append(self._vias[position])
        return status(connecting, everyone)

    def answers(self, progress: Callable[[Status], None] | None = None) -> list[Answer]:
        """Waits for all the launchers, and returns their answers. Each gives at least one."""
        while wait(self._futures, timeout=0.1).not_done:
            if progress:
                progress(self._status())
        answers = []
        for future in self._futures:
            answers += future.result()
        return answers
