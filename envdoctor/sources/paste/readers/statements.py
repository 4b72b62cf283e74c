"""Plain `Key: value` lines, and the same facts in a sentence."""

import re

from envdoctor.base import resources
from envdoctor.sources.paste import gpu_names
from envdoctor.sources.paste.notes import CUDA, DRIVER, PYTHON, RELEASE, Sheet, Trust
from envdoctor.sources.paste.readers.nvidia_smi import compute_mode

# From a key to its value, as in "PyTorch Version (e.g., 1.0): v1.3", "'PyTorch', '1.3'" or "| torch | 1.3 |".
IS = r"(?: ?version)?(?: \(e\.g\.[^)\n]{0,30}\))?(?: is)?[\s:=|'\"`,]{1,6}v?"
SYSTEMS = {
    "windows": r"(?:Microsoft )?Win(?:dows|32| ?1[01])",
    "macos": r"mac ?OS|Mac OSX|darwin|OSX",
    "linux": r"Linux|Ubuntu|Debian|CentOS|Red Hat|RHEL|Rocky|Alma|Fedora|Arch|Amazon|Manjaro|Pop|\w*SUSE|NixOS|WSL",
}
GPU_KEY = (
    r"(?i)\b(?:GPU|graphics|device|accelerator|hardware)s?(?: (?:card|model|name|type)s?)?"
    r"(?: and configuration)?[ :=|]{1,5}(?:\d{1,2} ?[x\u00d7*] ?)?"
)
GPU_WORD = (
    r"(?i)\b(?=((?:GeForce|Tesla|Quadro|RTX|GTX|TITAN|Jetson|NVIDIA [A-Z]{1,2}\d|(?-i:[AHVPB][12]00\b))[^\n]{0,50}))"
)
AMD = (
    r"Radeon(?:\(TM\))? (?:RX|Pro|PRO|VII|\d{4})|\bRX ?\d{3,4}|\bgfx\d{3,4}|Instinct MI"
    r"|(?i:GPU[\w ]{0,30}: ?(?:AMD|ATI|Radeon))"
)
OS_KEY = r"(?i)\b(?:OS|operating system|platform|system)(?: \(e\.g\.[^)\n]{0,30}\))?[\s:=|'\",]{1,6}"
ASSIGNED = r"""(?:['"]\])?(?:[ ]?=[ ]?|:[ ]|\n(?=/))("[^"\n]{0,200}"|'[^'\n]{0,200}'|[^\s`]{0,400})"""


def _system(sheet: Sheet) -> None:
    for system, names in SYSTEMS.items():
        if match := sheet.first(OS_KEY + rf"((?:{names})\b[^\n]{{0,60}})"):
            sheet.add(match, "machine.os", system)
            # A joined line goes on with the next key.
            sheet.add(
                match, "machine.name", re.split(r" (?:GCC|Libc|Python|CPU|GPU|PyTorch)\b", match[1])[0].strip("'\", ")
            )
    if match := sheet.first(r"\b(Ubuntu) (\d\d\.\d\d)(?!\.\d-)|\b(Debian) GNU/Linux (\d{1,2})"):
        sheet.add(match, "machine.distribution", (match[1] or match[3]).lower())
        sheet.add(match, "machine.distribution_version", match[2] or match[4])
        sheet.at(Trust.GUESSED).add(match, "machine.os", "linux")
    sheet.at(Trust.REPORTED).mark(r"\bWSL ?2?\b|microsoft-standard", {"machine.wsl": True, "machine.os": "linux"})
    sheet.mark(r"(?i)\bJetson\b|\bJetPack\b|-tegra\b", {"machine.jetson": True, "machine.arch": "aarch64"})
    sheet.mark(r"(?i)bare.metal|(?:docker|container)\??: no\b", {"machine.container": "none"})
    sheet.mark(r"(?i)\bkubectl\b|\bkubernetes\b|\bk8s\b", {"machine.container": "kubernetes"})
    sheet.mark(r"(?i)\bapptainer\b|\bsingularity\b", {"machine.container": "apptainer"})
    sheet.mark(
        r"(?i)docker(?: run| exec|.compose|: | container| image| desktop)"
        r"|(?:in|inside|:) (?:a |the )?(?:docker|container)\b|"
        r"\(container\)|[-_]\d exited with code|Attaching to \S{1,60}[-_]\d|root@[\da-f]{12}:",
        {"machine.container": "docker"},
    )


