"""nvidia-smi's table, under old and new headers, and its CSV."""

import re
from itertools import islice
from typing import Any

from envdoctor.sources.paste import gpu_names
from envdoctor.sources.paste.notes import CUDA, DRIVER, Sheet

DRIVER_KEY = r"(?:Driver|KMD) Version ?: ?"
# A GPU's first row, "| 0 Tesla T4 Off | 00000000:", and if it follows, the second with its memory and compute mode.
ROW = (
    r"\| ?(?P<index>\d{1,2}) (?P<name>[A-Za-z][^|\n]{1,40}?) (?:On|Off|N/A|WDDM|TCC|MCDM) ?\| ?[\dA-F]{4,8}:"
    r"(?:[^|]{1,40}\|[^|]{1,40}\| ?\|[^|]{1,60}\| ?"
    r"(?P<used>\d{1,7})MiB / ?(?P<total>\d{1,7})MiB ?\|(?P<mode>[^|]{1,40})\|"
    r"(?P<mig> ?\| ?\| ?\| ?Enabled ?\|)?)?"
)
# The table cuts long names, and the last word before its dots may be only half of one.
CUT_WORD = re.compile(r"\w*\.\.\.$")
# A header such as "name, memory.total [MiB]", and the lines below it.
CSV = (
    r"(?m)^(?P<header>(?:[a-z_.]{3,40}(?: \[\w{1,4}%?\]| \[%\])?, ){1,30}[a-z_.]{3,40}(?: \[\S{1,4}\])?)\n"
    r"(?P<rows>(?:[^\n]{1,400}\n){1,32})"
)
MODES = {"E. Process": "exclusive", "Exclusive_Process": "exclusive", "Prohibited": "prohibited", "Default": "default"}
MOST_GPUS = 64


def compute_mode(text: str) -> str | None:
    return next((mode for word, mode in MODES.items() if word in text), None)


def _row(match: re.Match[str], has_no_instance: bool) -> dict[str, Any]:
    gpu = {"index": int(match["index"]), "name": match["name"], "compute_mode": compute_mode(match["mode"] or "")}
    if match["total"]:
        gpu |= {"memory_mib": int(match["total"]), "free_mib": int(match["total"]) - int(match["used"])}
    if match["mig"] and has_no_instance:
        gpu["mig_instances"] = 0
    return gpu | (gpu_names.recognise(CUT_WORD.sub("", match["name"])) or {})


def _table(sheet: Sheet) -> None:
    rows = list(islice(sheet.all(ROW), MOST_GPUS))
    has_no_instance = bool(sheet.first("No MIG devices found"))
    by_index = {row["index"]: _row(row, has_no_instance) for row in rows}
    if rows:
        sheet.add(rows[0], "gpus", list(by_index.values()))


def _csv_rows(table: re.Match[str]) -> list[dict[str, str]]:
    columns = [name.split()[0] for name in table["header"].split(",")]
    rows = []
    for line in table["rows"].splitlines():
        cells = line.split(", ")
        if len(cells) == len(columns):
            rows.append(dict(zip(columns, cells, strict=True)))
    return rows


def _csv(sheet: Sheet) -> None:
    table = sheet.first(CSV)
    if not table:
        return
    gpus = []
    for index, row in enumerate(_csv_rows(table)):
        if version := re.match(DRIVER, row.get("driver_version", "")):
            sheet.add(table, "driver.version", version[0])
        if gpu := gpu_names.describe(row.get("name") or row.get("gpu_name") or ""):
            if re.fullmatch(r"\d{1,2}\.\d", row.get("compute_cap", "")):
                gpu["capability"] = row["compute_cap"]
            gpus.append(gpu | {"index": index})
    sheet.add(table, "gpus", gpus or None)


def read(sheet: Sheet) -> None:
    sheet.take("driver.version", DRIVER_KEY + DRIVER)
    sheet.take("driver.cuda", DRIVER_KEY + r"[\d.]{5,12},? CUDA (?:UMD )?Version ?: ?" + CUDA)
    sheet.mark(r"NVIDIA-SMI \d{3}\.", {"driver.nvml_status": 0})
    sheet.mark(r" (WDDM|TCC) ?\|", {"machine.os": "windows"})
    _table(sheet)
    _csv(sheet)
