"""Plain `Key: value` lines, and the same facts in a sentence."""

import re
from itertools import islice

from envdoctor.base import resources
from envdoctor.knowledge import patterns
from envdoctor.sources.paste import gpu_names
from envdoctor.sources.paste.notes import CUDA, DRIVER, PYTHON, RELEASE, Sheet, Trust
from envdoctor.sources.paste.readers.nvidia_smi import compute_mode

WORD_START = r"(?i)(?<![\w./-])"
# From a key to its value, as in "PyTorch Version (e.g., 1.0): v1.3", "'PyTorch', '1.3'" or "| torch | 1.3 |".
IS = r"(?: ?version)?(?: \(e\.g\.[^)\n]{0,30}\))?(?: is)?[\s:=|'\"`,]{1,6}v?"
# A bare "torch 2.1" is a line of a package list. What xformers was built for, and conda's lines, are read elsewhere.
TORCH = (
    WORD_START + r"(?<!install\s)(?<!requires\s)(?:py)?torch(?: ?version|(?=[ ]?:)|(?<=pytorch))" + IS + RELEASE
) + r"(?! with CUDA \d{4}| ?(?:py\d|cuda\d|cpu_)|(?:\.\d)?(?:\+| or (?:later|newer|higher|above)|,? we changed))"
# A version that stands alone, and that only torch or a companion can have: 2.6.0+cpu.
TAGGED = r"(?mi)(?:^|\b(?:py)?torch[ =-]{1,3})'?(?P<value>2\.\d{1,2}\.\d\+(?:cpu|cu1\d\d|xpu|rocm[\d.]{2,6}\d))\b"
# In unsloth's banner, a toolkit that follows a number is torch's own CUDA.
TOOLKIT = r"(?i)(?<!\d\.\s)(?:cuda ?toolkit|nvcc)" + IS + CUDA
BARE_CUDA = WORD_START + r"cuda(?:(?:/cudnn)? version)?[ ]?[:=]? " + CUDA

OS_KEY = r"(?i)\b(?:OS|operating system|platform|system)(?: \(e\.g\.[^)\n]{0,30}\))?[\s:=|'\",]{1,6}"
SYSTEMS = {
    "windows": r"(?:Microsoft )?Win(?:dows|32| ?1[01])",
    "macos": r"mac ?OS|Mac OSX|darwin|OSX|Mac\b",
    "linux": r"Linux|Ubuntu|Debian|CentOS|Red Hat|RHEL|Rocky|Alma|Fedora|Arch|Amazon|Manjaro|Pop|\w*SUSE|NixOS|WSL",
}
# Where lines were joined, the system's name goes on with the next key.
NEXT_KEY = re.compile(r" (?:GCC|Libc|Python|CPU|GPU|PyTorch)\b")
DISTRIBUTION = r"\b(Ubuntu)[ -](\d\d\.\d\d)(?!\.\d-)|\b(Debian) GNU/Linux (\d{1,2})"
MAC = (
    r"(?i)\bApple (?:silicon|M\d|M.series)|\bMac ?(?:Book|mini|Studio)|\bM[1-5] ?(?:Pro|Max|Ultra|Mac)\b|\bMac M[1-5]\b"
)
DOCKER = (
    r"(?i)docker(?: run| exec|.compose|: | container| image| desktop)"
    r"|(?:in|inside|:) (?:a |the )?(?:docker|container)\b|\(container\)"
    r"|[-_]\d exited with code|Attaching to \S{1,60}[-_]\d"  # Compose
    r"|root@[\da-f]{12}:"  # a container's own prompt
)

# "GPU: 2x 4090", "Graphics card: RTX 3060"
GPU_BY_KEY = (
    r"(?i)\b(?:GPU|graphics|device|accelerator|hardware)s?(?: (?:card|model|name|type)s?)?"
    r"(?: and configuration)?[ :=|]{1,5}(?:\d{1,2} ?[x\u00d7*] ?)?(?=([^\n]{2,60}))"
)
# "my RTX5090 says"
GPU_BY_NAME = (
    r"(?i)\b(?=((?:GeForce|Tesla|Quadro|RTX|GTX|TITAN|Jetson|NVIDIA [A-Z]{1,2}\d|(?-i:[AHVPB][12]00\b))[^\n]{0,50}))"
)
# What stands before a GPU that an error wishes for, as in "Error: int8 requires an SM100/B200".
REQUIRED = (
    r"Error: [^\n]*(?:requires|supports|supported on|e\.g\b|such as)"
    r"(?:(?!\b(?i:got|found|your?|current|but|detected|this|device)\b)[^\n;])*\Z"
)
REACH = 300
AMD = (
    r"Radeon(?:\(TM\))? (?:RX|Pro|PRO|VII|\d{4})|\bRX ?\d{3,4}|\bgfx\d{3,4}|Instinct MI"
    r"|(?i:GPU[\w ]{0,30}: ?(?:AMD|ATI|Radeon)|\b[5679]\d[05]0 ?XTX?\b)"
)
INTEL_ARC = (
    r"\b(?:Arc(?:\(TM\))? (?:Pro )?|Intel |GPU: (?:\w{1,10} )?(?=A[357]\d0\b|B5[78]0\b))(?P<value>[AB])\d{2,3}\b"
)
NO_GPU = (
    r"(?i)\bGPU: (?:none|no\b|Apple)|\bno (?:NVIDIA|dedicated|discrete) GPU\b(?! (?:found|detected))"
    r"|\b(?:don.?t|do not|doesn.?t|does not) have an? (?:NVI?DIA |CUDA )?(?:GPU|graphics card)"
)
# Programs turn to these where there is no NVIDIA GPU.
WITHOUT_CUDA = r"(?i)\bUs(?:e|ing) DirectML\b|--(?:use-)?(?:directml|zluda)\b|\bprivateuseone:\d"
MOST_NAMES = 200

