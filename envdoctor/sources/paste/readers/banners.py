"""What applications print as they start. A log may hold several starts, of which the last is the one that failed."""

from envdoctor.sources.paste import gpu_names
from envdoctor.sources.paste.notes import CUDA, PYTHON, RELEASE, Sheet, Trust

# ComfyUI and Forge: "pytorch version: 2.6.0+cu126", then "Device: cuda:0 NVIDIA GeForce MX130 : cudaMallocAsync".
COMFYUI_TORCH = "pytorch version: " + RELEASE
COMFYUI_DEVICE = r"(?:Device|Name): cuda(?::\d)? (?P<name>[^\n:]{2,60}?) ?: (?:cudaMallocAsync|native)"
# "Python-3.10.12 torch-2.4.1+cu121 CUDA:0 (NVIDIA L40S, 45589MiB)", or with "CPU" in place of the GPU.
ULTRALYTICS = r"Python-(?P<python>3[\d.]{2,7}) torch-" + RELEASE + r"(?: (?P<device>CUDA:\d|CPU|MPS))?"
ULTRALYTICS_GPU = r"\bCUDA:\d{1,2} \((?=(?P<name>[^\n]{2,60}))"
# In unsloth's, "CUDA" is the GPU's capability, and "CUDA Toolkit" is torch's own CUDA.
UNSLOTH_TORCH = r"(?:Pyt|T)orch: " + RELEASE + r"\. CUDA ?[:=] ?(?P<capability>\d{1,2}\.\d)\. CUDA Toolkit"
UNSLOTH_CUDA = r"\d\. CUDA Toolkit ?[:=] ?" + CUDA
UNSLOTH_GPU = r"(?:/\||GPU:) (?P<name>[^\n:|]{2,60}?)\. (?:Num GPUs|Max memory)"
# LLaMA-Factory adds "(GPU)" to the version if CUDA is available.
LLAMA_FACTORY = r"llamafactory`? version[\s\S]{1,400}?PyTorch version: \S{1,40}(?P<device> \([GN]PU\))?"
# The launcher of the Stable Diffusion web UI and its forks.
LAUNCHER_PYTHON = r"(?m)^Python " + PYTHON + r" \((?:tags|main)"


def _gpu(sheet: Sheet, pattern: str) -> None:
    match = sheet.last(pattern)
    gpu = match and gpu_names.describe(match["name"])
    if match and gpu:
        sheet.at(Trust.STATED).add(match, "gpus", [gpu | {"index": 0}])


def _comfyui(sheet: Sheet) -> None:
    if match := sheet.last(COMFYUI_TORCH):
        sheet.add(match, "torch.version", match["value"])
    _gpu(sheet, COMFYUI_DEVICE)
    sheet.at(Trust.STATED).mark(COMFYUI_DEVICE, {"live.available": True})
    sheet.at(Trust.STATED).mark(r"\bOS: (?:nt|win32)\b", {"machine.os": "windows"})


def _ultralytics(sheet: Sheet) -> None:
    if match := sheet.last(ULTRALYTICS):
        sheet.add(match, "torch.version", match["value"])
        sheet.add(match, "python.version", match["python"])
        if (match["device"] or "").startswith("CUDA"):
            sheet.add(match, "live.available", True)
    _gpu(sheet, ULTRALYTICS_GPU)
    sheet.mark(r"\nCPU [^\n]{1,80}\n(?:(?:CPUs|GPUs?) [^\n]{1,40}\n){0,3}CUDA None", {"live.available": False})


def _unsloth(sheet: Sheet) -> None:
    if match := sheet.last(UNSLOTH_TORCH):
        sheet.add(match, "torch.version", match["value"])
        sheet.add(match, "capability", match["capability"])
        sheet.add(match, "live.available", True)
        sheet.take("torch.cuda", UNSLOTH_CUDA)
        _gpu(sheet, UNSLOTH_GPU)


def read(sheet: Sheet) -> None:
    _comfyui(sheet)
    _ultralytics(sheet)
    _unsloth(sheet)
    if match := sheet.last(LLAMA_FACTORY):
        sheet.add(match, "live.available", bool(match["device"]))
    if match := sheet.last(LAUNCHER_PYTHON):
        sheet.add(match, "python.version", match["value"])
