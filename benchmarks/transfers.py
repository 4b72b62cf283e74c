"""Shows how closely bench-transfer measures the rates that the simulator is set to.

Usage, on an idle machine and with the test environment active: python benchmarks/transfers.py
"""

import json
import subprocess
import sys
from pathlib import Path

SIMULATOR = Path(__file__).resolve().parents[1] / "tests/gpusim/gpusim"
# Low, so that the host's own copies keep up.
RATES = {"pinned": 1.0, "pageable": 0.6}


def main() -> None:
    settings = [f"{memory}_gbps={rate}" for memory, rate in RATES.items()]
    command = [sys.executable, "-m", "envdoctor", "bench-transfer", "--json", "--python", sys.executable]
    printed = subprocess.run(
        ["bash", SIMULATOR, "a100", "skip_copy_above_mib=16", *settings, "--", *command], capture_output=True
    ).stdout
    measured = json.loads(printed)["benchmarks"][0]["gbps"]
    for memory, rate in RATES.items():
        for way in ("h2d", "d2h"):
            print(f"{way} {memory}: {measured[f'{way}_{memory}'] / rate:.3f} times the setting")


if __name__ == "__main__":
    main()
