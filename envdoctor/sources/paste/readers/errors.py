"""The versions and names inside warnings and errors. What an error means is in knowledge/."""

import re

from envdoctor.base.versions import numbers
from envdoctor.sources.paste import gpu_names
from envdoctor.sources.paste.notes import CUDA, RELEASE, VERSION, Sheet, Trust
from envdoctor.sources.paste.readers.torch_config import note_targets

# torch's two warnings about a GPU that it has no code for.
UNSUPPORTED_GPU = (
    r"(?P<name>(?:NVIDIA|GeForce|Tesla|Quadro|Orin|[A-Z]\d{2,3})[^\n:]{0,50}?)"
    r" with CUDA capability sm_(?P<sm>\d{2,3}) is not",
    r"Found GPU\d{1,2} (?P<name>[^:]{1,60}?) which is of (?:cuda|compute) capability (?:\(CC\) )?(?P<sm>\d{1,2}\.\d)",
)
# The lists that follow them: "sm_50 sm_60", or lines of "- 7.5 which supports hardware CC".
SUPPORTED_TARGETS = r"supports CUDA capabilities ((?:(?:sm|compute)_\d{2,3}[af]?\s?){1,40})\."
SUPPORTED_CAPABILITIES = r"((?:- \d{1,2}\.\d which supports hardware CC [^\n]{1,60}?\s){1,20})Please"
# "Minimum and Maximum cuda capability supported by this version of PyTorch is (8.0) - (12.0)"
SUPPORTED_RANGE = r"Minimum and Maximum cuda capability supported(?:[\s\w]{1,50}\(\S{1,5} - \(([\d.]{3,4}))?"
# Where xformers, vLLM and ptxas name the GPU's capability.
CAPABILITY = (
    r"your GPU has capability \((?P<major>\d{1,2}), (?P<minor>\d)\)",
    r"GPU has compute capability (?P<major>\d{1,2})\.(?P<minor>\d)",
    r"Current capability: (?P<major>\d{1,2})(?P<minor>\d)\b",
    r"Value 'sm_(?P<major>\d{1,2})(?P<minor>\d)[af]?' is not defined for option 'gpu-name",
)
TORCH_VERSION = (
    r"with CUDA \w{1,6} \(you have " + RELEASE,  # xformers
    r"The PyTorch version \(" + RELEASE + r"\) is not compatible",  # torchcodec
    r"PyTorch >= ?[\d.]{3,8} is required but found " + RELEASE,  # transformers
    r"incompatible torch version " + RELEASE,  # torchao
    r"torch\.__version__ = " + RELEASE,  # the setup.py of flash-attn and apex
)
TORCH_CUDA = (
    r"PyTorch has CUDA [Vv]ersion[= ]" + CUDA,
    r"used to compile PyTorch \(" + CUDA,
    r"the version torch was compiled with " + CUDA,
    r"Pytorch binaries were compiled with Cuda " + CUDA,
)
TOOLKIT = (r"The detected CUDA version \(" + CUDA, r"Installed CUDA version " + CUDA + " does not match")
COMPANION = r"(?i)(?:operator |Could not run '|PyTorch and )(?P<value>torch(?:vision|audio))(?:::| were compiled)"


def _unsupported_gpu(sheet: Sheet) -> None:
    for pattern in UNSUPPORTED_GPU:
        if match := sheet.first(pattern):
            digits, name = match["sm"].replace(".", ""), " ".join(match["name"].split())
            described = gpu_names.describe(name) or {"name": name}
            capability = f"{digits[:-1]}.{digits[-1]}"
            sheet.add(match, "gpus", [{"index": 0, "name": described["name"], "capability": capability}])
    for pattern in CAPABILITY:
        if match := sheet.first(pattern):
            sheet.add(match, "capability", f"{match['major']}.{match['minor']}")


def _supported_gpus(sheet: Sheet) -> None:
    if match := sheet.first(SUPPORTED_TARGETS):
        note_targets(sheet, match, match[1])
    if match := sheet.first(SUPPORTED_CAPABILITIES):
        pairs = re.findall(r"- (\d+)\.(\d) which", match[1])
        note_targets(sheet, match, " ".join(f"sm_{major}{minor}" for major, minor in pairs))
    if match := sheet.first(SUPPORTED_RANGE):
        gpus = sheet.notes.get("gpus") or [{}]
        newest, gpu = numbers(match[1]), numbers(gpus[0].get("capability"))
        # 2.9 also gives this warning for a GB10, which runs sm_120's code.
        if not (newest and gpu > newest and gpu[0] == newest[0]):
            sheet.add(match, "paste.no_kernels", True)
            sheet.add(match, "paste.torch_lacks_gpu", True)


def _versions(sheet: Sheet) -> None:
    for path, patterns in (("torch.version", TORCH_VERSION), ("torch.cuda", TORCH_CUDA), ("toolkit.nvcc", TOOLKIT)):
        for pattern in patterns:
            sheet.take(path, pattern)
    if match := sheet.first(r"too old \(found version (\d{4,5})\)"):
        major, rest = divmod(int(match[1]), 1000)
        sheet.add(match, "driver.libcuda.cuda", f"{major}.{rest // 10}")
    sheet.take("packages.numpy.version", r"cannot be run in NumPy " + VERSION)
    # bitsandbytes asks for the library of torch's own CUDA.
    if match := sheet.first(r"libbitsandbytes_cuda(1\d)(\d)"):
        sheet.at(Trust.GUESSED).add(match, "paste.presumed_cuda", f"{match[1]}.{match[2]}")


def read(sheet: Sheet) -> None:
    _unsupported_gpu(sheet)
    _supported_gpus(sheet)
    _versions(sheet)
    sheet.take("paste.failing_package", COMPANION, str.lower)
