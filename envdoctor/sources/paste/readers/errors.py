"""The versions, names and sizes inside warnings and tracebacks. What an error means is in knowledge/."""

import re

from envdoctor.base.versions import numbers
from envdoctor.sources.paste import gpu_names
from envdoctor.sources.paste.notes import CUDA, RELEASE, Sheet
from envdoctor.sources.paste.readers.torch_config import note_targets

UNITS = {"bytes": 2**-20, "KiB": 2**-10, "MiB": 1, "GiB": 2**10}
SIZE = r"(\d{1,6}(?:\.\d{1,3})?)\s+(bytes|[KMG]iB)"
GPUS = (
    r"(?P<name>(?:NVIDIA|GeForce|Tesla|Quadro|Orin|[A-Z]\d{2,3})[^\n:]{0,50}?)"
    r" with CUDA capability sm_(?P<sm>\d{2,3}) is not",
    r"Found GPU(?P<index>\d{1,2}) (?P<name>[^:]{1,60}?)"
    r" which is of (?:cuda|compute) capability (?:\(CC\) )?(?P<sm>\d{1,2}\.\d)",
)
LIBRARY = (
    r"(?:site|dist)-packages[/\\]{1,2}(?P<value>\w{1,60})[\w./\\-]{0,200}?"
    r"\.(?:so|pyd)[\d.]{0,8}: (?:undefined symbol|cannot open)"
)


def _mib(message: str, *patterns: str) -> int | None:
    matches = (re.search(pattern.replace(" ", r"\s+").replace("SIZE", SIZE), message) for pattern in patterns)
    return next((round(float(match[1]) * UNITS[match[2]]) for match in matches if match), None)


def _out_of_memory(sheet: Sheet) -> None:
    if match := sheet.first(r"out of memory\. Tried to allocate (?=([\s\S]{1,900}))"):
        total = _mib(match[1], "SIZE total capacity", "total capac[it]{2}y of SIZE", "total capacty of SIZE")
        free = _mib(match[1], "SIZE (?:is )?free")
        own = _mib(
            match[1],
            "this process has SIZE",
            "SIZE reserved in total",
            "SIZE is allocated by",
            "SIZE already allocated",
        )
        if total and free is not None and own is not None:
            idle = 0 if "this process has" in match[1] else _mib(match[1], "SIZE cached", "SIZE is reserved by") or 0
            sheet.add(match, "paste.memory", {"total_mib": total, "free_mib": free, "own_mib": own + idle})


def _architectures(sheet: Sheet) -> None:
    for pattern in GPUS:
        if match := sheet.first(pattern):
            digits, name = match["sm"].replace(".", ""), " ".join(match["name"].split())
            gpu = {
                "name": (gpu_names.describe(name) or {"name": name})["name"],
                "capability": f"{digits[:-1]}.{digits[-1]}",
            }
            sheet.add(match, "gpus", [gpu | {"index": 0}])
    if match := sheet.first(r"supports CUDA capabilities ((?:(?:sm|compute)_\d{2,3}[af]?\s?){1,40})\."):
        note_targets(sheet, match, match[1])
    if match := sheet.first(r"((?:- \d{1,2}\.\d which supports hardware CC [^\n]{1,60}?\s){1,20})Please"):
        note_targets(sheet, match, " ".join(f"sm_{a}{b}" for a, b in re.findall(r"- (\d+)\.(\d) which", match[1])))


def _range_of_capabilities(sheet: Sheet) -> None:
    """Reads torch's warning about a GPU outside its range. 2.9 also gives it for a GB10, which runs sm_120's code."""
    if match := sheet.first(
        r"Minimum and Maximum cuda capability supported(?:[\s\w]{1,50}\(\S{1,5} - \(([\d.]{3,4}))?"
    ):
        newest, gpu = numbers(match[1]), numbers((sheet.notes.get("gpus") or [{}])[0].get("capability"))
        if not (newest and gpu > newest and gpu[0] == newest[0]):
            sheet.add(match, "paste.no_kernels", True)


def read(sheet: Sheet) -> None:
    _architectures(sheet)
    _range_of_capabilities(sheet)
    _out_of_memory(sheet)
    if match := sheet.first(r"too old \(found version (\d{4,5})\)"):
        sheet.add(match, "driver.libcuda.cuda", f"{int(match[1]) // 1000}.{int(match[1]) % 1000 // 10}")
    sheet.take("torch.version", r"with CUDA \w{1,6} \(you have " + RELEASE)
    sheet.take("torch.cuda", r"PyTorch has CUDA [Vv]ersion[= ]" + CUDA)
    sheet.take("torch.cuda", r"used to compile PyTorch \(" + CUDA)
    sheet.take("toolkit.nvcc", r"The detected CUDA version \(" + CUDA)
    sheet.take("packages.numpy.version", r"cannot be run in NumPy " + RELEASE)
    sheet.take(
        "paste.failing_package",
        LIBRARY,
        lambda name: re.sub(r"_(\d_)?(cuda|C)$", "", name).replace("_", "-").strip("-"),
    )
    for name in ("torchvision", "torchaudio"):
        sheet.mark(rf"(?i)operator {name}::|PyTorch and {name} were compiled", {"paste.failing_package": name})
    sheet.mark("xFormers (can.t load|was built for)", {"paste.failing_package": "xformers"})
    sheet.take("paste.missing_library", r"(?P<value>lib(?:cu|nccl|nv)[\w.-]{1,40}\.so(?:\.\d{1,3}){0,3}): cannot open")
