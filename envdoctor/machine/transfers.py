"""From the raw samples of bench-transfer to its figures, and the PCIe link that they are held against."""

import re
from collections.abc import Iterator

from envdoctor.machine.hardware import ordinal_of
from envdoctor.machine.patient import OPTIONAL_STAGES, Patient
from envdoctor.model.benchmark import Benchmark, Peer, Point, Spread, Stall, Way
from envdoctor.model.facts import Copies, Gpu, Link, Measurement, Stage

LANE_GBPS = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.56}
# Grace reaches its GPU through NVLink-C2C, and Tegra shares its memory with it.
WITHOUT_PCIE = re.compile(r"GH\d00|GB\d0|Orin|Thor|Xavier")
LAPTOP = re.compile(r"Laptop|Max-Q Design|\bMX ?\d{3}|\d{3}MX?\b")
PHASES = {
    "context": "context",
    "kernel": "first_kernel",
    "first-transfer": "first_transfer",
    "warm-transfer": "warm_transfer",
}
LARGE_COPY = 16 << 20
WORTHWHILE = 1.1
BUSY_PERCENT = 10


def rate(link: Link) -> float:
    return LANE_GBPS.get(link.gen or 0, 0) * (link.width or 0)


def best_link(gpu: Gpu, link: Link) -> Link:
    """What it could run at. A laptop's GPU is soldered to fewer lanes than its chip has."""
    return Link(link.max_gen, link.width if LAPTOP.search(gpu.name or "") else link.max_width)


def _on_pcie(patient: Patient, gpu: Gpu) -> bool:
    return not (patient.facts.machine.jetson or patient.shares_memory(gpu) or WITHOUT_PCIE.search(gpu.name or ""))


def link(patient: Patient, gpu: Gpu) -> Link | None:
    """The link under load, where it is the yardstick. Virtual machines report links that copies then outrun."""
    trial = patient.trial(gpu)
    if not trial or not trial.link or not _on_pcie(patient, gpu):
        return None
    return trial.link if rate(trial.link) and (trial.copy_gbps or 0) <= 1.1 * rate(trial.link) else None


