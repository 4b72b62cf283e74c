"""The environment dumps of mmengine, detectron2, transformers, diffusers and ultralytics."""

from envdoctor.sources.paste import gpu_names
from envdoctor.sources.paste.notes import CUDA, PYTHON, RELEASE, Sheet, Trust, truth

GPU_LINES = (
    r"\bGPU (?P<indices>\d{1,2}(?:,\d{1,2}){0,15})'?[:,]? (?=(?P<name>[^\n]{2,60}))",  # mmengine, detectron2
    r"\bCUDA:(?P<indices>\d{1,2}) \((?=(?P<name>[^\n]{2,60}))",  # ultralytics
)


def read(sheet: Sheet) -> None:
    accelerator = r"PyTorch version \((?:GPU|accelerator)\?\): "
    sheet.take("torch.version", accelerator + RELEASE)
    sheet.take(
        "live.available", accelerator + r"\S{1,40} \((?P<value>True|False|CUDA|NA)\)", lambda w: w in ("True", "CUDA")
    )
    sheet.take("torch.version", r"Python-[\d.]{3,8} torch-" + RELEASE)
    sheet.take("python.version", r"Python-" + PYTHON + " torch-")
    sheet.mark(r"torch-\S{1,40} CUDA:\d", {"live.available": True})
    sheet.take("live.available", r"(?i)(?:CUDA|GPU) available'?[:,]? (?P<value>True|False|Yes|No)\b", truth)
    sheet.take("toolkit.nvcc", r"CUDA compiler:? CUDA " + CUDA)
    for pattern in GPU_LINES:
        gpus = {}
        found = [(match, gpu) for match in sheet.all(pattern) if (gpu := gpu_names.recognise(match["name"]))]
        for match, gpu in found[:64]:
            gpus.update({int(index): gpu | {"index": int(index)} for index in match["indices"].split(",")})
        if found:
            sheet.at(Trust.STATED).add(found[0][0], "gpus", [gpus[index] for index in sorted(gpus)])
