"""The versions of known packages, from the lists and install logs of pip, uv and conda, and from dumps."""

import re
from collections.abc import Iterator

from envdoctor.base.versions import normalised
from envdoctor.knowledge import providers
from envdoctor.sources.paste import owners
from envdoctor.sources.paste.notes import CUDA, RELEASE, VERSION, Sheet, Trust

NAME = r"(?<![\w./\\-])(?P<name>[A-Za-z][\w-]{1,40})"
# Most telling first. A requirement, such as torch>=2.0, says nothing of what is installed.
FORMS = (
    rf"Name: {NAME} Version: {VERSION}",  # pip show
    rf"(?:\[pip3?\]|\+|Installing) {NAME}(?:==| \(){VERSION}",  # collect_env, uv and poetry
    rf"already satisfied: {NAME}[^\n]{{0,400}}? \({VERSION}\)",
    rf"but you have {NAME} {VERSION}",
    rf"{NAME}`?(?: [Vv]ersion)?'? ?(?:[:,]| =) '?v?{VERSION}",  # "xformers version: 0.0.29", "vLLM: 0.9.1"
    rf"{NAME} (?:✅ )?{VERSION}(?! ?(?:requires|depends|with CUDA \d{{4}}|or (?:later|newer|higher)|and above))",
    rf"(?m)^ ?{NAME}=={VERSION}",  # pip freeze
)
INSTALLED = r"Successfully installed ((?:\S{1,80}-\d\S{0,40}\s){1,400})"
# On Windows, a wheel of torch without a tag is PyPI's, which is for the CPU.
WINDOWS_WHEEL = r"\btorch-(?P<value>[12]\.\d{1,2}\.\d)-cp\w{1,5}-\w{1,8}-win_amd64\.whl(?! is not a supported)"
# A line of `conda list`, or of its plan: "pytorch 2.0.1 py3.10_cuda11.8_cudnn8.7.0_0 pytorch".
CONDA_TORCH = (
    r"(?i)(?<![\w-])pytorch[: =-]{1,4}" + RELEASE + r"[ =-]{1,3}(?P<build>(?:py\d|cuda\d|cpu_|gpu_)[\w.]{1,60})"
    r"(?P<forge> conda-forge)?"
)
CONDA_CUDA = re.compile(r"cuda(\d\d|9|8)\.?(\d)")


def _versions(sheet: Sheet) -> Iterator[tuple[re.Match[str], str, str]]:
    """Yields names and versions, the most telling first. In a log, the last install counts."""
    for match in reversed(list(sheet.all(INSTALLED))):
        for word in match[1].split():
            if wheel := re.fullmatch(rf"{NAME}-{VERSION}", word):
                yield match, wheel["name"], wheel["value"]
    for form in FORMS:
        for match in reversed(list(sheet.all(form))):
            yield match, match["name"], match["value"]


def _lacking(sheet: Sheet) -> dict[str, str]:
    """Returns the distribution of the library that lacks a name, under each name that a list may give it."""
    lack = sheet.notes.get("paste.lack")
    provider = providers.of_module((lack.owner if lack else sheet.notes.get("paste.missing_module")) or "")
    if not provider:
        return {}
    return {normalised(name): normalised(provider.name) for name in (provider.module, provider.name)}


def _installed(sheet: Sheet) -> None:
    seen, lacking = set(), _lacking(sheet)
    for match, name, version in _versions(sheet):
        package = None if name in seen else owners.by_any_name(name, sheet.known) or lacking.get(normalised(name))
        if package == "torch" and not re.fullmatch(RELEASE, version):
            continue
        seen.add(name)
        if package:
            sheet.add(match, f"packages.{package}.version", version)
    # collect_env lists every package that has "torch" in its name.
    sheet.mark(r"\[pip3?\] torch==|\bPackage Version\b", {"paste.lists_packages": True})


def _installer(sheet: Sheet) -> None:
    sheet.mark(r"Successfully installed (\S{1,80} ){0,400}?torch-\d", {"packages.torch.installer": "pip"})
    sheet.mark(r"\btorch-[\d.]{5,8}-cp\w{1,5}-\w{1,8}-manylinux", {"packages.torch.installer": "pip"})
    if match := sheet.last(WINDOWS_WHEEL):
        sheet.at(Trust.GUESSED).add(match, "packages.torch.version", match["value"] + "+cpu")
        sheet.at(Trust.GUESSED).add(match, "machine.os", "windows")
    sheet.mark(r"\btorch \S{1,30} pypi_0", {"packages.torch.installer": "pip"})
    sheet.mark(r"\+ torch==\d", {"packages.torch.installer": "uv"})


def _conda(sheet: Sheet) -> None:
    if match := sheet.first(CONDA_TORCH):
        sheet.add(match, "packages.torch.version", match["value"])
        sheet.at(Trust.STATED).add(match, "packages.torch.installer", "conda")
        if match["forge"]:
            sheet.add(match, "python.conda.forge", True)
        if cuda := CONDA_CUDA.search(match["build"]):
            sheet.add(match, "conda.cuda", f"{cuda[1]}.{cuda[2]}")
        elif "cpu" in match["build"]:
            sheet.add(match, "conda.cuda", "none")
    sheet.at(Trust.GUESSED).take("conda.cuda", r"pytorch-cuda[ =]{1,3}" + CUDA)


def read(sheet: Sheet) -> None:
    _installed(sheet)
    _installer(sheet)
    _conda(sheet)
