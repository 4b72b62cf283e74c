"""Times envdoctor against bare torch and collect_env, in turns within one run, and prints the ratios.

Usage: python benchmarks/startup.py [--python PYTHON_WITH_TORCH] [--stack PYTHON_WITH_VLLM] [--rounds N]
With no GPU, run it under the simulator: tests/gpusim/gpusim a100 -- python benchmarks/startup.py
"""

import argparse
import contextlib
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

# The least that any program must do to prove that the GPU works.
KERNELS = """
import torch
x = torch.ones(1, 8, 8, 8).cuda()
torch.nn.functional.conv2d(x @ x + 1, x)
torch.cuda.synchronize()
"""


def seconds(command: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def tree_kb(pid: int) -> int:
    """The proportional set size of a process and its descendants, which counts a shared page once."""
    total = 0
    with contextlib.suppress(OSError):
        total += sum(map(int, re.findall(r"(?m)^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())))
        for task in Path(f"/proc/{pid}/task").iterdir():
            total += sum(tree_kb(int(child)) for child in (task / "children").read_text().split())
    return total


def peak_mb(command: list[str]) -> float:
    """Sampled in a run of its own, since sampling takes a core."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, tree_kb(process.pid))
    return peak * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--stack", help="the interpreter of a large environment, such as vLLM's, to time as well")
    options = parser.parse_args()
    envdoctor = str(Path(sys.executable).with_name("envdoctor"))
    check = [envdoctor, "check", "--python", options.python]
    commands = {
        "import torch": [options.python, "-c", "import torch"],
        "check --quick": [*check, "--quick"],
        "bare kernels": [options.python, "-c", KERNELS],
        "check": check,
        "collect_env": [options.python, "-W", "ignore", "-m", "torch.utils.collect_env"],
    }
    pairs = [
        ("check --quick", "import torch"),
        ("check", "bare kernels"),
        ("check --quick", "collect_env"),
        ("check", "collect_env"),
    ]
    if options.stack:
        commands["its import torch"] = [options.stack, "-c", "import torch"]
        commands["stack --quick"] = [envdoctor, "check", "--quick", "--python", options.stack]
        pairs.append(("stack --quick", "its import torch"))
    # The first round only warms the disk cache.
    rounds = [{name: seconds(argv) for name, argv in commands.items()} for _ in range(options.rounds + 1)][1:]
    for name, baseline in pairs:
        ratios = [timings[name] / timings[baseline] for timings in rounds]
        print(
            f"{name:14} {statistics.median(ratios):.2f} x {baseline:16} (from {min(ratios):.2f} to {max(ratios):.2f})"
        )
    if sys.platform == "linux":
        peak = max(peak_mb(commands["check --quick"]) for _ in range(3))
        print(f"check --quick  {peak:.0f} MB at most, in all its processes together")


if __name__ == "__main__":
    main()
