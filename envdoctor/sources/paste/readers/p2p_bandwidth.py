"""The p2pBandwidthLatencyTest of NVIDIA's samples."""

import re
from statistics import median

from envdoctor.sources.paste.notes import Sheet

MATRIX = r"Unidirectional P2P={} Bandwidth [^\n]{{0,20}}?Matrix \(GB/s\) D\\{{1,2}}D ([\d.\s]{{1,4000}})"


def _between_gpus(matrix: str) -> float | None:
    rates = sorted(map(float, re.findall(r"\d{1,5}\.\d{1,3}", matrix)))
    count = round(len(rates) ** 0.5)
    return round(median(rates[:-count]), 2) if count > 1 else None  # the fastest are the diagonal, within one GPU


def read(sheet: Sheet) -> None:
    for state, path in (("Disabled", "paste.peer_gbps_through_host"), ("Enabled", "paste.peer_gbps")):
        if match := sheet.first(MATRIX.format(state)):
            sheet.add(match, path, _between_gpus(match[1]))
