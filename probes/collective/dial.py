"""Connects to other machines of the run over plain TCP, and answers them when they do the same.

Each machine answers with a token of its own, so that a proxy or a stranger at its address does not pass for it.
"""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import time
from functools import partial
from typing import Any, Callable

from ..channel import Channel

# Long enough for two lost packets, and for the kernel to give up on a neighbour that does not answer.
WAIT_S = 4.0
BACKLOG = 1024


def bound_socket() -> socket.socket:
    """Returns a socket on a free port of every interface, for IPv4 and, where the machine has it, IPv6."""
    try:
        server = socket.socket(socket.AF_INET6)
        server.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        server.bind(("", 0))
    except (OSError, AttributeError):
        server = socket.socket()
        server.bind(("", 0))
    return server


def start_answering() -> dict[str, Any]:
    """Listens until this process ends, and returns the port and the token. It never reads what a caller sends."""
    server, token = bound_socket(), os.urandom(8).hex()
    server.listen(BACKLOG)

    def answer() -> None:
        while True:
            with contextlib.suppress(OSError), server.accept()[0] as connection:
                connection.sendall(token.encode())

    threading.Thread(target=answer, daemon=True).start()
    return {"port": server.getsockname()[1], "token": token}


def _connect(address: str, port: int, token: str) -> str:
    """Returns "ok", or why the machine with this token did not answer."""
    try:
        with socket.create_connection((address, port), WAIT_S) as connection:
            return "ok" if connection.recv(64) == token.encode() else "something else answered"
    except OSError as error:
        return (error.strerror or "no answer").lower()


def _resolves(name: str) -> bool:
    try:
        socket.getaddrinfo(name, None)
    except (OSError, UnicodeError):
        return False
    return True


def _in_background(results: dict[str, Any], key: str, action: Callable[[], object]) -> threading.Thread:
    """Starts an action that will put its result under a key."""
    thread = threading.Thread(target=lambda: results.update({key: action()}), daemon=True)
    thread.start()
    return thread


def run(channel: Channel, options: dict[str, Any]) -> None:
    with channel.stage("connect"):
        connections, threads = [], []
        for peer in options["peers"]:
            outcomes = dict.fromkeys(peer["addresses"], "no answer")
            connection = {"peer": peer["position"], "interfaces": outcomes, "name_resolves": None}
            connections.append(connection)
            for interface, address in peer["addresses"].items():
                call = partial(_connect, address, peer["port"], peer["token"])
                threads.append(_in_background(outcomes, interface, call))
            if peer["name"]:
                threads.append(_in_background(connection, "name_resolves", partial(_resolves, peer["name"])))
        deadline = time.monotonic() + WAIT_S
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        channel.facts(result={"connections": connections})
