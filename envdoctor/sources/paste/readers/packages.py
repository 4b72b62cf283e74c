"""Lists and install logs of pip, uv and conda."""

import re

from envdoctor.sources.paste.notes import CUDA, RELEASE, Sheet, Trust

# Most telling first. A requirement, such as torch>=2.0, says nothing of what is installed.
FORMS = (
    r"Successfully installed (?:\S{1,80} ){0,400}?NAME-" + RELEASE,
    r"Name: NAME Version: " + RELEASE,
    r"(?:\[pip3?\]|\+|Installing) NAME(?:==| \()" + RELEASE,
    r"already satisfied: NAME\b[^\n]{0,400}? \(" + RELEASE + r"\)",
    r"but you have NAME " + RELEASE,
    r"(?i)(?<![\w./-])NAME (?:✅ )?" + RELEASE + r"(?! ?(?:requires|depends|with CUDA \d{4}))",
    r"(?m)^ ?NAME==" + RELEASE,
)
# How pip, uv and poetry name the release that they could not install.
WANTED = (
    r"(?:(?:requirement|distribution found for|no version of|Distribution) `?torch==|candidates for torch \("
    r"|dependency: torch>=(?=[\d.]{3,8}, <[\d.]{3,8}\+))"
)


def read(sheet: Sheet) -> None:
    for name in ("torch", "torchvision", "torchaudio", "numpy"):
        for form in FORMS:
            found = list(sheet.all(form.replace("NAME", name)))
            if found:  # in a log, the last install counts
                sheet.add(found[-1], f"packages.{name}.version", found[-1]["value"])
    sheet.mark(r"Successfully installed (\S{1,80} ){0,400}?torch-\d", {"packages.torch.installer": "pip"})
    sheet.mark(r"\btorch-[\d.]{5,8}-cp\w{1,5}-\w{1,8}-manylinux", {"packages.torch.installer": "pip"})
    sheet.mark(r"\btorch \S{1,30} pypi_0", {"packages.torch.installer": "pip"})
    sheet.mark(r"\+ torch==\d", {"packages.torch.installer": "uv"})

    if match := sheet.first(
        r"(?i)(?<![\w-])pytorch[: =-]{1,4}" + RELEASE + r"[ =-]{1,3}(?P<build>(?:py\d|cuda\d|cpu_|gpu_)[\w.]{1,60})"
    ):
        sheet.add(match, "packages.torch.version", match["value"])
        sheet.at(Trust.STATED).add(match, "packages.torch.installer", "conda")
        sheet.add(
            match,
            "python.conda.forge",
            True if re.match(r" {1,40}conda-forge", match.string[match.end() :][:60]) else None,
        )
        cuda = re.search(r"cuda(\d\d|9|8)\.?(\d)", match["build"])
        sheet.add(match, "conda.cuda", f"{cuda[1]}.{cuda[2]}" if cuda else "none" if "cpu" in match["build"] else None)
    sheet.at(Trust.GUESSED).take("conda.cuda", r"pytorch-cuda[ =]{1,3}" + CUDA)

    if match := sheet.first(WANTED + RELEASE):
        sheet.add(match, "paste.wanted_torch", match["value"])
    elif match := sheet.first(r"install [^\n]{0,80}?\btorch==" + RELEASE):
        sheet.at(Trust.GUESSED).add(match, "packages.torch.version", match["value"])