def spread(samples: list[float]) -> Spread:
    ordered, count = sorted(samples), len(samples)
    median = max((ordered[count // 2] + ordered[(count - 1) // 2]) / 2, 1e-9)
    middle = ordered[-1 - count // 4] - ordered[count // 4]
    return Spread(round(median, 9), ordered[0], ordered[-1], count, middle > median / 4)


def _point(size: int, samples: list[float]) -> Point:
    seconds = spread(samples)
    return Point(size, float(f"{size / seconds.median / 1e9:.4g}"), seconds)


def _curve(copies: list[Copies]) -> list[Point]:
    return [_point(each.bytes, each.seconds) for each in copies if each.seconds]


def _peak(points: list[Point]) -> Point:
    """Small copies show the latency and the processor's cache, not the link."""
    return max([each for each in points if each.bytes >= LARGE_COPY] or points[-1:], key=lambda each: each.gbps)


def _cold_phases(patient: Patient, raw: Measurement, stages: list[Stage]) -> dict[str, float]:
    passed = {
        each.name: each.seconds
        for each in (*filter(None, map(patient.stage, ("import", "available"))), *stages)
        if each.outcome == "ok"
    }
    seconds = {
        "import": passed.get("import"),
        "first_kernel": passed.get("kernel"),
        "first_transfer": raw.first_transfer,
    }
    if "context" in passed:  # the driver starts once, for the first device
        seconds["context"] = passed["context"] + (
            passed.get("available", 0) if raw is patient.facts.measurements[0] else 0
        )
    return {name: round(value, 6) for name in ("import", *PHASES.values()) if (value := seconds.get(name)) is not None}


def _notes(
    patient: Patient, raw: Measurement, gpu: Gpu | None, stages: list[Stage], result: Benchmark
) -> Iterator[str]:
    if raw.no_room:
        yield f"The model was not moved: {raw.no_room}."
    if not stages:
        yield "It is nearly full, and was left alone."
    if result.shared:
        yield "Others are using this GPU, so these figures may be worse than it can do."
    noisy = [name.replace("_", " ") for name, points in result.curves.items() if _peak(points).seconds.noisy]
    if result.warm_transfer and result.warm_transfer.noisy:
        noisy.insert(0, "the warm transfer")
    if noisy:
        yield f"Noisy: {', '.join(noisy)}. Run it again on a quiet machine, or with a higher --repeat."
    if gpu and result.curves and not _on_pcie(patient, gpu):
        yield "This GPU does not reach host memory through PCIe, so there is no link to hold the rates against."
    for stage in stages:
        if stage.name in OPTIONAL_STAGES and stage.outcome == "failed":
            yield f"Could not measure the {stage.name.replace('-', ' ')}: {(stage.error or '?').splitlines()[0]}"


def _benchmark(patient: Patient, raw: Measurement) -> Benchmark:
    ordinal = ordinal_of(raw.device)
    stages = [each for each in patient.facts.stages if each.device == ordinal]
    nvidia = raw.device.startswith("cuda") and patient.facts.torch.backend == "cuda"
    gpu = dict(enumerate(patient.visible)).get(ordinal) if nvidia else None
    seconds = _cold_phases(patient, raw, stages)
    warm = spread(raw.warm_transfer) if raw.warm_transfer else None
    curves = {name: points for name, copies in raw.copies.items() if (points := _curve(copies))}
    gbps = {name: _peak(points).gbps for name, points in curves.items()}
    latency = {name: round(points[0].seconds.median * 1e6, 1) for name, points in curves.items()}
    if warm:
        seconds["warm_transfer"] = warm.median
    if path := gpu and link(patient, gpu):
        gbps["link_limit"] = round(rate(path), 2)

    expected = {}
    if raw.model and "h2d_pageable" in gbps:
        overhead = raw.model.tensors * latency["h2d_pageable"] / 1e6
        expected["at_measured_rate"] = round(raw.model.bytes / gbps["h2d_pageable"] / 1e9 + overhead, 6)
    if raw.model and "link_limit" in gbps:
        expected["at_link_limit"] = round(raw.model.bytes / gbps["link_limit"] / 1e9, 6)

    timed = [(name, each.setup, spread(each.seconds)) for name, each in raw.alternatives.items() if each.seconds]
    ways = [Way(name, setup, each, round(warm.median / each.median, 2)) for name, setup, each in timed if warm]
    # To win, it must be clearly faster, and faster than even the best plain transfer.
    winners = [each for each in ways if warm and each.speedup >= WORTHWHILE and each.seconds.median < warm.low]
    utilization = max(raw.utilization or 0, (gpu and gpu.utilization) or 0)
    computing = bool(gpu and not patient.under_wddm(gpu) and any(each.compute for each in gpu.processes or []))
    result = Benchmark(
        raw.device,
        seconds,
        gbps,
        name=next((each.name for each in patient.facts.live.devices if each.device == raw.device), None),
        model=raw.model,
        stalled=next(
            (Stall(PHASES.get(s.name, s.name.replace("-", "_")), s.seconds) for s in stages if s.outcome == "timeout"),
            None,
        ),
        warm_transfer=warm,
        expected_seconds=expected,
        latency_us=latency,
        curves=curves,
        link=path or None,
        alternatives=ways,
        fastest=max(winners, key=lambda each: each.speedup).name if winners else None,
        peers=[Peer(p.to, _point(p.bytes, p.seconds).gbps if p.seconds else None, p.intact) for p in raw.peers],
        shared=utilization >= BUSY_PERCENT or computing,
    )
    result.notes.extend(list(_notes(patient, raw, gpu, stages, result)))
    return result


def benchmarks(patient: Patient) -> list[Benchmark]:
    """A device that failed before its first kernel had run is left out: a finding says why."""
    failed = {
        s.device for s in patient.facts.stages if s.name in ("context", "kernel") and s.outcome in ("failed", "crashed")
    }
    return [_benchmark(patient, raw) for raw in patient.facts.measurements if ordinal_of(raw.device) not in failed]
