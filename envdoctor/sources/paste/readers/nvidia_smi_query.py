"""`nvidia-smi -q` and `-q -x`. They have the same tree, so one set of patterns reads both, also when cut short."""

import re
from typing import Any

from envdoctor.sources.paste import gpu_names
from envdoctor.sources.paste.notes import CUDA, DRIVER, Sheet
from envdoctor.sources.paste.readers.nvidia_smi import compute_mode

THROTTLE = {
    "hardware-slowdown": "hw.slowdown",
    "hardware-thermal": "hw.thermal.slowdown",
    "software-thermal": "sw.thermal.slowdown",
    "power-brake": "hw.power.brake.slowdown",
}
IS = r"(?:>|\s*:\s*)"


def _value(block: str, label: str, value: str = r"\d{1,9}") -> str | None:
    match = re.search(f"(?i){label}{IS}({value})", block)
    return match[1] if match else None


def _gpu(index: int, block: str) -> dict[str, Any]:
    # The lifetime counts, which follow the volatile ones, are no fault.
    volatile = re.search(r"(?is)<?volatile>?\s(.{0,1500}?)<?aggregate", block)
    counts = re.findall(
        rf"(?is)(?:ram.uncorrectable[\w -]{{0,8}}?|double.bit.{{0,500}}?total){IS}(\d{{1,9}}|N/A)",
        volatile[1] if volatile else "",
    )
    temperature = _value(block, "gpu.(?:current.)?temp")
    mig = re.search(rf"(?i)(?:current_mig|MIG Mode\s+Current){IS}Enabled", block)
    instances = len(re.findall(r"(?i)<mig_device>|MIG Device\s+Index", block))
    return (gpu_names.describe(_value(block, "product.name", r"[^<\n]{1,60}") or "") or {}) | {
        "index": index,
        "compute_mode": compute_mode(_value(block, "compute.mode", r"\w{1,20}") or ""),
        "throttle": [name for name, label in THROTTLE.items() if _value(block, label, "Active")],
        "temperature_c": int(temperature) if temperature else None,
        "ecc_uncorrected": sum(int(count) for count in counts if count.isdigit()) if counts else None,
        "remap_pending": bool(
            _value(block, "(?:remapped_row_pending|pending.(?:page.)?(?:blacklist|retirement)|Pending)", "Yes")
        ),
        "remap_failed": bool(_value(block, "(?:remapped_row_failure|Remapping Failure Occurred)", "Yes")),
        "mig_instances": instances if mig and (instances or re.search("(?i)accounting.mode", block)) else None,
    }


def read(sheet: Sheet) -> None:
    sheet.take("driver.version", "<driver_version>" + DRIVER)
    sheet.take("driver.cuda", "<cuda_version>" + CUDA)
    starts = [*sheet.all(r'<gpu id="'), *sheet.all(r"\bGPU [\dA-F]{4,8}:[\dA-F]{2}:[\dA-F]{2}\.\d (?=[A-Z]\w+ [A-Z])")][
        :64
    ]
    ends = [match.start() for match in starts[1:]] + [len(sheet.text.text)]
    if starts:
        blocks = (sheet.text.text[start.end() : end][:40_000] for start, end in zip(starts, ends, strict=True))
        sheet.add(starts[0], "gpus", [_gpu(index, block) for index, block in enumerate(blocks)])
        sheet.add(starts[0], "driver.nvml_status", 0)
