"""Reads what NCCL says of itself under NCCL_DEBUG=INFO."""

from __future__ import annotations

import re
from typing import Any

# An empty file name overrides that of a nccl.conf, and leaves the log on stdout.
VARIABLES = {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,BOOTSTRAP,NET", "NCCL_DEBUG_FILE": ""}
MOST_WARNINGS = 4
FIELDS = {
    "interface": re.compile(r"NCCL INFO Bootstrap ?: Using (?:\[0\])?([^\s:]+):"),
    "network": re.compile(r"NCCL INFO Using network (.+)"),
}
DEVICES = re.compile(r"NCCL INFO NET/(Socket|IB) : Using (.*)")
TRANSPORT = re.compile(r"NCCL INFO .* via (P2P|SHM|NET|direct shared memory)\b(\S*)")
WARNING = re.compile(r"NCCL WARN (.+)")


class Log:
    """The gist of one process's log, however long that is."""

    def __init__(self) -> None:
        self._fields: dict[str, str] = {}
        self._devices: dict[str, list[str]] = {}
        self._transports: set[str] = set()
        self._warnings: list[str] = []

    def read(self, line: str) -> None:
        """Takes one line of the process's output."""
        for field, pattern in FIELDS.items():
            match = pattern.search(line)
            if match:  # the first, since a later "Bootstrap: Using" names an adapter
                self._fields.setdefault(field, match.group(1).strip())
        match = DEVICES.search(line)
        if match:
            self._devices[match.group(1)] = re.findall(r"\[\d+\]([^\s:]+):", match.group(2))
        match = TRANSPORT.search(line)
        if match:
            self._transports.add(match.group(1).replace("direct shared memory", "SHM"))
            if "/GDRDMA" in match.group(2):
                self._transports.add("GDRDMA")
        match = WARNING.search(line)
        if match and match.group(1) not in self._warnings and len(self._warnings) < MOST_WARNINGS:
            self._warnings.append(match.group(1))

    def facts(self) -> dict[str, Any]:
        """Returns what was read. `devices` are those of the network that NCCL took."""
        kind = "IB" if self._fields.get("network", "").startswith("IB") else self._fields.get("network", "")
        devices = self._devices.get(kind, [])
        return dict(self._fields, devices=devices, transports=sorted(self._transports), warnings=list(self._warnings))
