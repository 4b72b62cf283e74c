"""The environment dumps of mmengine, detectron2, SGLang, transformers and diffusers."""

from typing import Any

from envdoctor.sources.paste import gpu_names
from envdoctor.sources.paste.notes import CUDA, RELEASE, Sheet, Trust, truth

# "GPU 0,1: NVIDIA A10"
GPU_LINE = r"\bGPU (?P<indices>\d{1,2}(?:,\d{1,2}){0,15})'?[:,]? (?=(?P<name>[^\n]{2,60}))"
# Hugging Face's: "PyTorch version (GPU?): 2.1.0+cpu (False)"
HUGGING_FACE = r"PyTorch version \((?:GPU|accelerator)\?\): "
HUGGING_FACE_DEVICE = HUGGING_FACE + r"\S{1,40} \((?P<value>True|False|CUDA|NA)\)"
AVAILABLE = r"(?i)(?:CUDA|GPU) (?:is )?available\??'?[:,]? (?P<value>True|False|Yes|No)\b"
MOST_GPUS = 64


def _gpus(sheet: Sheet) -> None:
    gpus: dict[int, dict[str, Any]] = {}
    first = None
    for match in sheet.all(GPU_LINE):
        gpu = gpu_names.recognise(match["name"])
        if gpu and len(gpus) < MOST_GPUS:
            first = first or match
            for index in map(int, match["indices"].split(",")):
                gpus[index] = gpu | {"index": index}
    if first:
        sheet.at(Trust.STATED).add(first, "gpus", [gpus[index] for index in sorted(gpus)])


def read(sheet: Sheet) -> None:
    sheet.take("torch.version", HUGGING_FACE + RELEASE)
    sheet.take("live.available", HUGGING_FACE_DEVICE, lambda word: word in ("True", "CUDA"))
    sheet.take("live.available", AVAILABLE, truth)
    sheet.take("toolkit.nvcc", r"CUDA compiler:? CUDA " + CUDA)
    _gpus(sheet)
