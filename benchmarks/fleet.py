"""Times `envdoctor diff` on 1,000 and on 10,000 tickets, and prints how the time grows.

Usage: python benchmarks/fleet.py [--ticket FILE] [--sizes N ...] [--rounds N]
The tickets are variations of one: by default, what `envdoctor --json --no-redact` says of this machine.
With no GPU, run it under the simulator: tests/gpusim/gpusim a100 gpu_count=8 -- python benchmarks/fleet.py
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import msgspec

from envdoctor.model.facts import Facts
from envdoctor.redact.facts import redacted

ENVDOCTOR = [sys.executable, "-m", "envdoctor"]


def vary(ticket: dict[str, Any], number: int, chance: random.Random) -> None:
    """No two are the same, and one in twenty has a fault or an oddity."""
    facts = ticket["facts"]
    if not ticket["redacted"]:
        facts["machine"]["hostname"] = f"gpu{number:05}"
    for stage in facts["stages"]:
        stage["seconds"] = round(stage["seconds"] * chance.uniform(0.5, 1), 4)
    for gpu in facts.get("gpus", []):
        gpu["temperature_c"] = chance.randrange(30, 60)
    oddity = chance.randrange(60)
    if oddity == 0:
        facts["driver"]["version"] = f"580.{chance.randrange(66, 99)}.01"
    elif oddity == 1:
        facts.setdefault("environment", {})["CUDA_LAUNCH_BLOCKING"] = "1"
    elif oddity == 2:
        for device in facts.get("live", {}).get("devices", [])[-1:]:
            device.update(link={"gen": 1, "width": 1, "max_gen": 4, "max_width": 16}, copy_gbps=0.2)


def write(folder: Path, template: dict[str, Any], count: int) -> None:
    folder.mkdir()
    chance, text = random.Random(0), json.dumps(template)
    for number in range(count):
        vary(ticket := json.loads(text), number, chance)
        (folder / f"{number:05}.json").write_bytes(msgspec.json.format(msgspec.json.encode(ticket), indent=2))


def seconds(command: list[str]) -> tuple[float, float]:
    """On the clock, and of processor time in all its processes."""
    before, started = os.times(), time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ticket", type=Path, help="a JSON ticket that is not redacted")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    check = [*ENVDOCTOR, "--json", "--no-redact"]
    private = json.loads(
        options.ticket.read_bytes() if options.ticket else subprocess.run(check, stdout=subprocess.PIPE).stdout
    )
    public = private | {
        "redacted": True,
        "facts": msgspec.to_builtins(redacted(msgspec.convert(private["facts"], Facts))),
    }
    print(
        f"Tickets of {len(private['facts'].get('gpus', []))} GPUs and {len(json.dumps(private, indent=2)) // 1000} kB"
    )
    for label, template, forms in (("tickets", public, ("text", "json")), ("--no-redact tickets", private, ("json",))):
        with tempfile.TemporaryDirectory() as temporary:
            for size in options.sizes:
                write(Path(temporary, str(size)), template, size)
            for form in forms:
                commands = [[*ENVDOCTOR, "diff", f"{temporary}/{size}", "--format", form] for size in options.sizes]
                rounds = [[seconds(argv) for argv in commands] for _ in range(options.rounds)]
                for at, size in enumerate(options.sizes):
                    clock, processor = (statistics.median(timings[at][kind] for timings in rounds) for kind in (0, 1))
                    growth = statistics.median(timings[at][1] / timings[0][1] for timings in rounds)
                    times = f"{clock:5.1f} s, {processor:5.1f} s of processor time"
                    print(f"{size:6} {label:19} as {form}: {times}, {growth:4.1f} x that of {options.sizes[0]}")


if __name__ == "__main__":
    main()
