"""What the file that `envdoctor bundle` writes prints: JSON that a person can review, and carry as pasted text."""

from __future__ import annotations

import json
import re
from typing import Any

from envdoctor.redact import secrets

SCHEMA = "envdoctor.probes/1"
WIDTH = 72
NOTICE = """\
What envdoctor's probes saw on this machine. Take all of it to a machine
that has envdoctor, and run: envdoctor explain FILE

It is not redacted. It holds the names of this host and user, the paths
of Python, PyTorch and CUDA, the variables that bear on them, and the
names of programs on the GPUs. For a ticket without private details,
run: envdoctor explain FILE --format markdown
"""
END = "End-of-probes"
# It stands for a space, so that white space means nothing, and no wrapping by a terminal or a mail can do harm.
TIE = "~"
UUID = re.compile(r"GPU-[0-9a-f]")


def _without(value: Any, unneeded: str | None) -> Any:
    """Returns a copy without secrets, and without the fields that are named `unneeded`."""
    if isinstance(value, dict):
        return {key: _without(inner, unneeded) for key, inner in value.items() if key != unneeded}
    if isinstance(value, list):
        return [_without(inner, unneeded) for inner in value]
    return secrets.remove(value) if isinstance(value, str) else value


def write(record: dict[str, Any]) -> str:
    """Returns the text that stands for a survey's record."""
    kept = _without(record, "uuid")
    if UUID.search(json.dumps(kept)):  # the GPUs' UUIDs are needed only to read a variable that selects by them
        kept = _without(record, None)
    lines = [""]
    for token in json.JSONEncoder(separators=(",", ":")).iterencode({"schema": SCHEMA, **kept}):
        tied = token.replace(TIE, f"\\u{ord(TIE):04x}").replace(" ", TIE)
        if len(lines[-1]) + len(tied) > WIDTH:
            lines += [tied[start : start + WIDTH] for start in range(0, len(tied), WIDTH)]
        else:
            lines[-1] += tied
    return "\n".join([NOTICE, *lines, END, ""])


def read(text: str) -> Any:
    """Returns the record at the start of a text. Raises ValueError if there is none."""
    return json.JSONDecoder().raw_decode("".join(text.split()).replace(TIE, " "))[0]
