"""lspci, lshw and dmesg."""

from envdoctor.sources.paste import gpu_names
from envdoctor.sources.paste.notes import DRIVER, Sheet, Trust

VENDORS = {"NVIDIA": "10de", "Advanced Micro": "1002", "AMD": "1002", "Intel": "8086"}
DEVICE = (
    r"(?:VGA compatible|3D|Display) controller(?: \[\d{4}\])?: (?=([^\n]{1,160}))|vendor: (?=((?:NVIDIA|Intel) Corp))"
)


def read(sheet: Sheet) -> None:
    holder = sheet.first(r"(?:Kernel driver in use: |driver=)(nouveau|vfio-pci)")
    found = [(match, match[1] or match[2]) for match in sheet.all(DEVICE)][:64]
    vendors = [
        next((code for name, code in VENDORS.items() if name.lower() in text[:40].lower()), "") for _, text in found
    ]
    if found:
        driver = holder[1] if holder else None
        sheet.add(
            found[0][0], "machine.pci", [{"vendor": vendor, "device": "", "driver": driver} for vendor in vendors]
        )
    if match := sheet.first(
        r"\b(?:G|TU|AD)[A-Z]?\d{2,3}\w{0,4} \[((?:GeForce|Tesla|Quadro|RTX|TITAN|[A-Z]\d)[^\]\n]{0,60})\]"
    ):
        gpu = gpu_names.describe(match[1])
        sheet.at(Trust.STATED).add(match, "gpus", gpu and [gpu | {"index": 0}])

    sheet.take("driver.module.version", r"this kernel module has the version " + DRIVER)
    sheet.take("driver.module.version", r"NVRM(?: version)?: [^\n]{0,60}Kernel Module (?:for \w{1,10} )?" + DRIVER)
    if lines := list(
        sheet.all(r"NVRM: (?:Xid \([^)\n]{1,30}\): \d{1,3}|[^\n]{0,60}(?:fallen off the bus|RmInitAdapter failed))")
    ):
        sheet.add(lines[0], "driver.log", list(dict.fromkeys(" ".join(match[0].split()) for match in lines))[:5])
    sheet.mark(r"SecureBoot enabled", {"machine.secure_boot": True})
