"""`python -m torch.utils.collect_env` of every year, and vLLM's, which aligns its colons."""

from envdoctor.sources.paste import gpu_names
from envdoctor.sources.paste.notes import CUDA, DRIVER, PYTHON, RELEASE, Sheet, Trust, truth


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
    if match := sheet.first(r"GCC version ?: \([^\n]{0,60}?\) (\d{1,2}\.\d[\d.]{0,6})"):
        sheet.add(match, "toolkit.compiler", {"found": True, "family": "gcc", "version": match[1]})
    sheet.mark(r"\[conda\] Could not collect", {"packages.torch.installer": "pip"})

    # As nvidia-smi -L prints them, which is where collect_env has them from.
    listed = [(match, gpu_names.describe(match[2])) for match in sheet.all(r"\bGPU (\d{1,2}): (?=([\s\S]{2,60}))")]
    gpus = {int(match[1]): gpu for match, gpu in reversed(listed) if gpu}
    if gpus:
        first = next(match for match, gpu in listed if gpu)
        sheet.add(first, "gpus", [gpu | {"index": index} for index, gpu in sorted(gpus.items())])
