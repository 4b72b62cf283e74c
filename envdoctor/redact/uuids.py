"""The UUIDs of GPUs. Serial numbers are never collected."""

import re

from envdoctor.model.facts import Gpu

UUID = re.compile(r"(?<![\w])(GPU|MIG)-([0-9a-f]+(?:-[0-9a-f]*)*)(?!\w)", re.IGNORECASE)


class Uuids:
    """Each GPU gets a stand-in of its own, so that CUDA_VISIBLE_DEVICES still selects the same ones."""

    def __init__(self, gpus: list[Gpu]) -> None:
        self._stand_ins = {gpu.uuid: f"GPU-redacted{gpu.index:02}" for gpu in gpus if gpu.uuid}

    def remove(self, text: str) -> str:
        return self._stand_ins.get(text) or UUID.sub(self._stand_in, text)

    def _stand_in(self, match: re.Match[str]) -> str:
        found = [stand_in for uuid, stand_in in self._stand_ins.items() if uuid.startswith(match[0])]
        return found[0] if len(found) == 1 else f"{match[1]}-unknown"
