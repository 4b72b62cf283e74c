"""From a file or stdin to text, whatever encoded or wrapped it."""

import codecs
import json
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from envdoctor.base.errors import InputError

LARGEST = 200_000_000
LARGEST_JSON = 50_000_000
MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
PICTURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF")
OUR_OWN = re.compile(r'\s*\{\s*"schema"\s*:\s*"envdoctor\.')
CONTROL = bytes(set(range(32)) - set(b"\a\b\t\n\v\f\r\x1b"))


def _read(name: str) -> bytes:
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


def decode(data: bytes, name: str) -> str:
    head = data[:4096]
    encoding = next((encoding for mark, encoding in MARKS.items() if head.startswith(mark)), None)
    for start, unmarked in ((1, "utf-16-le"), (0, "utf-16-be")):
        if not encoding and head[start::2].count(0) > len(head) / 3 and 0 not in head[1 - start :: 2][:64]:
            encoding = unmarked
    if head.startswith(PICTURES):
        raise InputError(f"{name} is a picture: paste the text itself")
    if not encoding and (head.startswith(b"%PDF") or len(head.translate(None, CONTROL)) < 0.95 * len(head)):
        raise InputError(f"{name} is binary, not text")
    if encoding:
        return data.decode(encoding, "replace")
    try:
        return codecs.getincrementaldecoder("utf-8-sig")().decode(data)  # which allows a cut in mid-character
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _strings(node: Any, key: str = "") -> Iterator[str]:
    if isinstance(node, str):
        yield f"{key}: {node}" if key and "\n" not in node and len(node) < 80 else node
    elif isinstance(node, list):
        # A notebook keeps one text as a list of its lines.
        yield from ["".join(node)] if key in ("text", "text/plain") else (s for inner in node for s in _strings(inner))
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
