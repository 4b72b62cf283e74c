"""What bench-transfer measured on one device."""

from envdoctor.base.text import counted
from envdoctor.model.benchmark import Benchmark, Spread
from envdoctor.render.document import Bandwidth, Bar, Bars, Block, Code, Curve, Prose, Section
from envdoctor.render.units import duration, rate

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


def _title(result: Benchmark) -> str:
    device = "the CPU" if result.device == "cpu" else result.device
    if result.name:
        device = f"{result.device} ({result.name})"
    if not (model := result.model):
        return f"On {device}"
    weight = f"{model.bytes / 1e9:.1f} GB" if model.bytes >= 1e9 else f"{model.bytes / 1e6:.3g} MB"
    return f"{model.name}, {weight} in {counted(model.tensors, 'tensor')}, on {device}"


def _repeated(seconds: Spread) -> str:
    if seconds.samples == 1:
        return f"{duration(seconds.median)} (once)"
    span = f"{duration(seconds.low)} to {duration(seconds.high)} in {seconds.samples}"
    if seconds.noisy:
        span += ", noisy"
    return f"{duration(seconds.median)} ({span})"


def _phases(result: Benchmark) -> Bars:
    bars = []
    for name, label in PHASES.items():
        if name not in result.seconds or (result.device == "cpu" and name in ("context", "first_kernel")):
            continue
        text = duration(result.seconds[name])
        if name == "warm_transfer" and result.warm_transfer:
            text = _repeated(result.warm_transfer)
        bars.append(Bar(label, result.seconds[name], text))
    if stall := result.stalled:
        label = PHASES.get(stall.phase, stall.phase.replace("_", " "))
        bars.append(Bar(label, stall.seconds, f"over {duration(stall.seconds)}, unfinished"))
    return Bars("Phase", bars)


def _reading(result: Benchmark) -> list[str]:
    """Says where the time goes, and what it should be."""
    lines = []
    cold = {name: seconds for name, seconds in result.seconds.items() if name not in ("import", "warm_transfer")}
    if "first_transfer" in cold and result.device != "cpu":
        longest, total = max(cold, key=cold.__getitem__), sum(cold.values())
        share = f"{cold[longest] / total:.0%}" if total else "all"
        lines.append(
            f"After the import, the first .to() takes {duration(total)}: {share} of it for the {PHASES[longest]}."
        )
    expected = result.expected_seconds
    if "at_measured_rate" in expected:
        due = duration(expected["at_measured_rate"])
        lines.append(f"At the rate and latency below, a warm transfer should take about {due}.")
        if "at_link_limit" in expected:
            lines[-1] += f" The link alone allows {duration(expected['at_link_limit'])}."
    return lines


def _bandwidth(result: Benchmark) -> Bandwidth:
    title = "GB/s by size of copy"
    if result.device != "cpu":
        title += ", up to the device and down"
    if link := result.link:
        title += f"; PCIe gen {link.gen} x{link.width} carries {rate(result.gbps['link_limit'])}"
    curves = []
    for name, label in CURVES.items():
        if name in result.curves:
            rates = {point.bytes: point.gbps for point in result.curves[name]}
            # Up and down often coincide, so one of them lets the other show through.
            curves.append(Curve(label, rates, result.latency_us[name] / 1e6, dashed=name.startswith("d2h")))
    return Bandwidth(title, curves, result.gbps.get("link_limit"))


def _peers(result: Benchmark) -> list[Block]:
    if not result.peers:
        return []
    states = {True: "", False: " (CORRUPTED)", None: "no answer"}
    parts = []
    for peer in result.peers:
        speed = f"{rate(peer.gbps)} GB/s" if peer.gbps else ""
        parts.append(f"{peer.to} {speed}{states[peer.intact]}")
    verified = ", data verified" if all(peer.intact for peer in result.peers) else ""
    return [Prose(f"Copies to other GPUs{verified}: {', '.join(parts)}")]


def _advice(result: Benchmark) -> list[Block]:
    """Says which way is fastest, with the lines that it takes."""
    for way in result.alternatives:
        if way.name == result.fastest and way.name in RECIPES:
            saved = result.seconds["warm_transfer"] - way.seconds.median
            moves = int(way.setup / saved) + 1
            pays = "even for one move" if moves == 1 else f"once the same weights are moved {moves} times"
            lines = [line.replace("DEVICE", repr(result.device)) for line in RECIPES[way.name]]
            return [
                Prose(f"Fastest here: {WAYS[way.name]}. Counting its set-up, it pays {pays}:"),
                Code(lines, "python"),
            ]
    return [Prose("None is clearly faster here than the plain call.")]


def _alternatives(result: Benchmark) -> Section:
    plain = result.seconds.get("warm_transfer", 0)
    bars = [Bar("plain .to()", plain, duration(plain))]
    for way in result.alternatives:
        text = f"{duration(way.seconds.median)}, {way.speedup:.1f}x; set-up {duration(way.setup)}"
        if way.seconds.noisy:
            text += "; noisy"
        bars.append(Bar(WAYS.get(way.name, way.name), way.seconds.median, text))
    return Section([Bars("Way", bars), *_advice(result)], "Other ways to move it")


def sections(result: Benchmark) -> list[Section]:
    phases: list[Block] = [_phases(result), *map(Prose, (*_reading(result), *result.notes))]
    if result.curves:
        chart = _bandwidth(result)
        found = [Section(phases, _title(result)), Section([chart, *_peers(result)], chart.title)]
    else:
        found = [Section([*phases, *_peers(result)], _title(result))]
    if result.alternatives:
        found.append(_alternatives(result))
    return found
