"""Messages from many machines through one pipe, whose lines may be labelled, split and interleaved.

A message travels as short frames, each of which names its sender and its place, and carries a checksum.
"""

from __future__ import annotations

import base64
import json
import re
import string
import zlib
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
    """Returns the lines of a message. If it is sent again under the same number, the copies fill each other's gaps."""
    data = base64.urlsafe_b64encode(zlib.compress(json.dumps(message).encode())).decode()
    starts = range(0, len(data), DATA)
    lines = []
    for position, start in enumerate(starts):
        body = f"{sender}.{number}.{position}.{len(starts)}.{data[start : start + DATA]}"
        lines.append(f"@ed.{body}.{_checksum(body)};\n".encode())
    return lines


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
    """Puts messages together again from the lines of one pipe."""

    def __init__(self) -> None:
        self._parts: dict[tuple[str, str], dict[int, str]] = {}
        self._delivered: set[tuple[str, str]] = set()
        self._pieces: dict[str | None, str] = {}

    def read(self, line: str) -> tuple[list[Message], str]:
        """Returns the messages that a line completes, and the line itself if it is the launcher's own."""
        messages: list[Message] = []
        rest = self._take(line.rstrip(), messages)
        is_ours = "@ed." in line
        label = rest.rstrip(ALPHABET)
        piece = rest[len(label) :]
        if piece:
            # The pieces of a split frame follow each other under one label, or else, as with timestamps, in the pipe.
            joined = self._join(label[:100], piece, messages)
            self._join(None, piece, messages)
            label_is_one_word = " " not in label.strip()
            if "@ed." in joined and (label_is_one_word or "@ed." in piece):
                is_ours = True
        return messages, "" if is_ours else rest

    def _join(self, label: str | None, piece: str, messages: list[Message]) -> str:
        """Returns the piece after the earlier ones with its label, and keeps what may still become a frame."""
        joined = self._pieces.pop(label, "") + piece
        left = self._take(joined, messages)[-LONGEST_FRAME:]
        if "@" in left and len(self._pieces) < MOST_LABELS:
            self._pieces[label] = left
        return joined

    def _take(self, text: str, messages: list[Message]) -> str:
        """Returns the text without its intact frames, and adds the messages that those complete."""

        def remove_if_intact(frame: re.Match[str]) -> str:
            body, sender, number, position, total, data, checksum = frame.groups()
            if _checksum(body) != checksum:
                return frame[0]
            message = self._add(sender, number, int(position), int(total), data)
            if message:
                messages.append(message)
            return ""

        return FRAME.sub(remove_if_intact, text)

    def _add(self, sender: str, number: str, position: int, total: int, data: str) -> Message | None:
        """Keeps one part of a message, and returns the message when it first becomes whole."""
        key = sender, number
        if key in self._delivered:
            return None
        parts = self._parts.setdefault(key, {})
        parts[position] = data
        if len(parts) != total:
            return None
        self._delivered.add(key)
        del self._parts[key]
        return Message(sender, _decode("".join(part for _, part in sorted(parts.items()))))
