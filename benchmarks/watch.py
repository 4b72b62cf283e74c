"""What `envdoctor run` costs a program: time on steps of 8 ms, and memory over a million steps.

Usage: python benchmarks/watch.py [--python PYTHON_WITH_TORCH] [options] [time] [memory]
The steps use the GPU if there is one. Without, the simulator exercises that code: tests/gpusim/gpusim a100 -- ...

Watched and unwatched copies of one program stay alive and take turns at short bursts of steps, so that whatever else
the machine does falls on all alike. There are several of each, because two processes differ by a percent or two.
That would drown the cost, so by default a step is two layers and then a sleep, as if for a GPU: what the watcher does
in a step does not depend on the layers. With --layers 0 the whole step is computing.
"""

import argparse
import contextlib
import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

STEP_S, BURST, WARM_UP = 0.008, 32, 3
BURSTS = """
import sys, time, torch
torch.set_num_threads(1)
training, burst, layers, wait = sys.argv[1] == "training", int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4])
device = "cuda" if torch.cuda.is_available() else "cpu"
blocks = [torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.LayerNorm(64), torch.nn.GELU()) for _ in range(layers)]
model = torch.nn.Sequential(*blocks).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6) if training else None
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*torch.randn(2, 8 * burst, 8, 64)), batch_size=8)
torch.set_grad_enabled(training)
for _ in sys.stdin:
    wall, processor = time.perf_counter(), time.process_time()
    for inputs, targets in loader:
        loss = torch.nn.functional.mse_loss(model(inputs.to(device)), targets.to(device))
        if optimizer:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()
        time.sleep(wait)
    print((time.perf_counter() - wall) / burst, (time.process_time() - processor) / burst, flush=True)
"""
MANY_STEPS = """
import os, sys, torch
torch.set_num_threads(1)
steps, device = int(sys.argv[1]), "cuda" if torch.cuda.is_available() else "cpu"
class Numbered(torch.utils.data.IterableDataset):
    def __iter__(self):
        return (torch.full([64], float(number)) for number in range(steps))
def mib(pid):
    return int(open(f"/proc/{pid}/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
model = torch.nn.Linear(64, 1).to(device).requires_grad_(False)
optimizer = torch.optim.SGD(model.parameters(), lr=0)
for step, batch in enumerate(torch.utils.data.DataLoader(Numbered(), batch_size=None), 1):
    model(batch.to(device))
    optimizer.step()
    if step in (steps // 100, steps // 10, steps):
        records = os.scandir(os.environ["PYTHONPATH"].split(os.pathsep)[0])
        print(step, mib(os.getpid()), mib(os.getppid()), sum(file.stat().st_size for file in records) / 2**20)
"""


def watched(report: Path) -> list[str]:
    return [sys.executable, "-m", "envdoctor", "run", "--output", str(report), "--"]


def steps_in(report: Path) -> int:
    """Returns the steps that a report counts, so that a watcher that saw nothing does not pass for cheap."""
    return int(json.loads(report.read_text())["facts"]["run"]["loops"][0]["steps"])


@contextlib.contextmanager
def bursts(command: list[str]) -> Iterator[Iterator[tuple[float, float]]]:
    """Starts a program. Each item then runs one burst, and is the wall and the processor time of a step."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:

        def run() -> Iterator[tuple[float, float]]:
            assert process.stdin and process.stdout
            while process.stdin.write("\n"):
                wall, processor = map(float, process.stdout.readline().split())
                yield wall, processor

        yield run()


def step_of(python: str, mode: str, layers: int | None) -> list[str]:
    """Returns the command whose layers and wait make a step of 8 ms. With 0 for `layers`, it is all layers."""
    program = [python, "-c", BURSTS, mode, str(BURST)]
    with bursts([*program, str(layers or 20), "0"]) as times:
        seconds = statistics.median(next(times)[1] for _ in range(7))
    if layers:
        return [*program, str(layers), str(max(0, STEP_S - seconds))]
    return [*program, str(max(1, round(20 * STEP_S / seconds))), "0"]


def take_turns(commands: list[list[str]], rounds: int) -> list[list[tuple[float, float]]]:
    """Returns, for each round after the warm-up, the times of every command's burst. Their order varies."""
    generator = random.Random(0)
    results = []
    with contextlib.ExitStack() as stack:
        running = [stack.enter_context(bursts(command)) for command in commands]
        for _ in range(WARM_UP + rounds):
            order = generator.sample(range(len(commands)), len(commands))
            times = {number: next(running[number]) for number in order}
            results.append([times[number] for number in sorted(times)])
    return results[WARM_UP:]


def print_cost(clock: str, rounds: list[list[float]]) -> None:
    """Prints what watching adds, from the step times of each round, in which unwatched and watched copies alternate."""
    # Each burst is held against the others of its round.
    usual = [statistics.median(times) for times in rounds]
    excess = []
    for times_of_a_copy in zip(*rounds, strict=True):
        # A mean, since the watcher does some things only now and then.
        excess.append(statistics.mean(times_of_a_copy) - statistics.mean(usual))
    alone, seen = excess[::2], excess[1::2]
    added = statistics.mean(seen) - statistics.mean(alone)
    error = math.sqrt((statistics.variance(alone) + statistics.variance(seen)) / len(alone))
    print(
        f"  {clock:9} {statistics.median(usual) * 1e3:.1f} ms a step; watching adds {added * 1e6:.0f} us, "
        f"{added / STEP_S:.1%} of 8 ms (standard error {error / STEP_S:.1%})"
    )


def time_cost(program: list[str], copies: int, rounds: int, folder: Path) -> None:
    reports = [folder / f"{number}.json" for number in range(copies)]
    commands = []
    for report in reports:
        commands += [program, [*watched(report), *program]]
    results = take_turns(commands, rounds)
    assert all(steps_in(report) == (WARM_UP + rounds) * BURST for report in reports)
    print_cost("wall", [[wall for wall, _ in times] for times in results])
    print_cost("processor", [[processor for _, processor in times] for times in results])


def memory_cost(python: str, steps: int, report: Path) -> None:
    command = [*watched(report), python, "-c", MANY_STEPS, str(steps)]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    assert steps_in(report) == steps
    print("memory, in MiB:    the program  envdoctor  records on disk")
    for step, program, own, disk in (map(float, line.split()) for line in lines):
        print(f"  {step:9,.0f} steps  {program:11.1f}  {own:9.1f}  {disk:15.2f}")
    print(f"  the report has {report.stat().st_size / 1024:.0f} KiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="time|memory", default=["time", "memory"])
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--copies", type=int, default=5, choices=range(2, 17), metavar="N")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for mode in ("training", "inference") if "time" in options.parts else ():
            program = step_of(options.python, mode, options.layers)
            print(f"{mode}: {program[-2]} layers and a wait of {float(program[-1]) * 1e3:.1f} ms")
            time_cost(program, options.copies, options.rounds, Path(folder))
        if "memory" in options.parts and sys.platform == "linux":
            memory_cost(options.python, options.steps, Path(folder, "report.json"))


if __name__ == "__main__":
    main()
