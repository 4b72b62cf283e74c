"""Puts a JSON copy of each TOML file of the knowledge base into the wheel, since that is quicker to read.

An editable install gets none, so that a change to a rule shows at once.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import tomli
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class JsonCopies(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        for source in Path(self.root, "knowledge").rglob("*.toml"):
            name = source.relative_to(self.root).with_suffix(".json")
            copy = Path(self._scratch.name, name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(json.dumps(tomli.loads(source.read_text(encoding="utf-8"))), encoding="utf-8")
            build_data["force_include"][str(copy)] = f"envdoctor/_bundled/{name.as_posix()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
