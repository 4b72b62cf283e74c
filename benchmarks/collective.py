"""Holds bench-collective against a bare torch.distributed script, against a limited link, and against 1,024 machines.

Usage: python benchmarks/collective.py [--python PYTHON_WITH_TORCH] [--rounds N] [PART...]
The parts are `bare`, `link` and `scale`. `bare` uses NCCL if there are two GPUs or more, and otherwise gloo.
`link` needs root, for tests/netlab.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
HOSTS = ["--via", "on node1", "--via", "on node2", "--via", "on node3"]
LINK_MBITS = 400
# What anyone would write: warm up, meet, and time a row of all-reduces.
BARE = """
import sys, time, torch, torch.distributed as dist

def main(rank, ranks, size, backend, meeting):
    torch.set_num_threads(1)
    dist.init_process_group(backend, init_method=meeting, rank=rank, world_size=ranks)
    tensor = torch.zeros(size // 4, device=f"cuda:{rank}" if backend == "nccl" else "cpu")
    for count in (3, 20):
        started = time.perf_counter()
        for _ in range(count):
            dist.all_reduce(tensor)
        tensor[0].item()
    if rank == 0:
        print(size * count / (time.perf_counter() - started) / 1e9 * 2 * (ranks - 1) / ranks)
    dist.barrier()
    dist.destroy_process_group()

if __name__ == "__main__":
    ranks, size = int(sys.argv[1]), int(sys.argv[2])
    torch.multiprocessing.spawn(main, (ranks, size, *sys.argv[3:]), ranks)
"""


def envdoctor(python: str, *flags: str, inside: tuple[str, ...] = ()) -> tuple[dict[str, Any], float]:
    """Returns the report, and the seconds that the command took beyond its slowest import of torch."""
    command = [*inside, sys.executable, "-m", "envdoctor", "bench-collective", "--json", "--python", python, *flags]
    started = time.perf_counter()
    report = json.loads(subprocess.run(command, capture_output=True).stdout)
    seconds = time.perf_counter() - started
    imports = []
    for machine in report.get("machines") or [{"report": report}]:
        imports += [stage["seconds"] for stage in machine["report"]["facts"]["stages"] if stage["name"] == "import"]
    return report, seconds - max(imports)


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} (from {min(values):.2f} to {max(values):.2f} in {len(values)})"


def against_a_bare_script(python: str, rounds: int) -> None:
    gpus = int(subprocess.check_output([python, "-c", "import torch; print(torch.cuda.device_count())"]))
    backend = "nccl" if gpus > 1 else "gloo"
    ratios, times = [], []
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "bare.py")
        script.write_text(BARE)
        for number in range(rounds):
            report, seconds = envdoctor(python, "--backend", backend)
            result = report["collective"]
            meeting = Path(folder, f"store{number}").as_uri()
            command = [python, str(script), str(result["ranks"]), str(result["bytes"]), result["backend"], meeting]
            # In one session, as envdoctor's ranks are: Linux shares a busy processor out by sessions.
            printed = subprocess.check_output(command, text=True, start_new_session=True)
            ratios.append(result["bus_gbps"] / float(printed.split()[-1]))
            times.append(seconds)
    print(f"{result['ranks']} ranks over {result['backend']} on this machine")
    print(f"  bus bandwidth, over that of the bare script: {spread(ratios)}")
    print(f"  seconds beyond the import: {spread(times)}")


def across_hosts(python: str, rounds: int) -> None:
    netlab = ("bash", str(ROOT / "tests/netlab/netlab"))
    times, ratios, alarms, named = [], [], 0, 0
    for _ in range(rounds):
        report, seconds = envdoctor(python, "--backend", "gloo", *HOSTS, inside=(*netlab, "--"))
        times.append(seconds)
        alarms += report["verdict"] != "ok"
        slow = (*netlab, f"slow-link={LINK_MBITS}mbit", "--")
        report, _ = envdoctor(python, "--backend", "gloo", "--no-redact", *HOSTS, inside=slow)
        ratios.append(report["collective"]["bus_gbps"] / (LINK_MBITS / 8000))
        named += any((found["id"], found["machines"]) == ("link-slow", ["node3"]) for found in report["findings"])
    print("3 ranks over gloo on netlab's three hosts")
    print(f"  healthy, seconds beyond the import: {spread(times)}; {alarms} false alarms")
    print(f"  one link at {LINK_MBITS} Mbit/s, bus bandwidth over that: {spread(ratios)}; named {named} times")


def at_scale(_python: str, _rounds: int) -> None:
    sys.path.insert(0, str(ROOT))
    simulation = import_module("tests.sources.collective.simulation")
    faults: dict[str, dict[str, Any]] = {
        "hang": {"faults": [simulation.Fault("check", across=True)]},
        "are slow": {"gbps": 5.0},
    }
    print("Simulated machines of 8 GPUs, of which 3 are at fault")
    for trouble, change in faults.items():
        for size in (16, 128, 1024):
            bad = (0, size // 2, size - 1)
            hosts = [simulation.Host(gpus=8, **change if position in bad else {}) for position in range(size)]
            started = time.process_time()
            machines, crew = simulation.gather(hosts, timeout=600)
            fleet = simulation.diagnosed(machines)
            right = sorted(fleet.findings[0].machines) == sorted(map(simulation.name, bad))
            print(
                f"  {size:5} machines, 3 {trouble}: {'named' if right else 'MISSED'} in {len(fleet.collective.rounds)} "
                f"rounds; largest order {crew.largest_order_bytes / 1000:.0f} kB; "
                f"{time.process_time() - started:.1f} s of processor time, with the simulation's own"
            )


PARTS = {"bare": against_a_bare_script, "link": across_hosts, "scale": at_scale}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    for name in options.parts:
        PARTS[name](options.python, options.rounds)


if __name__ == "__main__":
    main()
