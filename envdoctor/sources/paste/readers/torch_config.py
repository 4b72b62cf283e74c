"""`torch.__config__.show()`, and what people print at a prompt."""

import re

from envdoctor.sources.paste.notes import CUDA, RELEASE, Sheet, truth

# Between a question and its answer: a closing bracket, a colon or arrow, a line break.
THEN = r"[\s)'\"`:=>#-]{1,12}(?:returns?|is|gives|Out\[\d+\]:)?[\s'\"`]{0,4}"
# Only a list that is seen to end is whole: one cut short would hide the newest architectures.
NVCC_FLAGS = r"NVCC architecture flags: ?((?:-gencode;arch=\w{1,14},code=\w{1,14};?\s?){1,40})\s*(?:\\n\s*)?- [A-Z]"
# What get_arch_list() returns.
ARCH_LIST = r"\[((?:\s?'(?:sm|compute)_\d{2,3}[af]?',?){1,40})\]"
# The False in torch's own error about deserialising is read with that error.
AVAILABLE = r"(?i)cuda\.is_available\(\)" + THEN + r"(?P<value>True|False)\b(?!\. If you are running)"
# The answer to `print(torch.__version__, torch.cuda.is_available())`, and its like.
PRINTED = r"print\(torch\.__version__[^\n]{0,200}\n" + RELEASE


def note_targets(sheet: Sheet, match: re.Match[str], text: str) -> None:
    """Notes the build's targets, from words such as sm_86 and compute_50."""
    for path, kind in (("torch.sass", "sm"), ("torch.ptx", "compute")):
        sheet.add(match, path, list(dict.fromkeys(re.findall(rf"\b{kind}_(\d{{2,3}}[af]?)\b", text))))


def read(sheet: Sheet) -> None:
    sheet.take("torch.cuda", r"- CUDA Runtime " + CUDA)
    if match := sheet.first(NVCC_FLAGS):
        note_targets(sheet, match, re.sub(r"arch=\w+", "", match[1]))
    if match := sheet.first(ARCH_LIST):
        note_targets(sheet, match, match[1])
    sheet.take("torch.version", r"torch\.__version__" + THEN + RELEASE)
    sheet.take("torch.version", PRINTED)
    sheet.take("torch.cuda", r"torch\.version\.cuda" + THEN + CUDA)
    sheet.mark(r"torch\.version\.cuda" + THEN + "None", {"torch.backend": "cpu"})
    sheet.take("live.available", AVAILABLE, truth)
