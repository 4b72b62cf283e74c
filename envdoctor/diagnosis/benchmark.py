"""From the raw samples of bench-transfer to its figures."""

from msgspec.structs import replace

from envdoctor.base.text import first_line
from envdoctor.machine import Patient, pcie
from envdoctor.machine.hardware import ordinal_of
from envdoctor.machine.patient import OPTIONAL_STAGES
from envdoctor.model.benchmark import Benchmark, Peer, Point, Spread, Stall, Way
from envdoctor.model.facts import Gpu, Link, Measurement, Stage

PHASES = {
    "context": "context",
    "kernel": "first_kernel",
    "first-transfer": "first_transfer",
    "warm-transfer": "warm_transfer",
}
LARGE_COPY = 16 << 20
WORTHWHILE = 1.1
BUSY_PERCENT = 10


def spread(samples: list[float]) -> Spread:
    ordered, count = sorted(samples), len(samples)
    median = max((ordered[count // 2] + ordered[(count - 1) // 2]) / 2, 1e-9)
    middle = ordered[-1 - count // 4] - ordered[count // 4]
    return Spread(round(median, 9), ordered[0], ordered[-1], count, middle > median / 4)


def _point(size: int, samples: list[float]) -> Point:
    seconds = spread(samples)
    return Point(size, float(f"{size / seconds.median / 1e9:.4g}"), seconds)


def _curves(raw: Measurement) -> dict[str, list[Point]]:
    curves = {}
    for name, sizes in raw.copies.items():
        if points := [_point(copies.bytes, copies.seconds) for copies in sizes if copies.seconds]:
            curves[name] = points
    return curves


def _peak(points: list[Point]) -> Point:
    """Returns the fastest large copy. Small ones show the latency and the processor's cache, not the link."""
    large = [point for point in points if point.bytes >= LARGE_COPY]
    return max(large or points[-1:], key=lambda point: point.gbps)


def _cold_phases(patient: Patient, raw: Measurement, stages: list[Stage]) -> dict[str, float]:
    start_up = [patient.stage("import"), patient.stage("available")]
    passed = {stage.name: stage.seconds for stage in (*start_up, *stages) if stage and stage.outcome == "ok"}
    context = passed.get("context")
    if context is not None and raw is patient.facts.measurements[0]:  # the driver starts once, for the first device
        context += passed.get("available", 0)
    phases = {
        "import": passed.get("import"),
        "context": context,
        "first_kernel": passed.get("kernel"),
        "first_transfer": raw.first_transfer,
    }
    return {name: round(seconds, 6) for name, seconds in phases.items() if seconds is not None}


def _stall(stages: list[Stage]) -> Stall | None:
    for stage in stages:
        if stage.outcome == "timeout":
            return Stall(PHASES.get(stage.name, stage.name.replace("-", "_")), stage.seconds)
    return None


def _expected(raw: Measurement, gbps: dict[str, float], latency_us: dict[str, float]) -> dict[str, float]:
    """Returns how long the model should take to move."""
    expected = {}
    if raw.model and "h2d_pageable" in gbps:
        overhead = raw.model.tensors * latency_us["h2d_pageable"] / 1e6
        expected["at_measured_rate"] = round(raw.model.bytes / gbps["h2d_pageable"] / 1e9 + overhead, 6)
    if raw.model and "link_limit" in gbps:
        expected["at_link_limit"] = round(raw.model.bytes / gbps["link_limit"] / 1e9, 6)
    return expected


def _with_warm_transfers(result: Benchmark, raw: Measurement) -> Benchmark:
    """Adds the plain transfer and the other ways. To win, a way must beat even the best plain transfer."""
    warm, ways = spread(raw.warm_transfer), []
    for name, alternative in raw.alternatives.items():
        if alternative.seconds:
            seconds = spread(alternative.seconds)
            ways.append(Way(name, alternative.setup, seconds, round(warm.median / seconds.median, 2)))
    winners = [way for way in ways if way.speedup >= WORTHWHILE and way.seconds.median < warm.low]
    fastest = max(winners, key=lambda way: way.speedup).name if winners else None
    phases = result.seconds | {"warm_transfer": warm.median}
    return replace(result, seconds=phases, warm_transfer=warm, alternatives=ways, fastest=fastest)


def _peers(raw: Measurement) -> list[Peer]:
    peers = []
    for copies in raw.peers:
        gbps = _point(copies.bytes, copies.seconds).gbps if copies.seconds else None
        peers.append(Peer(copies.to, gbps, copies.intact))
    return peers


def _is_shared(patient: Patient, raw: Measurement, gpu: Gpu | None) -> bool:
    if (raw.utilization or 0) >= BUSY_PERCENT:
        return True
    if gpu is None:
        return False
    computing = not patient.under_wddm(gpu) and any(process.compute for process in gpu.processes or [])
    return computing or (gpu.utilization or 0) >= BUSY_PERCENT


def _about_the_link(patient: Patient, gpu: Gpu, own: Link | None) -> list[str]:
    if not pcie.on_pcie(patient, gpu):
        return ["This GPU does not reach host memory through PCIe, so there is no link to hold the rates against."]
    if own and pcie.uplinks(patient, gpu) and (link := pcie.narrowest(patient, gpu, own)) is not own:
        return [
            f"On the way to the processor, a link of gen {link.gen} x{link.width} allows {pcie.rate(link):.1f} GB/s."
        ]
    return []


def _notes(patient: Patient, raw: Measurement, gpu: Gpu | None, stages: list[Stage], result: Benchmark) -> list[str]:
    notes = []
    if raw.no_room:
        notes.append(f"The model was not moved: {raw.no_room}.")
    if not stages:
        notes.append("It is nearly full, and was left alone.")
    if result.shared:
        notes.append("Others are using this GPU, so these figures may be worse than it can do.")
    noisy = [name.replace("_", " ") for name, points in result.curves.items() if _peak(points).seconds.noisy]
    if result.warm_transfer and result.warm_transfer.noisy:
        noisy.insert(0, "the warm transfer")
    if noisy:
        notes.append(f"Noisy: {', '.join(noisy)}. Run it again on a quiet machine, or with a higher --repeat.")
    if gpu and result.curves:
        notes += _about_the_link(patient, gpu, result.link)
    for stage in stages:
        if stage.name in OPTIONAL_STAGES and stage.outcome == "failed":
            notes.append(f"Could not measure the {stage.name.replace('-', ' ')}: {first_line(stage.error) or '?'}")
    return notes


def _benchmark(patient: Patient, raw: Measurement) -> Benchmark:
    ordinal = ordinal_of(raw.device)
    stages = [stage for stage in patient.facts.stages if stage.device == ordinal]
    nvidia = raw.device.startswith("cuda") and patient.facts.torch.backend == "cuda"
    gpu = patient.at_ordinal(ordinal) if nvidia else None
    link = pcie.link(patient, gpu) if gpu else None
    curves = _curves(raw)
    gbps = {name: _peak(points).gbps for name, points in curves.items()}
    if link:
        gbps["link_limit"] = round(pcie.rate(link), 2)
    latency = {name: round(points[0].seconds.median * 1e6, 1) for name, points in curves.items()}
    names = {trial.device: trial.name for trial in patient.facts.live.devices}
    result = Benchmark(
        raw.device,
        _cold_phases(patient, raw, stages),
        gbps,
        name=names.get(raw.device),
        model=raw.model,
        stalled=_stall(stages),
        expected_seconds=_expected(raw, gbps, latency),
        latency_us=latency,
        curves=curves,
        link=link,
        peers=_peers(raw),
        shared=_is_shared(patient, raw, gpu),
    )
    if raw.warm_transfer:
        result = _with_warm_transfers(result, raw)
    return replace(result, notes=_notes(patient, raw, gpu, stages, result))


def benchmarks(patient: Patient) -> list[Benchmark]:
    """Returns each device's figures. One that failed before its first kernel had run is left to the findings."""
    failed = set()
    for stage in patient.facts.stages:
        if stage.name in ("context", "kernel") and stage.outcome in ("failed", "crashed"):
            failed.add(stage.device)
    return [_benchmark(patient, raw) for raw in patient.facts.measurements if ordinal_of(raw.device) not in failed]
