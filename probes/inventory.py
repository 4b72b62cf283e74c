"""The inventory probe: every installed package and where it came from, so that a repair can be undone."""

from __future__ import annotations

import os
from typing import Any

from . import conda, distributions
from .channel import Channel


def listing(records: dict[str, dict[str, Any]], installed: list[distributions.Distribution]) -> list[dict[str, Any]]:
    # conda's name and version of a package need not be those in its metadata, so ownership goes by the files.
    owned = {part for record in records.values() for path in record.get("files", []) for part in path.split("/")}
    wheels = [
        {"name": distribution.name, "version": distribution.describe()["version"], "url": distribution.origin()}
        for distribution in installed
        if os.path.basename(distribution.folder) not in owned
    ]
    return wheels + [
        {
            "name": name,
            "version": f"{record.get('version')}={record.get('build')}",
            "url": record.get("url"),
            "conda": True,
        }
        for name, record in records.items()
    ]


def run(channel: Channel, options: dict[str, Any]) -> None:
    records = {name: conda.load(path) for name, path in conda.records().items()}
    channel.facts(inventory=listing(records, distributions.installed()))