# What follows a variable's name: "=0", ": 0", "'] = '0'", or its value on the next line, as echo prints it.
ASSIGNED = r"""(?:['"]\])?(?:[ ]?=[ ]?|:[ ]|\n(?=/))("[^"\n]{0,200}"|'[^'\n]{0,200}'|[^\s`]{0,400})"""
# torch's "consider passing CUDA_LAUNCH_BLOCKING=1" does not mean that it is set.
ADVISED = r"(passing |setting |[Ss]et |pass |variable `?)?\b"
# Where that advice was translated, the name in its next sentence still shows it.
TRANSLATED_ADVICE = re.compile(r"(?s)CUDA_LAUNCH_BLOCKING.{0,80}?TORCH_USE_CUDA_DSA(?!=)")


def _versions(sheet: Sheet) -> None:
    sheet.take("torch.version", TORCH)
    sheet.at(Trust.GUESSED).take("torch.version", TAGGED)
    sheet.take("python.version", WORD_START + "c?python" + IS + PYTHON)
    sheet.mark(r"(?i)32.bit python|python[^\n]{0,60}32.bit|\b32 bit \(Intel\)", {"python.bits": 32})
    sheet.take("driver.version", r"(?i)\bdriver" + IS + DRIVER)
    sheet.take("torch.cuda", r"(?i)(?:torch cuda|(?:built|compiled) with cuda)" + IS + CUDA)
    sheet.take("toolkit.nvcc", TOOLKIT)
    # Which of the three CUDA versions a bare "CUDA 11.8" is, no one can tell. It only helps to guess the build.
    sheet.at(Trust.GUESSED).take("paste.presumed_cuda", BARE_CUDA)


def _system(sheet: Sheet) -> None:
    for system, names in SYSTEMS.items():
        if match := sheet.first(OS_KEY + rf"((?:{names})\b[^\n]{{0,60}})"):
            sheet.add(match, "machine.os", system)
            sheet.add(match, "machine.name", NEXT_KEY.split(match[1])[0].strip("'\", "))
    if match := sheet.first(DISTRIBUTION):
        sheet.add(match, "machine.distribution", (match[1] or match[3]).lower())
        sheet.add(match, "machine.distribution_version", match[2] or match[4])
        sheet.at(Trust.GUESSED).add(match, "machine.os", "linux")
    sheet.at(Trust.GUESSED).mark(MAC, {"machine.os": "macos"})
    sheet.at(Trust.REPORTED).mark(r"\bWSL ?2?\b|microsoft-standard", {"machine.wsl": True, "machine.os": "linux"})
    sheet.mark(r"(?i)\bJetson\b|\bJetPack\b|-tegra\b", {"machine.jetson": True, "machine.arch": "aarch64"})


def _container(sheet: Sheet) -> None:
    sheet.mark(r"(?i)bare.metal|(?:docker|container)\??: no\b", {"machine.container": "none"})
    sheet.mark(r"(?i)\bkubectl\b|\bkubernetes\b|\bk8s\b", {"machine.container": "kubernetes"})
    sheet.mark(r"(?i)\bapptainer\b|\bsingularity\b", {"machine.container": "apptainer"})
    sheet.mark(DOCKER, {"machine.container": "docker"})


def _is_only_required(match: re.Match[str]) -> bool:
    return bool(patterns.search(REQUIRED, match.string[max(0, match.start() - REACH) : match.start()]))


def _nvidia_gpu(sheet: Sheet, pattern: str) -> None:
    for match in islice(sheet.all(pattern), MOST_NAMES):
        gpu = gpu_names.recognise(match[1])
        # "GPU 0 has" and "device 210" are no models.
        if gpu and (not gpu["name"].isdigit() or ":" in match[0]) and not _is_only_required(match):
            sheet.add(match, "gpus", [gpu | {"index": 0}])
            return


def _gpus(sheet: Sheet) -> None:
    guess = sheet.at(Trust.GUESSED)
    _nvidia_gpu(sheet, GPU_BY_KEY)
    _nvidia_gpu(guess, GPU_BY_NAME)
    sheet.take("paste.compute_mode", r"(?i)compute mode ?: ?(?P<value>[\w.]{1,20}(?: Process)?)", compute_mode)
    guess.mark(AMD, {"machine.pci": [{"vendor": "1002", "device": ""}]})
    guess.take("paste.intel_gpu", INTEL_ARC, lambda series: f"Arc {series}-series")
    for pattern in (INTEL_ARC, r"(?i)\bGPU: (?:Intel|integrated)"):
        guess.mark(pattern, {"machine.pci": [{"vendor": "8086", "device": ""}]})
    for pattern in (NO_GPU, WITHOUT_CUDA):
        guess.mark(pattern, {"machine.pci": [], "paste.without_gpu": True})


def _variables(sheet: Sheet) -> None:
    for name in resources.variables():
        for match in sheet.all(ADVISED + name + ASSIGNED):
            advice, value = match[1], match[2]
            if advice == "set ":  # cmd.exe keeps quotation marks as part of the value
                sheet.add(match, f"environment.{name}", value)
                break
            if not advice and not TRANSLATED_ADVICE.match(sheet.text.text, match.start()):
                sheet.add(match, f"environment.{name}", value.strip("'\""))
                break


def read(sheet: Sheet) -> None:
    _versions(sheet)
    sheet.mark(r"(?i)\bslow|\btakes? [^\n]{0,30}(?:minutes|long|forever)", {"paste.slow": True})
    _system(sheet)
    _container(sheet)
    _gpus(sheet)
    _variables(sheet)
