"""Pastes written for the tests, in the shapes of the real tools' output."""

from envdoctor import pipeline
from envdoctor.knowledge import rulebook
from envdoctor.sources import files


def explained(*texts, redact=False):
    named = [(f"file{at}", files.unwrap(text)) for at, text in enumerate(texts, 1)]
    return pipeline.explain(named, rulebook.builtin(), redact)


def _is_a_cause(found):
    return found.severity != "info" or (found.id == "not-environment" and not found.guess)


def causes(report):
    """Returns the ids of the findings that name a cause. A guess does not."""
    return [found.id for found in report.findings if _is_a_cause(found)]


def answers(report):
    """Returns the causes, or else the guess."""
    return causes(report) or [found.id for found in report.findings if found.guess]


def collect_env(
    torch="2.14.1+cu130", cuda="13.0", gpu="NVIDIA A100-SXM4-80GB", driver="580.95.05", available="True", more=""
):
    return f"""Collecting environment information...
PyTorch version: {torch}
CUDA used to build PyTorch: {cuda}

OS: Ubuntu 22.04.4 LTS (x86_64)
GCC version: (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0
Libc version: glibc-2.35

Python version: 3.12.5 (main, Aug  6 2024, 19:08:49) [GCC 11.4.0] (64-bit runtime)
Is CUDA available: {available}
CUDA runtime version: 11.8.89
GPU models and configuration: GPU 0: {gpu}
Nvidia driver version: {driver}
{more}"""


SMI = """+-----------------------------------------------------------------------------+
| NVIDIA-SMI 535.54.03    Driver Version: 535.54.03    CUDA Version: 12.2     |
|===============================+======================+======================|
|   0  NVIDIA GeForce RTX 3090 Off  | 00000000:01:00.0 Off |                  N/A |
| 30%   62C    P2   280W / 350W |  24000MiB / 24576MiB |     99%      Default |
"""
V100_2019 = "Tesla V100 - Driver 418.87.00\nCuda toolkit 10.1\nPyTorch 1.3.0\n"
NO_IMAGE = "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"
OOM = "CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 24.00 GiB total capacity; {0} GiB already allocated; 90.50 MiB free; {0} GiB reserved in total by PyTorch)"
PEERS = "Unidirectional P2P=Disabled Bandwidth Matrix (GB/s)\n D\\D 0 1\n 0 800.10 11.20\n 1 11.30 801.00\nUnidirectional P2P=Enabled Bandwidth (P2P Writes) Matrix (GB/s)\n D\\D 0 1\n 0 800.10 {0}\n 1 {0} 801.00\n"
SITE = "/env/lib/python3.10/site-packages"
