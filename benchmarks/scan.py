"""Shows what scan gains by not parsing what cannot matter: its CPU time against that of only parsing every file.

Usage: python benchmarks/scan.py [FOLDER...]

By default it reads whichever of torch, torchvision, transformers, timm and lightning are installed.
"""

import contextlib
import gc
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from envdoctor.sources import scan
from envdoctor.sources.scan import files, source

PACKAGES = ("torch", "torchvision", "transformers", "timm", "lightning")


class Measurement(NamedTuple):
    """The size of some code, the seconds that scanning and parsing it take, and its findings."""

    lines: int
    scanning: float
    parsing: float
    findings: int


def seconds_to_parse(folder: str) -> float:
    """Times reading and parsing every Python file. Garbage collection is off, as in a scan."""
    paths = [found.path for found in files.find([folder]) if found.path.endswith(".py")]
    gc.disable()
    started = time.process_time()
    for path in paths:
        with contextlib.suppress(source.Unreadable):
            source.parse(source.decode(files.read(path)))
    seconds = time.process_time() - started
    gc.enable()
    return seconds


def measure(folder: str) -> Measurement:
    parsing = seconds_to_parse(folder)
    started = time.process_time()
    read, observations = scan.survey([folder])
    return Measurement(read.lines, time.process_time() - started, parsing, len(observations))


def show(name: str, measurements: list[Measurement]) -> None:
    lines, scanning, parsing, findings = map(sum, zip(*measurements, strict=True))
    print(f"{name:20}{lines:11,}{lines / scanning:11,.0f}{scanning / parsing:13.2f}{findings:10}", flush=True)


def installed_folders() -> list[str]:
    folders = []
    for name in PACKAGES:
        spec = find_spec(name)
        if spec and spec.origin:
            folders.append(str(Path(spec.origin).parent))
    return folders


def main() -> None:
    print(f"{'':20}{'lines':>11}{'lines/s':>11}{'vs parsing':>13}{'findings':>10}")
    measurements = []
    for folder in sys.argv[1:] or installed_folders():
        measurements.append(measure(folder))
        show(Path(folder).name, measurements[-1:])
    show("all", measurements)


if __name__ == "__main__":
    main()
