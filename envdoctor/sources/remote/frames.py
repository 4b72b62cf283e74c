"""Messages from many machines through one pipe, whose lines may be labelled, split and interleaved.

A message travels as short frames, each of which names its sender and its place, and carries a checksum.
"""

from __future__ import annotations

import base64
import json
import re
import string
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

# A whole frame stays below the 512 bytes that POSIX writes to a pipe in one piece.
DATA = 360
LONGEST_FRAME = DATA + 60
LARGEST_MESSAGE = 1 << 26
FRAME = re.compile(r"@ed\.((\w{12})\.(\d{1,6})\.(\d{1,6})\.(\d{1,6})\.([\w=-]{1,360}))\.([0-9a-f]{8});", re.ASCII)
# Launchers end their labels with something else: "3: ", "[1,3]<stdout>:", "gpu7 | ".
ALPHABET = string.ascii_letters + string.digits + "_=-@.;"
MOST_LABELS = 20_000


def _checksum(body: str) -> str:
    return f"{zlib.crc32(body.encode()):08x}"


def encode(sender: str, number: int, message: dict[str, Any]) -> list[bytes]:
    """The lines of a message. Sent again under the same number, they fill each other's gaps."""
    data = base64.urlsafe_b64encode(zlib.compress(json.dumps(message).encode())).decode()
    parts = [data[at : at + DATA] for at in range(0, len(data), DATA)]
    bodies = [f"{sender}.{number}.{at}.{len(parts)}.{part}" for at, part in enumerate(parts)]
    return [f"@ed.{body}.{_checksum(body)};\n".encode() for body in bodies]


def _decode(data: str) -> dict[str, Any]:
    try:
        message = json.loads(zlib.decompressobj().decompress(base64.urlsafe_b64decode(data), LARGEST_MESSAGE))
    except (ValueError, zlib.error, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


class Message(NamedTuple):
    sender: str
    body: dict[str, Any]


class Receiver:
    def __init__(self) -> None:
        self._parts: dict[tuple[str, str], dict[int, str]] = {}
        self._delivered: set[tuple[str, str]] = set()
        self._pieces: dict[str | None, str] = {}

    def read(self, line: str) -> tuple[list[Message], str]:
        """The messages that a line completes, and what else it holds."""
        messages: list[Message] = []
        rest = self._take(line.rstrip(), messages)
        label = rest.rstrip(ALPHABET)
        piece = rest[len(label) :]
        # The pieces of a split frame follow each other under one label, or else, as with timestamps, in the pipe.
        for key in (label[:100], None) if piece else ():
            joined = self._pieces.pop(key, "") + piece
            left = self._take(joined, messages)
            if "@" in left[-LONGEST_FRAME:] and len(self._pieces) < MOST_LABELS:
                self._pieces[key] = left[-LONGEST_FRAME:]
            if "@ed." in joined and key is not None and (" " not in label.strip() or "@ed." in piece):
                rest = ""
        return messages, "" if "@ed." in line else rest

    def _take(self, text: str, messages: list[Message]) -> str:
        """Removes the intact frames."""

        def intact(frame: re.Match[str]) -> str:
            if _checksum(frame[1]) != frame[7]:
                return frame[0]
            messages.extend(self._add(frame[2], frame[3], int(frame[4]), int(frame[5]), frame[6]))
            return ""

        return FRAME.sub(intact, text)

    def _add(self, sender: str, number: str, at: int, total: int, data: str) -> Iterator[Message]:
        key = sender, number
        if key not in self._delivered:
            parts = self._parts.setdefault(key, {})
            parts[at] = data
            if len(parts) == total:
                self._delivered.add(key)
                yield Message(sender, _decode("".join(part for _, part in sorted(self._parts.pop(key).items()))))
