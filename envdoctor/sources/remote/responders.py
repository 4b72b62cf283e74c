"""Who is behind one launcher, and what each has said."""

import re
import time
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from envdoctor.sources.remote import frames, handshake, tasks

# What ssh says of a host behind a launcher that reaches several.
UNREACHABLE = re.compile(r"ssh: (?:connect to host|Could not resolve hostname) ([\w.-]{1,255})")
LAST_LINES = 3


class Task(msgspec.Struct, frozen=True):
    rank: int
    size: int
    nodes: str
    step: list[str | None]


class Body(msgspec.Struct):
    """Any message of an agent."""

    host: str
    knock: str | None = None
    task: Task | None = None
    stage: dict[str, Any] | None = None
    seconds: float = 0
    delivered: bool = False
    record: dict[str, Any] | None = None
    refused: str | None = None


class Answer(NamedTuple):
    """A machine's `record`, or the `problem` that kept it from giving one and the launcher's last `output`."""

    via: str
    host: str | None
    rank: int | None = None
    record: dict[str, Any] | None = None
    problem: str | None = None
    output: tuple[str, ...] = ()


@dataclass
class Responder:
    host: str
    since: float
    rank: int | None = None
    record: dict[str, Any] | None = None
    problem: str | None = None
    stage: tuple[dict[str, Any], float] | None = None

    @property
    def settled(self) -> bool:
        return self.record is not None or self.problem is not None


class Responders:
    def __init__(self, via: str, only_host: str | None = None) -> None:
        """`only_host` is for a launcher that is known to reach just that one."""
        self.via, self._only_host = via, only_host
        self.printed: deque[str] = deque(maxlen=LAST_LINES)
        self._receiver = frames.Receiver()
        self._agents: dict[str, Responder] = {}
        # Shells whose agent has not spoken. Clones of one machine give the same name.
        self._shells: dict[str, list[Responder]] = {}
        self._task: Task | None = None
        self._unreachable: dict[str, str] = {}

    @property
    def heard(self) -> list[Responder]:
        return [*self._agents.values(), *(responder for alike in self._shells.values() for responder in alike)]

    @property
    def complete(self) -> bool:
        """Whether the launcher is known to have no other tasks than those that were heard."""
        expected = self._task.size if self._task else 1 if self._only_host else None
        return expected is not None and len(self.heard) >= expected

    def read(self, line: str) -> list[str]:
        """Takes a line of the launcher's output. Returns the agents whose result was lost on the way."""
        messages, rest = self._receiver.read(line)
        for knock in handshake.knocks(line):
            self._knocked(knock)
        if rest.strip() and "@envdoctor-" not in line:
            self.printed.append(rest.strip()[:300])
            if unreachable := UNREACHABLE.search(rest):
                self._unreachable[unreachable[1]] = self.printed[-1]
        return [message.sender for message in messages if self._received(message)]

    def _knocked(self, knock: handshake.Knock) -> None:
        alike = self._shells.setdefault(knock.name, [])
        waiting = next((responder for responder in alike if not responder.settled), None)
        if knock.found is None or waiting is None:
            alike.append(waiting := Responder(knock.host, time.monotonic(), knock.rank))
        if knock.found is not None:
            has = f"only Python {knock.found}" if knock.found else "no Python on its PATH"
            waiting.problem = f"it has {has}, and the probes need 3.7 or later: name one with --python"

    def _received(self, message: frames.Message) -> bool:
        try:
            body = msgspec.convert(message.body, Body)
        except msgspec.ValidationError:
            return False
        if message.sender not in self._agents:
            shells = self._shells.get(body.knock or "", [])
            shell = next((responder for responder in shells if not responder.settled), None)
            if shell:
                shells.remove(shell)
            host = body.host.encode("utf-8", "replace").decode()
            self._agents[message.sender] = Responder(host, time.monotonic(), shell.rank if shell else None)
        responder = self._agents[message.sender]
        if body.task and msgspec.to_builtins(body.task) != tasks.from_environment():
            self._task, responder.rank = body.task, body.task.rank
        responder.stage = (body.stage, time.monotonic() - body.seconds) if body.stage else None
        if not responder.settled:
            responder.record = body.record
            responder.problem = body.refused and body.refused.encode("utf-8", "replace").decode()
        return body.delivered and not responder.settled

    def _absent(self, heard: list[Responder]) -> list[tuple[str | None, int | None]]:
        """The nodes, or else the ranks, of tasks that never spoke."""
        if self._task is None or self.complete:
            return []
        hosts, ranks = {responder.host for responder in heard}, {responder.rank for responder in heard}
        nodes = tasks.expand(self._task.nodes)
        if hosts <= set(nodes) and len(hosts) < len(nodes):
            return [(node, None) for node in nodes if node not in hosts]
        return [(None, rank) for rank in range(min(self._task.size, tasks.MOST_TASKS)) if rank not in ranks]

    def answers(self, failure: str | None) -> list[Answer]:
        """`failure` says how the launcher ended, unless it ended well."""
        heard = sorted(self.heard, key=lambda responder: (responder.rank or 0, responder.host))
        output = tuple(self.printed)
        found = []
        for responder in heard:
            if responder.settled:
                found.append(Answer(self.via, responder.host, responder.rank, responder.record, responder.problem))
            else:
                problem = f"it was reached, and gave no result: the launcher {failure or 'ended'}"
                found.append(Answer(self.via, responder.host, responder.rank, None, problem, output))
        for host, rank in self._absent(heard):
            problem = f"it never answered, and the launcher {failure}" if failure else "it never answered"
            hint = "" if failure else ": the launcher must pass stdin to every task"
            found.append(Answer(self.via, host, rank, None, problem + hint, output))
        if heard:
            found += [
                Answer(self.via, host, None, None, "ssh could not reach it", (line,))
                for host, line in self._unreachable.items()
            ]
        if not heard:
            quiet = "ended without starting the probes: it must pass stdin on, as `docker exec -i` does"
            found.append(Answer(self.via, self._only_host, None, None, f"the launcher {failure or quiet}", output))
        elif failure and not self.complete and not any(answer.output or not answer.record for answer in found):
            problem = f"the launcher {failure}, so it may have other machines that did not answer"
            found.append(Answer(self.via, None, None, None, problem, output))
        return found
