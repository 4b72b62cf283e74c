"""Times explain on an ordinary paste, and then on 100 MB against 10 MB of three kinds of text. Not for Windows.

Usage: python benchmarks/pastes.py
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

REPORT = """PyTorch version: 2.14.1+cu130
CUDA used to build PyTorch: 13.0
OS: Ubuntu 22.04.4 LTS (x86_64)
Python version: 3.12.5 (64-bit runtime)
GPU models and configuration: GPU 0: NVIDIA GeForce GTX 1080 Ti
Nvidia driver version: 580.95.05
"""
ENVDOCTOR = Path(sys.executable).with_name("envdoctor")
# What envdoctor costs before any of its own code runs.
LIBRARIES = "import click, msgspec, packaging.specifiers, rich.console"
RANDOM = random.Random(0)
KINDS: dict[str, Callable[[], str]] = {
    "a training log": lambda: f"step {RANDOM.randrange(10**6)} loss {RANDOM.random():.4f} on cuda:0\n",
    "no two lines alike": lambda: f"warning: cuda kernel {RANDOM.randbytes(12).hex()} was slow\n",
    "one line": lambda: f"torch {RANDOM.randbytes(4).hex()} GPU: ",
}


def explain(path: Path) -> tuple[float, float]:
    """Seconds, and the peak memory in MB."""
    started = time.perf_counter()
    with subprocess.Popen([ENVDOCTOR, "explain", path], stdout=subprocess.PIPE) as process:
        assert process.stdout and b"gpu-too-old" in process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def libraries() -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", LIBRARIES], check=True)
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "paste.txt")
        path.write_text(REPORT)
        rounds = [(explain(path)[0], libraries()) for _ in range(31)]
        seconds = statistics.median(ours for ours, _ in rounds)
        ratio = statistics.median(ours / theirs for ours, theirs in rounds)
        print(f"an ordinary paste: {seconds:.2f} s, or {ratio:.1f} times importing envdoctor's libraries")
        for kind, piece in KINDS.items():
            results = []
            for size in (10**7, 10**8):
                with path.open("w") as file:
                    written = 0
                    while written < size:
                        written += file.write(piece())
                    file.write(REPORT)
                results.append(explain(path))
            (short, small), (long, large) = results
            print(
                f"{kind}: {short:.1f} s and {small:.0f} MB, then {long / short:.1f} and {large / small:.1f} times that"
            )


if __name__ == "__main__":
    main()
