"""nvidia-smi's table, under old and new headers, and its CSV."""

import re
from typing import Any

from envdoctor.sources.paste import gpu_names
from envdoctor.sources.paste.notes import CUDA, DRIVER, Sheet

ROW = (
    r"\| ?(?P<index>\d{1,2}) (?P<name>[A-Za-z][^|\n]{1,40}?) (?:On|Off|N/A|WDDM|TCC|MCDM) ?\| ?[\dA-F]{4,8}:"
    r"(?:[^|]{1,40}\|[^|]{1,40}\| ?\|[^|]{1,60}\| ?"
    r"(?P<used>\d{1,7})MiB / ?(?P<total>\d{1,7})MiB ?\|(?P<mode>[^|]{1,40})\|)?"
)
MODES = {"E. Process": "exclusive", "Exclusive_Process": "exclusive", "Prohibited": "prohibited", "Default": "default"}


def compute_mode(text: str) -> str | None:
    return next((mode for word, mode in MODES.items() if word in text), None)


def _row(match: re.Match[str]) -> dict[str, Any]:
    gpu = {"index": int(match["index"]), "name": match["name"], "compute_mode": compute_mode(match["mode"] or "")}
    if match["total"]:
        gpu |= {"memory_mib": int(match["total"]), "free_mib": int(match["total"]) - int(match["used"])}
    # The table cuts long names, and the last word before its dots may be only half of one.
    return gpu | (gpu_names.recognise(re.sub(r"\w*\.\.\.$", "", match["name"])) or {})


def _csv(sheet: Sheet) -> None:
    header = sheet.first(
        r"(?m)^((?:[a-z_.]{3,40}(?: \[\w{1,4}%?\]| \[%\])?, ){1,30}[a-z_.]{3,40}(?: \[\S{1,4}\])?)\n"
        r"((?:[^\n]{1,400}\n){1,32})"
    )
    columns = [name.split()[0] for name in header[1].split(",")] if header else []
    if not header or not {"name", "gpu_name", "driver_version"} & set(columns):
        return
    cells = (line.split(", ") for line in header[2].splitlines())
    gpus = []
    for index, row in enumerate(
        dict(zip(columns, values, strict=True)) for values in cells if len(values) == len(columns)
    ):
        if version := re.match(DRIVER, row.get("driver_version", "")):
            sheet.add(header, "driver.version", version[0])
        if gpu := gpu_names.describe(row.get("name") or row.get("gpu_name") or ""):
            capability = re.fullmatch(r"\d{1,2}\.\d", row.get("compute_cap", ""))
            gpus.append(gpu | {"index": index} | ({"capability": capability[0]} if capability else {}))
    sheet.add(header, "gpus", gpus or None)


def read(sheet: Sheet) -> None:
    driver = r"(?:Driver|KMD) Version ?: ?"
    sheet.take("driver.version", driver + DRIVER)
    sheet.take("driver.cuda", driver + r"[\d.]{5,12},? CUDA (?:UMD )?Version ?: ?" + CUDA)
    sheet.mark(r"NVIDIA-SMI \d{3}\.", {"driver.nvml_status": 0})
    sheet.mark(r" (WDDM|TCC) ?\|", {"machine.os": "windows"})
    if rows := list(sheet.all(ROW))[:64]:
        sheet.add(rows[0], "gpus", list({row["index"]: _row(row) for row in rows}.values()))
    _csv(sheet)
