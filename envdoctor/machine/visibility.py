"""How CUDA reads CUDA_VISIBLE_DEVICES."""

import re
from typing import Literal, NamedTuple

from envdoctor.model.facts import Gpu

Flaw = Literal["empty", "disabled", "quoted", "invalid", "beyond", "unknown-uuid", "repeat", "junk"]


class Selection(NamedTuple):
    """The GPUs that are selected. `flaw` says why the list ended early or was misread, at `entry`."""

    gpus: list[Gpu]
    flaw: Flaw | None = None
    entry: str = ""


def select(value: str, gpus: list[Gpu]) -> Selection:
    """Reads the variable's value against the GPUs that CUDA can use, which are in CUDA's own order."""
    if not value.strip():
        return Selection([], "empty")
    chosen: list[Gpu] = []
    junk = None
    by_uuid = value.startswith("GPU-")  # the first entry fixes the kind
    for entry in value.rstrip(",").split(","):
        if by_uuid:
            matches = [gpu for gpu in gpus if entry.startswith("GPU-") and (gpu.uuid or "").startswith(entry.rstrip())]
            if len(matches) != 1:
                return Selection(chosen, "unknown-uuid", entry)
            gpu = matches[0]
        else:
            match = re.match(r"\s*([+-]?\d{1,9})(.*)", entry, re.DOTALL | re.ASCII)
            if not match:
                return Selection(chosen, "quoted" if entry.lstrip().startswith(("'", '"')) else "invalid", entry)
            if not 0 <= int(match[1]) < len(gpus):
                return Selection(chosen, "disabled" if int(match[1]) < 0 else "beyond", entry)
            gpu = gpus[int(match[1])]
            junk = junk or (entry if match[2].strip() else None)
        if gpu in chosen:
            return Selection([], "repeat", entry)
        chosen.append(gpu)
    return Selection(chosen, "junk", junk) if junk else Selection(chosen)
