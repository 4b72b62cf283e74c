"""A benchmark in words and rows, shared by the terminal, Markdown and HTML."""

from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.model.benchmark import Benchmark, Spread

PHASES = {
    "import": "import torch",
    "context": "driver and context",
    "first_kernel": "first kernel",
    "first_transfer": "first transfer",
    "warm_transfer": "warm transfer",
}
CURVES = {
    "h2d_pageable": "pageable, up",
    "h2d_pinned": "pinned, up",
    "d2h_pageable": "pageable, down",
    "d2h_pinned": "pinned, down",
    "host": "within host memory",
}
WAYS = {"pinned": "pinned, non-blocking", "flat": "one flat buffer", "half": "half precision"}
RECIPES = {
    "pinned": [
        "for t in [*model.parameters(), *model.buffers()]:",
        "    t.data = t.data.pin_memory()  # once",
        "model.to(DEVICE, non_blocking=True)",
    ],
    "flat": [
        "ts = [*model.parameters(), *model.buffers()]",
        "ts = [t for t in ts if t.dtype == ts[0].dtype]",
        "flat = torch.cat([t.data.flatten() for t in ts])  # once",
        "for t, part in zip(ts, flat.to(DEVICE).split([t.numel() for t in ts])):",
        "    t.data = part.view_as(t)",
        "model.to(DEVICE)  # the tensors of other types",
    ],
    "half": ["model.half()  # once; this changes the model's precision", "model.to(DEVICE)"],
}


class Bar(NamedTuple):
    label: str
    seconds: float
    text: str


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.1f} s"
    value, unit = (seconds * 1e3, "ms") if seconds >= 1e-3 else (seconds * 1e6, "us")
    return f"{value:.{1 if value < 9.95 else 0}f} {unit}"


def size(count: int) -> str:
    """Of a copy, which is a power of two."""
    return f"{count >> 20} MiB" if count >= 1 << 20 else f"{count >> 10} KiB"


def rate(gbps: float) -> str:
    return f"{gbps:.{2 if gbps < 1 else 1}f}"


def _repeated(seconds: Spread) -> str:
    if seconds.samples == 1:
        return f"{duration(seconds.median)} (once)"
    span = f"{duration(seconds.low)} to {duration(seconds.high)} in {seconds.samples}"
    return f"{duration(seconds.median)} ({span}{', noisy' * seconds.noisy})"


def title(result: Benchmark) -> str:
    device = (
        f"{result.device} ({result.name})" if result.name else "the CPU" if result.device == "cpu" else result.device
    )
    if not (model := result.model):
        return f"On {device}"
    weight = f"{model.bytes / 1e9:.1f} GB" if model.bytes >= 1e9 else f"{model.bytes / 1e6:.3g} MB"
    return f"{model.name}, {weight} in {model.tensors} tensor{'s' * (model.tensors != 1)}, on {device}"


def phases(result: Benchmark) -> list[Bar]:
    bars = [
        Bar(label, result.seconds[name], duration(result.seconds[name]))
        for name, label in PHASES.items()
        if name in result.seconds and not (result.device == "cpu" and name in ("context", "first_kernel"))
    ]
    if result.warm_transfer:
        bars[-1] = bars[-1]._replace(text=_repeated(result.warm_transfer))
    if stall := result.stalled:
        bars.append(
            Bar(
                PHASES.get(stall.phase, stall.phase.replace("_", " ")),
                stall.seconds,
                f"over {duration(stall.seconds)}, unfinished",
            )
        )
    return bars


def reading(result: Benchmark) -> Iterator[str]:
    """Where the time goes, and what it should be."""
    cold = {name: value for name, value in result.seconds.items() if name not in ("import", "warm_transfer")}
    if "first_transfer" in cold and result.device != "cpu":
        longest, total = max(cold, key=cold.__getitem__), sum(cold.values())
        share = f"{cold[longest] / total:.0%}" if total else "all"
        yield f"After the import, the first .to() takes {duration(total)}: {share} of it for the {PHASES[longest]}."
    expected = result.expected_seconds
    if "at_measured_rate" in expected:
        floor = f" The link alone allows {duration(expected['at_link_limit'])}." if "at_link_limit" in expected else ""
        due = duration(expected["at_measured_rate"])
        yield f"At the rate and latency below, a warm transfer should take about {due}.{floor}"


def bandwidth_title(result: Benchmark) -> str:
    link = (
        f"; PCIe gen {result.link.gen} x{result.link.width} carries {rate(result.gbps['link_limit'])}"
        if result.link
        else ""
    )
    return "GB/s by size of copy" + ("" if result.device == "cpu" else ", up to the device and down") + link


def bandwidth(result: Benchmark) -> tuple[list[str], dict[int, list[float | None]]]:
    """The names of the curves, and their rates at each size."""
    names = [name for name in CURVES if name in result.curves]
    rates = [{point.bytes: point.gbps for point in result.curves[name]} for name in names]
    return names, {count: [each.get(count) for each in rates] for count in sorted({n for each in rates for n in each})}


def alternatives(result: Benchmark) -> list[Bar]:
    ways = [
        Bar(
            WAYS.get(way.name, way.name),
            way.seconds.median,
            f"{duration(way.seconds.median)}, {way.speedup:.1f}x; set-up {duration(way.setup)}"
            + "; noisy" * way.seconds.noisy,
        )
        for way in result.alternatives
    ]
    plain = result.seconds.get("warm_transfer", 0)
    return [Bar("plain .to()", plain, duration(plain)), *ways] if ways else []


def advice(result: Benchmark) -> tuple[str, list[str]]:
    """What the comparison comes to, and the lines that the winner takes."""
    way = next((each for each in result.alternatives if each.name == result.fastest and each.name in RECIPES), None)
    if way is None:
        return "None is clearly faster here than the plain call.", []
    saved = result.seconds["warm_transfer"] - way.seconds.median
    moves = int(way.setup / saved) + 1
    pays = "even for one move" if moves == 1 else f"once the same weights are moved {moves} times"
    lines = [line.replace("DEVICE", repr(result.device)) for line in RECIPES[way.name]]
    return f"Fastest here: {WAYS[way.name]}. Counting its set-up, it pays {pays}:", lines


def peers(result: Benchmark) -> str | None:
    states = {True: "", False: " (CORRUPTED)", None: "no answer"}
    parts = [
        f"{each.to} {rate(each.gbps) + ' GB/s' if each.gbps else ''}{states[each.intact]}" for each in result.peers
    ]
    verified = ", data verified" if all(each.intact for each in result.peers) else ""
    return f"Copies to other GPUs{verified}: {', '.join(parts)}" if parts else None


def table(result: Benchmark) -> list[list[str]]:
    """The chart in figures, with its heading first."""
    names, rows = bandwidth(result)
    return [
        ["Size", *(CURVES[name] for name in names)],
        *([size(count), *(rate(each) if each else "" for each in rates)] for count, rates in rows.items()),
        ["latency", *(duration(result.latency_us[name] / 1e6) for name in names)],
    ]
