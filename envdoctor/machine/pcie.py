"""The PCIe link that a GPU's copies are held against."""

import re

from envdoctor.machine.patient import Patient
from envdoctor.model.facts import Gpu, Link

LANE_GBPS = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.56}
# Grace reaches its GPU through NVLink-C2C, and Tegra shares its memory with it.
WITHOUT_PCIE = re.compile(r"GH\d00|GB\d0|Orin|Thor|Xavier")
# Clouds put gen 5 GPUs behind such a link: a healthy AWS p5 copies 14.2 GB/s. It stands in for links that are hidden.
NARROWEST_USUAL_UPLINK = Link(3, 16)
LAPTOP = re.compile(r"Laptop|Max-Q Design|\bMX ?\d{3}|\d{3}MX?\b")


def rate(link: Link) -> float:
    return LANE_GBPS.get(link.gen or 0, 0) * (link.width or 0)


def best_link(gpu: Gpu, link: Link) -> Link:
    """Returns what the link could run at. A laptop's GPU is soldered to fewer lanes than its chip has."""
    return Link(link.max_gen, link.width if LAPTOP.search(gpu.name or "") else link.max_width)


def on_pcie(patient: Patient, gpu: Gpu) -> bool:
    return not (patient.facts.machine.jetson or patient.shares_memory(gpu) or WITHOUT_PCIE.search(gpu.name or ""))


def link(patient: Patient, gpu: Gpu) -> Link | None:
    """Returns the link under load, if it is the limit. Virtual machines report links that copies then outrun."""
    trial = patient.trial(gpu)
    if not trial or not trial.link or not on_pcie(patient, gpu):
        return None
    return trial.link if rate(trial.link) and (trial.copy_gbps or 0) <= 1.1 * rate(trial.link) else None


def uplinks(patient: Patient, gpu: Gpu) -> list[Link] | None:
    """Returns the links between the GPU's own and the processor, or None where they cannot be seen."""
    for device in patient.facts.machine.pci or []:
        if device.bus_id and device.bus_id == gpu.bus_id:
            return device.uplinks
    return None


def narrowest(patient: Patient, gpu: Gpu, own: Link) -> Link:
    """Returns the link that limits copies between the GPU and the processor."""
    above = uplinks(patient, gpu)
    return min([own, *([NARROWEST_USUAL_UPLINK] if above is None else above)], key=rate)
