"""What runs on a far machine under --via: it supervises the probes there, and sends their record back.

Its stdin stays open for as long as someone is listening. On it arrive the lines AGAIN, for a result that was garbled
on its way, and RELEASED, which says that stdin is about to close although someone still listens. In bench-collective
the orders arrive there too, in frames.
"""

from __future__ import annotations

import contextlib
import faulthandler
import itertools
import os
import platform
import queue
import random
import signal
import sys
import threading
import time
from typing import Any

from envdoctor.base.errors import InputError
from envdoctor.sources.probing import interpreter
from envdoctor.sources.probing.processes import Activity
from envdoctor.sources.probing.station import Station
from envdoctor.sources.probing.survey import Kit, Survey
from envdoctor.sources.remote import frames, tasks

AGAIN, RELEASED = "again", "released"
# The sender of the orders, in the twelve letters that a frame has for it.
CONDUCTOR = "conductor000"
BEAT_S, TICK_S = 0.5, 0.02
# Past its deadline by this much, it ends whatever it is waiting for.
OVERDUE_S = 15
# Even at the deadline, it stays this long in case it is asked for its result again.
LINGER_S = 3
UNASKED_REPEATS = 2


def stop_on_signals() -> None:
    """Turns the first signal into an exception, so that the probes are killed on the way out. It ignores the rest."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]

    def stop(number: int, _: object) -> None:
        for signum in numbers:
            signal.signal(signum, signal.SIG_IGN)
        sys.exit(128 + number)

    for number in numbers:
        signal.signal(number, stop)


class Agent:
    """Examines the machine that it runs on, and answers on stdout."""

    def __init__(self, knock: str | None) -> None:
        """Starts to listen. `knock` is what the shell that started it called itself, or None if stdin has ended."""
        self._name = os.urandom(6).hex()
        self._numbers = itertools.count(1)
        self._who = {"knock": knock, "host": os.environ.get("SLURMD_NODENAME") or platform.node()}
        self._released = knock is None
        self._closed, self._asked_again = threading.Event(), threading.Event()
        self._last_beat = 0.0
        self._orders: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        if knock:
            threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        receiver = frames.Receiver()
        try:
            for line in sys.stdin.buffer:
                text = line.decode("ascii", "replace")
                for message in receiver.read(text)[0]:
                    if self._name in message.body:
                        self._orders.put(message.body[self._name])
                words = text.split()
                if words == [RELEASED]:
                    self._released = True
                    break
                if words == [AGAIN, self._name]:
                    self._asked_again.set()
        except OSError:  # a terminal that has hung up
            pass
        self._closed.set()

    def _send(self, number: int, **message: Any) -> None:
        try:
            for line in frames.encode(self._name, number, dict(message, **self._who)):
                os.write(1, line)
        except OSError:
            sys.exit(1)  # no one is listening

    def _beat(self, slowest: Activity | None, **state: Any) -> None:
        """Shows progress, and finds out whether the connection has dropped."""
        if self._closed.is_set() and not self._released:
            sys.exit(1)
        now = time.monotonic()
        if now - self._last_beat > BEAT_S:
            self._last_beat = now
            since, stage = slowest or (now, None)
            self._send(next(self._numbers), stage=stage, seconds=round(now - since, 1), **state)

    def examine(self, python: str | None, options: dict[str, Any], kit: Kit) -> None:
        """Runs the probes, and delivers their record or the reason why they cannot run."""
        task = tasks.from_environment()
        deadline = time.monotonic() + options["timeout"]
        self._send(next(self._numbers), task=task)
        with contextlib.ExitStack() as afterwards:
            try:
                survey = Survey(interpreter.choose_remote(python), options, kit)
                # Last, as a probe that is stuck in the driver takes time. In a container no one else would reap them.
                afterwards.callback(survey.stop)
                survey.watch = lambda: self._beat(survey.slowest())
                survey.begin()
                result: dict[str, Any] = {"record": survey.finish(None)}
            except InputError as error:
                result = {"refused": str(error)}
            self._deliver(max(deadline, time.monotonic() + LINGER_S), task=task, **result)

    def take_part(self, python: str | None, options: dict[str, Any], kit: Kit) -> None:
        """Examines the machine for bench-collective, and then carries out orders until stdin ends."""
        task = tasks.from_environment()
        self._send(next(self._numbers), task=task)
        with contextlib.ExitStack() as afterwards:
            try:
                station = Station(interpreter.choose_remote(python), options, kit, others=True)
                afterwards.callback(station.stop)
                station.survey.watch = lambda: self._beat(station.slowest())
                record = station.arrive()
            except InputError as error:
                self._deliver(time.monotonic() + options["timeout"], task=task, refused=str(error))
                return
            self._relay(station, {"task": task, "record": record})

    def _relay(self, station: Station, latest: dict[str, Any]) -> None:
        """Passes orders to the worker and its replies back. The `latest` message is kept in case it was garbled."""
        number = replied = 0
        self._send(number, **latest)
        while not self._closed.wait(TICK_S):
            while not self._orders.empty():
                station.tell(self._orders.get())
            reply = station.reply()
            if reply and reply["number"] != replied:
                number, replied, latest = next(self._numbers), reply["number"], {"reply": reply}
                self._send(number, **latest)
            if self._asked_again.is_set():
                self._asked_again.clear()
                time.sleep(random.uniform(0, BEAT_S / 2))
                self._send(number, **latest)
            self._beat(station.slowest(), delivered=True, replied=replied, gave_up=not station.alive)

    def _deliver(self, deadline: float, **result: Any) -> None:
        """Sends the result, and sends it again for as long as it may have been garbled.

        The pauses have random lengths, so that tasks that garbled each other do not do so again.
        """
        self._send(0, **result)
        if self._released:
            for _ in range(UNASKED_REPEATS):
                time.sleep(random.uniform(0, BEAT_S / 2))
                self._send(0, **result)
            return
        while not self._closed.wait(random.uniform(BEAT_S / 2, BEAT_S * 2)) and time.monotonic() < deadline:
            if self._asked_again.is_set():
                self._asked_again.clear()
                self._send(0, **result)
            self._send(next(self._numbers), delivered=True)


def main(kit: Kit, request: dict[str, Any]) -> None:
    """Runs the agent, and ends the process."""
    stop_on_signals()
    faulthandler.dump_traceback_later(request["options"]["timeout"] + OVERDUE_S, exit=True)
    try:
        agent, options = Agent(sys.argv[1] if len(sys.argv) > 1 else None), request["options"]
        if "backend" in options and not options["quick"]:
            agent.take_part(request["python"], options, kit)
        else:
            agent.examine(request["python"], options, kit)
    finally:
        # Always with success, or a launcher might cancel the other tasks. And at once, while a thread reads stdin.
        if sys.exc_info()[0] not in (None, SystemExit):
            sys.excepthook(*sys.exc_info())
        os._exit(0)