def _gpus(sheet: Sheet) -> None:
    for trust, pattern in ((Trust.STATED, GPU_KEY + r"(?=([^\n]{2,60}))"), (Trust.GUESSED, GPU_WORD)):
        for match in list(sheet.all(pattern))[:200]:
            # "GPU 0 has" and "device 210" are no models.
            if (gpu := gpu_names.recognise(match[1])) and (not gpu["name"].isdigit() or ":" in match[0]):
                sheet.at(trust).add(match, "gpus", [gpu | {"index": 0}])
                break
    sheet.take("paste.compute_mode", r"(?i)compute mode ?: ?(?P<value>[\w.]{1,20}(?: Process)?)", compute_mode)
    guess = sheet.at(Trust.GUESSED)
    guess.mark(AMD, {"machine.pci": [{"vendor": "1002", "device": ""}]})
    guess.mark(r"(?i)\bGPU: (?:Intel|integrated)", {"machine.pci": [{"vendor": "8086", "device": ""}]})
    guess.mark(r"(?i)\bGPU: (?:none|no\b|Apple)|\bno (?:NVIDIA|dedicated|discrete) GPU\b", {"machine.pci": []})


def _variables(sheet: Sheet) -> None:
    for name in resources.variables():
        # torch's "consider passing CUDA_LAUNCH_BLOCKING=1" does not mean that it is set.
        for match in sheet.all(rf"(passing |setting |[Ss]et |pass )?\b{name}" + ASSIGNED):
            if not match[1] or match[1] == "set ":
                sheet.add(match, f"environment.{name}", match[2] if match[1] else match[2].strip("'\""))
                break


def read(sheet: Sheet) -> None:
    sheet.take(
        "torch.version",
        r"(?i)(?<![\w./-])(?:py)?torch(?: ?version|(?=[ ]?:)|(?<=pytorch))"
        + IS
        + RELEASE
        + r"(?! with CUDA \d{4}| ?(?:py\d|cuda\d|cpu_))",
    )
    for name in ("torchvision", "torchaudio", "numpy"):
        sheet.at(Trust.LISTED).take(
            f"packages.{name}.version", rf"(?i)(?<![\w./-]){name}(?: version)?'?[:,] '?" + RELEASE
        )
    sheet.take("python.version", r"(?i)(?<![\w./-])c?python" + IS + PYTHON)
    sheet.mark(r"(?i)32.bit python|python[^\n]{0,60}32.bit|\b32 bit \(Intel\)", {"python.bits": 32})
    sheet.take("driver.version", r"(?i)\bdriver" + IS + DRIVER)
    sheet.take("torch.cuda", r"(?i)(?:torch cuda|(?:built|compiled) with cuda)" + IS + CUDA)
    sheet.take("toolkit.nvcc", r"(?i)(?:cuda ?toolkit|nvcc)" + IS + CUDA)
    # Which of the three CUDA versions a bare "CUDA 11.8" is, no one can tell. It only helps to guess the build.
    sheet.at(Trust.GUESSED).take("paste.presumed_cuda", r"(?i)(?<![\w./-])cuda(?:/cudnn version)?[ ]?[:=]? " + CUDA)
    sheet.mark(r"(?i)\bslow|\btakes? [^\n]{0,30}(?:minutes|long|forever)", {"paste.slow": True})
    _system(sheet)
    _gpus(sheet)
    _variables(sheet)
