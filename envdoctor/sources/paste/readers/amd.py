"""AMD's GPUs, by their names and by the targets that collect_env, rocminfo and rocBLAS print."""

from envdoctor.knowledge import tables
from envdoctor.sources.paste.notes import Sheet

TARGET = r"(?:Graphics \(|\w \(|GPU arch ?: ?|Name: {1,30}|AMD arch: |gcnArchName=.)(gfx\d{2,4}[0-9a-f]?)\b"


def read(sheet: Sheet) -> None:
    named = [(sheet.first(model.pattern), model.target) for model in tables.amd_models().values() if model.pattern]
    found = [(match, target) for match, target in named if match]
    # An override changes the target that is printed, but not the name.
    if not found and not sheet.first("HSA_OVERRIDE_GFX_VERSION"):
        found = [(match, match[1]) for match in list(sheet.all(TARGET))[:16]]
    if found:
        targets = dict.fromkeys(target for _, target in found)
        sheet.add(found[0][0], "amd.gpus", [{"target": target} for target in targets])
    sheet.mark(r"HIP error: |No HIP GPUs are|\bc10_hip\.dll", {"torch.backend": "rocm"})
