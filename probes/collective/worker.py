"""The worker: it imports torch once, and then starts other probes on order, each in a fork of itself.

NCCL reads its variables only once, and a rank that hangs must be killed. So every round needs fresh processes, and
would otherwise wait for the import again. The worker never starts CUDA, which no fork could use afterwards.

An order is one line of JSON on stdin:

    number      counts the orders
    probe       the probe to start
    options     what all its copies are told
    copies      what each copy is told besides
    variables   changes to their environment
    patience    the seconds after which a silent copy counts as hung
    seconds     the time for the whole order

An order with only `number` and `stop` breaks off the one of that number. Each order gets one event "reply".
"""

from __future__ import annotations

import ctypes
import faulthandler
import json
import os
import queue
import signal
import sys
import threading
import time
from typing import Any

from .. import live
from ..channel import Channel
from . import dial
from .forks import Fork

TICK_S = 0.02
# After one copy has failed, the others get this long to say what they saw.
GRACE_S = 1.0


def _backends(torch: Any) -> list[str]:
    distributed = torch.distributed
    if not distributed.is_available():
        return []
    return [name for name in ("gloo", "nccl") if getattr(distributed, f"is_{name}_available")()]


class Worker:
    """Carries out the orders, one at a time."""

    def __init__(self, channel: Channel, options: dict[str, Any]) -> None:
        self._channel, self._options = channel, options
        self._orders: queue.Queue[dict[str, Any]] = queue.Queue()
        self._forks: list[Fork] = []
        self._stopped = 0
        self._announced: dict[str, Any] | None = None
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for line in sys.stdin:
            order = json.loads(line)
            if order.get("stop"):
                self._stopped = order["number"]
            else:
                self._orders.put(order)
        # No one is left to give orders.
        if sys.platform != "win32":
            os.killpg(0, signal.SIGKILL)  # our own group, since each probe is started in a session of its own
        for fork in self._forks:
            fork.kill()
        os._exit(0)

    def _announce(self, forks: list[Fork]) -> None:
        """Passes on the stage of the copy that has been silent for longest."""
        stage = min(forks, key=lambda fork: fork.last_heard).stage
        if stage and stage is not self._announced:
            self._announced = stage
            self._channel.send("start", name=stage["name"], device=None)

    def _supervise(self, forks: list[Fork], order: dict[str, Any]) -> str:
        """Waits for the copies, and returns "ok", "failed", "hung" or "stopped"."""
        deadline = time.monotonic() + order["seconds"]
        while True:
            running = [fork for fork in forks if not fork.finished.is_set()]
            failed, now = any(fork.failed for fork in forks), time.monotonic()
            if failed:
                deadline = min(deadline, now + GRACE_S)
            if not running:
                return "failed" if failed else "ok"
            if now > deadline or self._stopped == order["number"]:
                return "failed" if failed else "stopped"
            if not failed and any(now > fork.last_heard + order["patience"] for fork in running):
                return "hung"
            self._announce(running)
            running[0].finished.wait(TICK_S)

    def _carry_out(self, order: dict[str, Any]) -> dict[str, Any]:
        forks = self._forks = []
        try:
            for own in order["copies"]:
                forks.append(Fork(order["probe"], {**self._options, **order["options"], **own}, order["variables"]))
            outcome = self._supervise(forks, order)
            return {"number": order["number"], "outcome": outcome, "records": [fork.record() for fork in forks]}
        finally:
            for fork in forks:
                fork.kill()
            gone_by = time.monotonic() + GRACE_S  # the next round needs their GPUs
            for fork in forks:
                fork.finished.wait(max(0, gone_by - time.monotonic()))

    def serve(self) -> None:
        """Says that it is ready, with a reply numbered 0, and then answers each order."""
        reply: dict[str, Any] = {"number": 0, "outcome": "ok", "records": []}
        if self._options["others"]:
            reply["listener"] = dial.start_answering()
        while True:
            # Each reply offers a port for the next round's store, which stays taken until that round starts.
            with dial.bound_socket() as reserved:
                self._channel.send("reply", port=reserved.getsockname()[1], **reply)
                order = self._orders.get()
            reply = self._carry_out(order)


def _outlive_parent() -> None:
    """Undoes what ends a probe without warning. The end of stdin does that now, and first kills the ranks."""
    faulthandler.cancel_dump_traceback_later()  # a fork would also wait for ever for its thread
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(1, 0)  # PR_SET_PDEATHSIG


def run(channel: Channel, options: dict[str, Any]) -> None:
    torch = live.import_torch(channel)
    if torch is None:
        return
    channel.facts(network={"backends": _backends(torch)})
    _outlive_parent()
    Worker(channel, options).serve()
