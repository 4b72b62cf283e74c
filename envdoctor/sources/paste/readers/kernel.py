"""lspci, lshw and dmesg."""

from itertools import islice

from envdoctor.sources.paste import gpu_names
from envdoctor.sources.paste.notes import DRIVER, Sheet, Trust

VENDORS = {"nvidia": "10de", "advanced micro": "1002", "amd": "1002", "intel": "8086"}
# lspci's "VGA compatible controller: NVIDIA Corporation GA102", or lshw's "vendor: NVIDIA Corporation".
DEVICE = (
    r"(?:VGA compatible|3D|Display) controller(?: \[\d{4}\])?: (?=([^\n]{1,160}))|vendor: (?=((?:NVIDIA|Intel) Corp))"
)
HOLDER = r"(?:Kernel driver in use: |driver=)(nouveau|vfio-pci)"
# "GA102 [GeForce RTX 3090]"
CHIP = r"\b(?:G|TU|AD)[A-Z]?\d{2,3}\w{0,4} \[((?:GeForce|Tesla|Quadro|RTX|TITAN|[A-Z]\d)[^\]\n]{0,60})\]"
FAULT = r"NVRM: (?:Xid \([^)\n]{1,30}\): \d{1,3}|[^\n]{0,60}(?:fallen off the bus|RmInitAdapter failed))"
MOST_DEVICES, MOST_FAULTS = 64, 5


def _vendor(description: str) -> str:
    for name, code in VENDORS.items():
        if name in description[:40].lower():
            return code
    return ""


def _bus(sheet: Sheet) -> None:
    holder = sheet.first(HOLDER)
    driver = holder[1] if holder else None
    if found := list(islice(sheet.all(DEVICE), MOST_DEVICES)):
        devices = [{"vendor": _vendor(match[1] or match[2]), "device": "", "driver": driver} for match in found]
        sheet.add(found[0], "machine.pci", devices)
    if (chip := sheet.first(CHIP)) and (gpu := gpu_names.describe(chip[1])):
        sheet.at(Trust.STATED).add(chip, "gpus", [gpu | {"index": 0}])


def _log(sheet: Sheet) -> None:
    sheet.take("driver.module.version", r"this kernel module has the version " + DRIVER)
    sheet.take("driver.module.version", r"NVRM(?: version)?: [^\n]{0,60}Kernel Module (?:for \w{1,10} )?" + DRIVER)
    if faults := list(sheet.all(FAULT)):
        lines = dict.fromkeys(" ".join(match[0].split()) for match in faults)
        sheet.add(faults[0], "driver.log", list(lines)[:MOST_FAULTS])
    sheet.mark(r"SecureBoot enabled", {"machine.secure_boot": True})


def read(sheet: Sheet) -> None:
    _bus(sheet)
    _log(sheet)
