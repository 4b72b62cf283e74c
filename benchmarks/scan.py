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

from envdoctor.sources import scan
from envdoctor.sources.scan import analysis, files, source
from envdoctor.sources.scan.sieve import Sieve

PACKAGES = ("torch", "torchvision", "transformers", "timm", "lightning")


def only_parse(folder: str) -> tuple[float, int]:
    """The seconds, and the lines of the files that get through the sieve. Garbage collection is off, as in a scan."""
    seconds, sieved = 0.0, 0
    gc.disable()
    for found in files.find([folder]):
        with contextlib.suppress(source.Unreadable):
            if isinstance(found, files.File) and found.path.endswith(".py"):
                started = time.process_time()
                text = source.decode(files.read(found.path))
                source.parse(text)
                seconds += time.process_time() - started
                sieved += text.count("\n") if analysis.relevant([Sieve(text)]) else 0
    gc.enable()
    return seconds, sieved


def row(name: str, lines: float, sieved: float, scanning: float, parsing: float, findings: float) -> None:
    speed, ratio = lines / scanning, scanning / parsing
    print(f"{name:14}{lines:11,.0f}{sieved / lines:8.0%}{speed:11,.0f}{ratio:13.2f}{findings:10.0f}", flush=True)


def main() -> None:
    installed = [str(Path(spec.origin).parent) for name in PACKAGES if (spec := find_spec(name)) and spec.origin]
    print(f"{'':14}{'lines':>11}{'parsed':>8}{'lines/s':>11}{'vs parsing':>13}{'findings':>10}")
    totals = [0.0] * 5
    for folder in sys.argv[1:] or installed:
        parsing, sieved = only_parse(folder)
        started = time.process_time()
        read, observations = scan.survey([folder])
        figures = (read.lines, sieved, time.process_time() - started, parsing, len(observations))
        row(Path(folder).name, *figures)
        totals = [total + each for total, each in zip(totals, figures, strict=True)]
    row("all", *totals)


if __name__ == "__main__":
    main()
