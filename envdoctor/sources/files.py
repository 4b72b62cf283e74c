"""From a file or stdin to text, also out of a notebook, an API's answer or a saved mail."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from envdoctor.base.errors import InputError

LARGEST = 200_000_000
LARGEST_JSON = 50_000_000
# Files that hold no plain text, by the bytes at an offset, with what to do instead.
UNPACK, COPY = "unpack it, and give the text files in it", "copy the text out of it"
NOT_TEXT = [
    (0, (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF"), "a picture: paste the text itself"),
    (0, (b"%PDF",), f"a PDF: {COPY}"),
    (0, (b"{\\rtf", b"\xd0\xcf\x11\xe0"), f"a word processor's document or an Outlook message: {COPY}"),
    (30, (b"[Content_Types].xml", b"mimetypeapplication/vnd.oasis"), f"an office document: {COPY}"),
    (
        0,
        (b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc", b"Rar!"),
        f"an archive: {UNPACK}",
    ),
    (257, (b"ustar",), f"an archive: {UNPACK}"),
]
MAIL = re.compile(rb"(?i)(?:From .*\n)?(?:[\w-]+:.*\n(?:[ \t].*\n)*)*?MIME-Version:")
OUR_OWN = re.compile(r'\s*\{\s*"schema"\s*:\s*"envdoctor\.')
# Control characters, and the private ones that a tenth of any binary file turns into when it is read as UTF-16.
UNPRINTABLE = re.compile(r"[\x00-\x06\x0e-\x1a\x1c-\x1f\ue000-\uf8ff]")


def _read(name: str) -> bytes:
    if name == "-" and sys.stdin is None:
        raise InputError("cannot read stdin: it is closed")
    try:
        with open(sys.stdin.fileno() if name == "-" else os.path.expanduser(name), "rb", closefd=name != "-") as file:
            data = b"" if (large := os.fstat(file.fileno()).st_size > LARGEST) else file.read(LARGEST + 1)
    except OSError as error:
        raise InputError(f"cannot read {label(name)}: {error.strerror}") from None
    if large or len(data) > LARGEST:
        raise InputError(f"{label(name)} is over 200 MB: give the part around the error")
    return data


def label(name: str) -> str:
    return "stdin" if name == "-" else name


def _mail(data: bytes, name: str) -> str:
    """Returns the text of a saved mail, and of the text files that are attached to it."""
    from email import message_from_bytes, policy

    texts = []
    for part in message_from_bytes(data, policy=policy.default).walk():
        content = part.get_payload(decode=True)
        if not isinstance(content, bytes):
            continue
        if attached := part.get_filename():
            with contextlib.suppress(InputError):  # such as the logo in a signature
                texts.append(decode(content, attached))
        elif part.get_content_type() == "text/plain":
            with contextlib.suppress(LookupError):
                texts.append(content.decode(part.get_content_charset("utf-8"), "replace"))
    if not "".join(texts).strip():
        raise InputError(f"{name} is a mail with no plain text: {COPY}")
    return "\n".join(texts)


def decode(data: bytes, name: str) -> str:
    """Returns the text of UTF-8, UTF-16 or UTF-32. Any other byte becomes U+FFFD, which a report then mentions."""
    for offset, marks, kind in NOT_TEXT:
        if data.startswith(marks, offset):
            raise InputError(f"{name} is {kind}")
    if MAIL.match(data[:65_536]):
        return _mail(data, name)
    text = data.decode(json.detect_encoding(data), "replace")
    if len(UNPRINTABLE.findall(text, 0, 4096)) > 0.05 * len(text[:4096]):
        raise InputError(f"{name} is binary, not text")
    return text


def _strings(node: Any, key: str = "") -> Iterator[str]:
    if isinstance(node, str):
        yield f"{key}: {node}" if key and "\n" not in node and len(node) < 80 else node
    elif isinstance(node, list) and key in ("text", "text/plain"):  # a notebook keeps one text as a list of its lines
        yield "".join(node)
    elif isinstance(node, list):
        for member in node:
            yield from _strings(member)
    elif isinstance(node, dict):
        if "ename" in node:
            yield f"{node['ename']}: {node.get('evalue')}"
        # A notebook's code is not what happened, and its pictures are not text.
        skipped = ("source", "attachments", "metadata") if "cell_type" in node else ("ename", "evalue")
        for name, value in node.items():
            if name not in skipped and not name.startswith("image/"):
                yield from _strings(value, name)


def unwrap(text: str) -> str:
    """The texts inside a JSON document, such as a notebook or an API's answer. Anything else stays as it is."""
    if len(text) > LARGEST_JSON or not text[:64].lstrip().startswith(("{", "[", '"')):
        return text
    if OUR_OWN.match(text):  # parsing it here too would double the time of a diff of many
        return text
    try:
        document = json.loads(text)
        if isinstance(document, dict) and "schema" in document:
            return text
        return "\n".join(_strings(document)).encode("utf-8", "replace").decode()
    except (ValueError, TypeError, RecursionError):
        return text


def load(name: str) -> str:
    text = decode(_read(name), label(name))
    if not text or text.isspace():
        raise InputError(f"{label(name)} is empty")
    return unwrap(text)
