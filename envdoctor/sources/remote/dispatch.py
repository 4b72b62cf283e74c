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
from envdoctor.sources.probing.request import check_timeout
from envdoctor.sources.remote import bundle, handshake
from envdoctor.sources.remote.launch import Launch
from envdoctor.sources.remote.responders import Answer, Responders

# Each takes two descriptors, of which macOS allows 256.
SIDE_BY_SIDE = 96
# How docker, PowerShell and cmd.exe say that there is no such program.
NOT_FOUND = re.compile(r"(?i)no such file|not found|not recognized|cannot find the path")
SSH_OPTIONS = "46AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"
WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]")


class Status(NamedTuple):
    """`connecting` are the launchers that have not reached a machine, and `stage` the slowest, with its age."""

    connecting: list[str]
    heard: int
    settled: int
    stage: tuple[dict[str, Any], float] | None


def words(via: str) -> list[str]:
    """As a shell would split it, though none is run."""
    lexer = shlex.shlex(via, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = "" if sys.platform == "win32" else lexer.escape
    try:
        found = list(lexer)
    except ValueError as error:
        raise InputError(f"--via {via}: {str(error).lower()}") from None
    if not found or not found[0]:
        raise InputError("--via needs a command, such as 'ssh gpu7'")
    return [os.path.expanduser(found[0]), *found[1:]]


def destination(command: list[str]) -> str | None:
    """The host of a plain ssh, which gives a machine its name even if it never answers."""
    try:
        rest = getopt.getopt(command[1:], SSH_OPTIONS)[1] if PurePath(command[0]).stem == "ssh" else []
    except getopt.GetoptError:
        return None
    return rest[0].rpartition("@")[2] if len(rest) == 1 and "/" not in rest[0] else None


class Dispatch:
    """Entering it starts the launchers, and leaving it ends any that still run."""

    def __init__(self, vias: Sequence[str], python: str | None, options: dict[str, Any]) -> None:
        check_timeout(options["timeout"])
        self._vias, self._commands = vias, [words(via) for via in vias]
        self._python, self._timeout = python, options["timeout"]
        self._program = bundle.agent(python, options)
        self._script = handshake.for_shell(self._program, python, self._timeout)
        self._launches: dict[int, Launch] = {}
        self._cancelled = threading.Event()
        self._pool = ThreadPoolExecutor(SIDE_BY_SIDE)

    def __enter__(self) -> "Dispatch":
        try:
            self._futures = [self._pool.submit(self._reach, at) for at in range(len(self._vias))]
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cancelled.set()
        self._pool.shutdown(cancel_futures=True)

    def _ways(self) -> Iterator[tuple[list[str], bytes]]:
        """Windows and some images have no shell of ours. There a Python must be guessed, and reads to the end."""
        if not WINDOWS_PATH.match(self._python or ""):
            yield [handshake.SHELL], self._script
        for python in dict.fromkeys(filter(None, ("python3", "python", self._python))):
            yield [python, "-I", "-S", "-"], self._program.encode()

    def _reach(self, at: int) -> list[Answer]:
        via, command, answers = self._vias[at], self._commands[at], []
        for far, payload in self._ways():
            responders = Responders(via, destination(command))
            try:
                launch = self._launches[at] = Launch(
                    responders, command + far, payload, lifeline=far == [handshake.SHELL]
                )
            except OSError as error:
                hint = ": to set a variable, start with `env`" if re.match(r"\w+=", command[0]) else ""
                return [Answer(via, None, problem=f"cannot run {command[0]}: {error.strerror}{hint}")]
            answers = launch.finish(self._timeout, self._cancelled)
            said = " ".join(answers[0].output)
            if launch.progress()[0] or self._cancelled.is_set():
                return answers
            if far[0] in said and re.search(r"python[\d.]*$", command[-1]) and "Error" in said:
                return [Answer(via, None, problem="the launcher must not end with a Python: name that with --python")]
            if not (NOT_FOUND.search(said) and (far[0] in said or "cannot find the path" in said)):
                return answers
        return [answers[0]._replace(problem="no Python was found there: name one with --python")]

    def _status(self) -> Status:
        seen = {at: launch.progress() for at, launch in self._launches.copy().items()}
        stages = [stage for *_, current in seen.values() for stage in current]
        oldest = min(stages, key=lambda stage: stage[1], default=None)
        return Status(
            [self._vias[at] for at, (heard, *_) in seen.items() if not heard and not self._futures[at].done()],
            sum(heard for heard, *_ in seen.values()),
            sum(settled for _, settled, _ in seen.values()),
            oldest and (oldest[0], time.monotonic() - oldest[1]),
        )

    def answers(self, progress: Callable[[Status], None] | None = None) -> list[Answer]:
        """Waits for all of them. Every launcher gives at least one."""
        while wait(self._futures, timeout=0.1).not_done:
            if progress:
                progress(self._status())
        return [answer for future in self._futures for answer in future.result()]
