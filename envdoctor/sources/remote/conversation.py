"""Keeps the launchers of --via open, so that orders can go to the far machines and replies come back.

All of it travels through the launchers, and none over the network that is being tested.
"""

import contextlib
import itertools
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from envdoctor.sources.remote import agent, bundle, dispatch, frames, handshake
from envdoctor.sources.remote.dispatch import SIDE_BY_SIDE, Status
from envdoctor.sources.remote.launch import GRACE_S, Launch
from envdoctor.sources.remote.responders import Answer, Responder, Responders

TICK_S = 0.02
# The share of the timeout that other machines have to arrive in, once the first has.
ARRIVAL_SHARE = 1 / 3
# A launcher that does not say how many tasks it has is taken to have no more once none has come for this long.
QUIET_S = 2.0
# An agent speaks twice a second, so after this long it is gone.
SILENCE_S = 15.0


def _allow_descriptors(launchers: int) -> None:
    """Raises our limit on open files as far as is needed and allowed. Each launcher takes two, and all run at once."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        needed = 2 * launchers + 64
        if 0 <= soft < needed:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (needed if hard < 0 else min(needed, hard), hard))


class Conversation:
    """The far machines of one run, each by the name of its agent. Call `gather` first, and in any case `stop`."""

    def __init__(self, vias: Sequence[str], python: str | None, options: dict[str, Any]) -> None:
        self._commands = [(via, dispatch.words(via)) for via in vias]
        self._timeout = options["timeout"]
        self._script = handshake.for_shell(bundle.agent(python, options), python, self._timeout)
        self._launches: list[Launch] = []
        self._agents: dict[str, tuple[Launch, Responder]] = {}
        self._numbers = itertools.count(1)
        self.began = time.monotonic()

    def _start(self) -> list[Answer]:
        """Starts every launcher, and returns the answers of those that cannot run."""
        _allow_descriptors(len(self._commands))
        failures = []
        for via, command in self._commands:
            responders = Responders(via, dispatch.destination(command))
            try:
                self._launches.append(Launch(responders, [*command, handshake.SHELL], self._script, lifeline=True))
            except OSError as error:
                failures.append(dispatch.cannot_run(via, error))
        return failures

    def _is_awaited(self, launch: Launch, now: float) -> bool:
        """Returns whether a machine behind this launcher is still being examined, or may still arrive."""
        heard = launch.heard
        if launch.has_ended:
            return False
        if any(not responder.settled and now < responder.last_heard + SILENCE_S for responder in heard):
            return True
        if launch.complete or now > self.began + self._timeout * ARRIVAL_SHARE + GRACE_S:
            return False
        return not heard or launch.expected is not None or now < max(responder.since for responder in heard) + QUIET_S

    def gather(self, progress: Callable[[Status], None]) -> list[Answer]:
        """Waits until the machines have been examined, and returns their answers.

        The launchers have the whole timeout to reach the first machine. The run's own time starts then, at `began`.
        """
        failures = self._start()
        started = time.monotonic()
        while True:
            now, heard = time.monotonic(), self._everyone()
            self.began = min((responder.since for responder in heard), default=now)
            if now > (self.began if heard else started) + self._timeout:
                break
            if not any(self._is_awaited(launch, now) for launch in self._launches):
                break
            connecting = [launch.via for launch in self._launches if not launch.heard and not launch.has_ended]
            progress(dispatch.status(connecting, heard))
            time.sleep(TICK_S)

        answers = []
        for launch in self._launches:
            answers += launch.answers_so_far(f"was stopped after {time.monotonic() - started:.0f} s")
            for responder in launch.heard:
                if responder.name:
                    self._agents[responder.name] = launch, responder
        return [*answers, *failures]

    def _everyone(self) -> list[Responder]:
        return list(itertools.chain.from_iterable(launch.heard for launch in self._launches))

    def tell(self, orders: dict[str, dict[str, Any]]) -> None:
        """Sends each agent its order. A launcher such as srun copies its input to all tasks, so it gets one message."""
        by_launch: dict[Launch, dict[str, Any]] = {}
        for name, order in orders.items():
            by_launch.setdefault(self._agents[name][0], {})[name] = order
        number = next(self._numbers)
        for launch, message in by_launch.items():
            launch.tell(b"".join(frames.encode(agent.CONDUCTOR, number, message)).decode().rstrip())

    def reply(self, name: str) -> dict[str, Any] | None:
        """Returns an agent's latest reply."""
        return self._agents[name][1].reply

    def is_lost(self, name: str) -> bool:
        """Returns whether an agent will never reply again."""
        launch, responder = self._agents[name]
        return launch.has_ended or responder.gave_up or time.monotonic() > responder.last_heard + SILENCE_S

    def status(self, names: Sequence[str]) -> Status:
        """Returns what these agents are doing."""
        return dispatch.status([], [self._agents[name][1] for name in names])

    def stop(self) -> None:
        """Ends all launchers, side by side, since each may take seconds."""
        for launch in self._launches:
            launch.close()
        with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
            list(pool.map(Launch.end, self._launches))
