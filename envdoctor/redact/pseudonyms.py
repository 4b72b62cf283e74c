"""Stand-ins for the names of hosts, the same in every report that one user makes on one machine."""

import contextlib
import hmac
import os
import platform
import re
import string
from functools import cache
from pathlib import Path

KEY_VARIABLE = "ENVDOCTOR_PSEUDONYM_KEY"
LETTERS = 8


@cache
def _local_key() -> bytes:
    with contextlib.suppress(OSError):
        if identity := Path("/etc/machine-id").read_bytes().strip():
            return identity
    return os.fsencode(platform.node() + os.path.expanduser("~"))


def pseudonym(name: str, kind: str = "host") -> str:
    """Returns a stand-in for a host's name, which gpu7 and gpu7.example.org share.

    It is keyed, since a reader could otherwise try gpu1, gpu2 and so on.
    """
    short = name if re.fullmatch(r"[\d.]+", name) else name.partition(".")[0]
    key = os.fsencode(os.environ.get(KEY_VARIABLE, "")) or _local_key()
    digest = hmac.digest(key, b"envdoctor " + short.lower().encode("utf-8", "replace"), "sha256")
    return f"{kind}-" + "".join(string.ascii_lowercase[byte % 26] for byte in digest[:LETTERS])
