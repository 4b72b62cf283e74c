"""The sizes in torch's out-of-memory error, whose wording has changed several times."""

import re

from envdoctor.sources.paste.notes import Sheet

MESSAGE = r"out of memory\. Tried to allocate (?=([\s\S]{1,900}))"
SIZE = r"(\d{1,6}(?:\.\d{1,3})?)\s+(bytes|[KMG]iB)"
MIB = {"bytes": 2**-20, "KiB": 2**-10, "MiB": 1, "GiB": 2**10}
TOTAL = ("SIZE total capacity", "total capaci?ty of SIZE")
FREE = ("SIZE (?:is )?free",)
# These count all that the process holds. The next two count only its tensors.
HELD = ("this process has SIZE", "SIZE reserved in total")
ALLOCATED = ("SIZE is allocated by", "SIZE already allocated")
UNUSED = ("SIZE cached", "SIZE is reserved by")


def _mib(message: str, wordings: tuple[str, ...]) -> int | None:
    for wording in wordings:
        if match := re.search(wording.replace(" ", r"\s+").replace("SIZE", SIZE), message):
            return round(float(match[1]) * MIB[match[2]])
    return None


def read(sheet: Sheet) -> None:
    match = sheet.first(MESSAGE)
    if not match:
        return
    total, free, held, allocated, unused = (_mib(match[1], words) for words in (TOTAL, FREE, HELD, ALLOCATED, UNUSED))
    if held is None and allocated is not None:
        held = allocated + (unused or 0)
    if not total or free is None or held is None:
        return
    sizes = {"total_mib": total, "free_mib": free, "own_mib": held, "unused_mib": unused, "asked_mib": None}
    if asked := re.match(SIZE, match[1]):
        sizes["asked_mib"] = round(float(asked[1]) * MIB[asked[2]])
    sheet.add(match, "paste.memory", sizes)
