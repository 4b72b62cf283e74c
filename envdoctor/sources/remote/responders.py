"""Who is behind one launcher, and what each has said."""

import re
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from envdoctor.sources.probing.processes import Activity
from envdoctor.sources.remote import frames, handshake, tasks

# What ssh says of a host behind a launcher that reaches several.
UNREACHABLE = re.compile(r"ssh: (?:connect to host|Could not resolve hostname) ([\w.-]{1,255})")
LAST_LINES = 3


class Task(msgspec.Struct, frozen=True):
    """An agent's place among the tasks of Slurm or MPI. See `tasks.from_environment`."""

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
    reply: dict[str, Any] | None = None
    replied: int = 0
    gave_up: bool = False


class Answer(NamedTuple):
    """What came back from one machine.

    That is its `record`, or else the `problem` that kept it from giving one, with the launcher's last `output`.
    """

    via: str
    host: str | None
    rank: int | None = None
    record: dict[str, Any] | None = None
    problem: str | None = None
    output: tuple[str, ...] = ()
    agent: str | None = None


@dataclass(eq=False)
class Responder:
    """A shell or an agent on a far machine, which was first heard at the time `since`.

    Only an agent has a `name`. In bench-collective, `reply` is its latest, and it `gave_up` if its worker has died.
    """

    host: str
    since: float
    rank: int | None = None
    record: dict[str, Any] | None = None
    problem: str | None = None
    activity: Activity | None = None
    name: str | None = None
    last_heard: float = field(default_factory=time.monotonic)
    reply: dict[str, Any] | None = None
    gave_up: bool = False

    @property
    def settled(self) -> bool:
        """Whether it has given its record, or said why it cannot."""
        return self.record is not None or self.problem is not None


def _encodable(text: str) -> str:
    return text.encode("utf-8", "replace").decode()


class Responders:
    """All who speak through one launcher."""

    def __init__(self, via: str, only_host: str | None = None) -> None:
        """Starts with no one. `only_host` is for a launcher that is known to reach just that machine."""
        self.via, self._only_host = via, only_host
        self.printed: deque[str] = deque(maxlen=LAST_LINES)
        self._receiver = frames.Receiver()
        self._agents: dict[str, Responder] = {}
        # Shells whose agent has not spoken, by the name that they knocked with. Clones of one machine share a name.
        self._shells: dict[str, list[Responder]] = {}
        self._task: Task | None = None
        self._unreachable: dict[str, str] = {}

    @property
    def heard(self) -> list[Responder]:
        """All who have spoken so far."""
        everyone = list(self._agents.values())
        for namesakes in self._shells.values():
            everyone += namesakes
        return everyone

    @property
    def expected(self) -> int | None:
        """The number of the launcher's tasks, if that is known."""
        if self._task:
            return self._task.size
        return 1 if self._only_host else None

    @property
    def complete(self) -> bool:
        """Whether the launcher is known to have no other tasks than those that were heard."""
        return self.expected is not None and len(self.heard) >= self.expected

    def read(self, line: str) -> list[str]:
        """Takes a line of the launcher's output. Returns the agents whose result was lost on the way."""
        messages, rest = self._receiver.read(line)
        for knock in handshake.knocks(line):
            self._knocked(knock)
        if rest.strip() and "@envdoctor-" not in line:
            self.printed.append(rest.strip()[:300])
            if unreachable := UNREACHABLE.search(rest):
                self._unreachable[unreachable[1]] = self.printed[-1]
        lost = []
        for message in messages:
            try:
                body = msgspec.convert(message.body, Body)
            except msgspec.ValidationError:
                continue
            agent = self._agent(message.sender, body)
            self._update(agent, body)
            has_replied = agent.reply.get("number") if agent.reply else 0
            if body.delivered and (not agent.settled or body.replied != has_replied):
                lost.append(message.sender)
        return lost

    def _waiting_shell(self, name: str) -> Responder | None:
        for shell in self._shells.get(name, []):
            if not shell.settled:
                return shell
        return None

    def _knocked(self, knock: handshake.Knock) -> None:
        shell = self._waiting_shell(knock.name)
        if knock.found is None or shell is None:
            shell = Responder(knock.host, time.monotonic(), knock.rank)
            self._shells.setdefault(knock.name, []).append(shell)
        if knock.found is not None:
            has = f"only Python {knock.found}" if knock.found else "no Python on its PATH"
            shell.problem = f"it has {has}, and the probes need 3.7 or later: name one with --python"

    def _agent(self, name: str, body: Body) -> Responder:
        """Returns the agent of this name. A new one takes the place of the shell that started it."""
        if name not in self._agents:
            self._agents[name] = Responder(_encodable(body.host), time.monotonic(), name=name)
            if body.knock and (shell := self._waiting_shell(body.knock)):
                self._shells[body.knock].remove(shell)
                self._agents[name].rank = shell.rank
        return self._agents[name]

    def _update(self, agent: Responder, body: Body) -> None:
        if body.task and msgspec.to_builtins(body.task) != tasks.from_environment():
            self._task, agent.rank = body.task, body.task.rank
        agent.activity = Activity(time.monotonic() - body.seconds, body.stage) if body.stage else None
        agent.last_heard, agent.gave_up = time.monotonic(), body.gave_up
        agent.reply = body.reply or agent.reply
        if not agent.settled:
            agent.record = body.record
            agent.problem = body.refused and _encodable(body.refused)

    def _absent(self) -> list[Answer]:
        """Returns an empty answer for each task that never spoke, by its node if that can be told, or else its rank."""
        if self._task is None or self.complete:
            return []
        hosts = {responder.host for responder in self.heard}
        nodes = tasks.expand(self._task.nodes)
        if hosts <= set(nodes) and len(hosts) < len(nodes):
            return [Answer(self.via, node) for node in nodes if node not in hosts]
        ranks = {responder.rank for responder in self.heard}
        every_rank = range(min(self._task.size, tasks.MOST_TASKS))
        return [Answer(self.via, None, rank) for rank in every_rank if rank not in ranks]

    def answers(self, failure: str | None) -> list[Answer]:
        """Returns an answer for each machine, and at least one. `failure` says how the launcher ended, if badly."""
        output = tuple(self.printed)
        if not self.heard:
            ended = failure or "ended without starting the probes: it must pass stdin on, as `docker exec -i` does"
            return [Answer(self.via, self._only_host, problem=f"the launcher {ended}", output=output)]

        found = []
        for responder in sorted(self.heard, key=lambda responder: (responder.rank or 0, responder.host)):
            answer = Answer(self.via, responder.host, responder.rank, responder.record, responder.problem)
            answer = answer._replace(agent=responder.name)
            if not responder.settled:
                problem = f"it was reached, and gave no result: the launcher {failure or 'ended'}"
                answer = answer._replace(problem=problem, output=output)
            found.append(answer)

        silence = "it never answered: the launcher must pass stdin to every task"
        if failure:
            silence = f"it never answered, and the launcher {failure}"
        for answer in self._absent():
            found.append(answer._replace(problem=silence, output=output))
        for host, line in self._unreachable.items():
            found.append(Answer(self.via, host, problem="ssh could not reach it", output=(line,)))
        if failure and not self.complete and all(answer.record for answer in found):
            problem = f"the launcher {failure}, so it may have other machines that did not answer"
            found.append(Answer(self.via, None, problem=problem, output=output))
        return found
