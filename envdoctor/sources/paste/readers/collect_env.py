"""`python -m torch.utils.collect_env` of every year, and vLLM's, which aligns its colons."""

from typing import Any

from envdoctor.sources.paste import gpu_names
from envdoctor.sources.paste.notes import CUDA, DRIVER, PYTHON, RELEASE, Sheet, Trust, truth

# "GPU 0: Tesla T4", as nvidia-smi -L prints it, which is where collect_env has it from.
GPU_LINE = r"\bGPU (\d{1,2}): (?=([\s\S]{2,60}))"
# "GCC version: (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0"
GCC = r"GCC version ?: \([^\n]{0,60}?\) (\d{1,2}\.\d[\d.]{0,6})"


def _gpus(sheet: Sheet) -> None:
    gpus: dict[int, dict[str, Any]] = {}
    first = None
    for match in sheet.all(GPU_LINE):
        if gpu := gpu_names.describe(match[2]):
            first = first or match
            gpus.setdefault(int(match[1]), gpu | {"index": int(match[1])})
    if first:
        sheet.add(first, "gpus", [gpus[index] for index in sorted(gpus)])


def read(sheet: Sheet) -> None:
    sheet.take("torch.version", "PyTorch version ?: " + RELEASE)
    sheet.take("torch.cuda", "CUDA used to build PyTorch ?: " + CUDA)
    sheet.take("torch.hip", r"ROCM used to build PyTorch ?: (?P<value>\d[\d.]{2,12})")
    # "Could not collect" is what a CPU build says on a machine that has a GPU.
    sheet.at(Trust.STATED).mark("CUDA used to build PyTorch ?: (None|Could not collect)", {"torch.backend": "cpu"})
    sheet.at(Trust.GUESSED).mark("PyTorch version ?: N/A", {"torch.installed": False})
    sheet.take("live.available", "Is CUDA available ?: (?P<value>True|False|Yes|No)\\b", truth)
    sheet.take("toolkit.nvcc", "CUDA runtime version ?: " + CUDA)
    sheet.take("driver.version", "Nvidia driver version ?: " + DRIVER)
    sheet.take("python.version", "Python version ?: " + PYTHON)
    sheet.take("python.bits", r"\((?P<value>32|64)-bit runtime", int)
    sheet.take("machine.glibc", r"Libc version ?: glibc-(?P<value>2\.\d{1,2})")
    sheet.take("machine.arch", r"Python platform ?: \S{0,80}?-(?P<value>x86_64|aarch64)")
    if match := sheet.first(GCC):
        sheet.add(match, "toolkit.compiler", {"found": True, "family": "gcc", "version": match[1]})
    sheet.mark(r"\[conda\] Could not collect", {"packages.torch.installer": "pip"})
    _gpus(sheet)
