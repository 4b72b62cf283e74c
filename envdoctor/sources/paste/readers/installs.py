"""What an installer could not find, or could not compile."""

import re

from envdoctor.base.versions import normalised, numbers
from envdoctor.model.facts.pasted import Offer
from envdoctor.sources.paste import owners
from envdoctor.sources.paste.notes import RELEASE, VERSION, Sheet, Trust
from envdoctor.sources.paste.readers.packages import NAME

# How pip, uv and poetry name the release that they could not install.
WANTED = (
    r"(?:(?:requirement|distribution found for|no version of|Distribution) `?torch==|candidates for torch \("
    r"|dependency: torch>=(?=[\d.]{3,8}, <[\d.]{3,8}\+))" + RELEASE
)
UNAVAILABLE = (
    r"(?:satisfies the requirement|No matching distribution found for) " + NAME + r"(?![\w.-])(?P<pin>[<>=~])?"
)
# The first and last release that pip could have had instead.
OFFERED = r"requirement torch(?![\w-])\S{0,40} \(from versions: (\d[\w.+]{2,40})(?:,[^)]{0,6000}?(\d[\w.+]{2,40}))??\)"
# The package that was being compiled when pip or uv gave up.
BUILDING = (
    r"(?:Failed building (?:wheel|editable) for|Failed to build(?: installable wheels[^\n(]{0,60}\()?) ?[`']?" + NAME,
    r"(?:Building (?:wheel|editable)|setup\.py install) for " + NAME + r"[^\n]{0,40}(?:error|did not run)",
    r"Could not build wheels for " + NAME,
    r"ninja: error: '\S{0,80}pip-install-\w{1,12}[/\\](?P<name>[A-Za-z][\w-]{1,40})_[\da-f]{32}",
    r"error while trying to install package\.\s[^\w\n]{0,12}" + NAME,
    r"(?:Installing|Updating) " + NAME + r" \([^)\n]{1,60}\): Failed",  # poetry
    r"Collecting " + NAME + r"(?![\w+-])(?:(?!Collecting)[\s\S]){0,1500}?(?:\.\.\. error|subprocess-exited-with-error)",
    # The folder in which pip unpacks it.
    r'File "[^"\n]{0,200}pip-install-\w{1,12}[/\\](?P<name>[A-Za-z][\w-]{1,40}?)(?:_[\da-f]{32})?[/\\]setup\.py',
)
# A pin or a lower bound, and the releases that pip found.
OFFER = r"the requirement [\w-]{2,40}(?:==|>=?|~=)" + VERSION + r"[^\n]{0,300}?\(from versions: (\d[^)]{1,9000})"
OTHER_INDEX = r"(?:\s-i|\s--index-url|Looking in indexes:)[ =]https://\S{1,80}/whl\S{0,80}(?<!,)(?!\S)(?!\s--extra)"
FOR_A_BUILD = r"pip subprocess to install backend dependencies"
SOURCE_ARCHIVE = r"(?:Using cached|Downloading) " + NAME + r"-\d[\w.]{1,30}\.tar\.gz"
INSTALL_FAILED = r"subprocess-exited-with-error|metadata-generation-failed|Couldn.t install requirements"


def _package(name: str, sheet: Sheet) -> str:
    return owners.by_any_name(name, sheet.known) or normalised(name)


def _offer(sheet: Sheet) -> None:
    match = sheet.first(OFFER)
    offered = sorted(re.findall(r"\b\d[\w.+]{0,40}\w", match[2]), key=numbers) if match else []
    if not match or not offered:
        return
    wanted = match["value"]
    nearest = next((version for version in offered if numbers(version) >= numbers(wanted)), offered[-1])
    ignored = sheet.first(rf"\b{re.escape(wanted)} Requires-Python [^;\n]{{0,40}}?>= ?(3\.\d{{1,2}})")
    sheet.add(match, "paste.offer", Offer(wanted, offered[0], nearest, offered[-1], ignored[1] if ignored else None))


def _not_found(sheet: Sheet) -> None:
    if match := sheet.first(WANTED):
        sheet.add(match, "paste.wanted_torch", match["value"])
    elif match := sheet.first(r"install [^\n]{0,80}?\btorch==" + RELEASE):
        sheet.at(Trust.GUESSED).add(match, "packages.torch.version", match["value"])
    if match := sheet.first(OFFERED):
        sheet.add(match, "paste.offered_torch", [match[1], match[2] or match[1]])
    if (match := sheet.first(UNAVAILABLE)) and match["name"] != "torch":
        sheet.add(match, "paste.unavailable", _package(match["name"], sheet))
        sheet.add(match, "paste.unavailable_release", bool(match["pin"]))
        sheet.mark(FOR_A_BUILD, {"paste.for_a_build": True})
        sheet.mark(OTHER_INDEX, {"paste.other_index": True})
        _offer(sheet)


def _not_compiled(sheet: Sheet) -> None:
    for pattern in BUILDING:
        if match := sheet.first(pattern):
            sheet.add(match, "paste.building", _package(match["name"], sheet))
    archive = sheet.last(SOURCE_ARCHIVE)
    if archive and sheet.first(INSTALL_FAILED) and "Collecting" not in sheet.text.text[archive.end() :]:
        sheet.add(archive, "paste.building", _package(archive["name"], sheet))


def read(sheet: Sheet) -> None:
    _not_found(sheet)
    _not_compiled(sheet)
