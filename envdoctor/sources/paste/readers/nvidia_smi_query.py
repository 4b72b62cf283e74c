"""`nvidia-smi -q` and `-q -x`. They have the same tree, so one set of patterns reads both, also when cut short."""

import re
from typing import Any

from envdoctor.sources.paste import gpu_names
from envdoctor.sources.paste.notes import CUDA, DRIVER, Sheet
from envdoctor.sources.paste.readers.nvidia_smi import MOST_GPUS, compute_mode

# Where a GPU's part starts, in XML and in text.
STARTS = (r'<gpu id="', r"\bGPU [\dA-F]{4,8}:[\dA-F]{2}:[\dA-F]{2}\.\d (?=[A-Z]\w+ [A-Z])")
# Between a label and its value. In a label, a dot stands for XML's underscore or the text's space.
IS = r"(?:>|\s*:\s*)"
THROTTLE = {
    "hardware-slowdown": "hw.slowdown",
    "hardware-thermal": "hw.thermal.slowdown",
    "software-thermal": "sw.thermal.slowdown",
    "power-brake": "hw.power.brake.slowdown",
}
# The errors since the driver was loaded. The lifetime counts, which follow them, are no fault.
VOLATILE = r"(?is)<?volatile>?\s(.{0,1500}?)<?aggregate"
UNCORRECTED = rf"(?is)(?:ram.uncorrectable[\w -]{{0,8}}?|double.bit.{{0,500}}?total){IS}(\d{{1,9}}|N/A)"
REMAP_PENDING = "(?:remapped_row_pending|pending.(?:page.)?(?:blacklist|retirement)|Pending)"
REMAP_FAILED = "(?:remapped_row_failure|Remapping Failure Occurred)"
LONGEST_PART = 40_000


def _value(part: str, label: str, value: str = r"\d{1,9}") -> str | None:
    match = re.search(f"(?i){label}{IS}({value})", part)
    return match[1] if match else None


def _uncorrected(part: str) -> int | None:
    volatile = re.search(VOLATILE, part)
    counts = re.findall(UNCORRECTED, volatile[1]) if volatile else []
    if not counts:
        return None
    return sum(int(count) for count in counts if count.isdigit())


def _mig_instances(part: str) -> int | None:
    if not _value(part, r"(?:current_mig|MIG Mode\s+Current)", "Enabled"):
        return None
    instances = len(re.findall(r"(?i)<mig_device>|MIG Device\s+Index", part))
    # The accounting mode follows the list, so without it an empty list may only be cut off.
    return instances if instances or re.search("(?i)accounting.mode", part) else None


def _gpu(index: int, part: str) -> dict[str, Any]:
    temperature = _value(part, "gpu.(?:current.)?temp")
    named = gpu_names.describe(_value(part, "product.name", r"[^<\n]{1,60}") or "") or {}
    return named | {
        "index": index,
        "compute_mode": compute_mode(_value(part, "compute.mode", r"\w{1,20}") or ""),
        "throttle": [name for name, label in THROTTLE.items() if _value(part, label, "Active")],
        "temperature_c": int(temperature) if temperature else None,
        "ecc_uncorrected": _uncorrected(part),
        "remap_pending": bool(_value(part, REMAP_PENDING, "Yes")),
        "remap_failed": bool(_value(part, REMAP_FAILED, "Yes")),
        "mig_instances": _mig_instances(part),
    }


def read(sheet: Sheet) -> None:
    sheet.take("driver.version", "<driver_version>" + DRIVER)
    sheet.take("driver.cuda", "<cuda_version>" + CUDA)
    starts = [match for pattern in STARTS for match in sheet.all(pattern)][:MOST_GPUS]
    if not starts:
        return
    ends = [match.start() for match in starts[1:]] + [len(sheet.text.text)]
    gpus = []
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        gpus.append(_gpu(index, sheet.text.text[start.end() : end][:LONGEST_PART]))
    sheet.add(starts[0], "gpus", gpus)
    sheet.add(starts[0], "driver.nvml_status", 0)
