"""What makes a working GPU slow."""

from collections.abc import Iterator

from envdoctor.diagnosis.benchmark import benchmarks
from envdoctor.diagnosis.per_gpu import per_gpu
from envdoctor.diagnosis.signs import Detector, Signs, sign
from envdoctor.knowledge.switches import SWITCHES
from envdoctor.machine import Patient, pcie
from envdoctor.machine.architectures import sm
from envdoctor.machine.hardware import label, ordinal_of
from envdoctor.model.benchmark import Benchmark
from envdoctor.model.facts import Gpu, Link, Stage

# cuBLAS and cuDNN read hundreds of megabytes on first use, which a cold disk can stretch to several seconds.
SLOW_S = {"context": 5.0, "kernel": 4.0, "matmul": 20.0, "convolution": 20.0}
SLOW_EAGER_CONTEXT_S = 15.0
SLOW_START_S = 4.0
QUARTER = 0.26  # generations do not quite double, so "a quarter" needs a little room
SMALLEST_TELLING_COPY = 4 << 20
SHORTEST_PEER_HANG_S = 10.0
DEFAULT_CACHE_BYTES = 1 << 30
HOT_C = 80


def _jit_cache(patient: Patient) -> Signs:
    """Whether the next run will be spared the compiling."""
    cache, variables = patient.facts.jit_cache, patient.facts.environment
    limit = variables.get("CUDA_CACHE_MAXSIZE", "")
    size = int(limit) if limit.isascii() and limit.isdigit() and len(limit) < 20 else DEFAULT_CACHE_BYTES
    grew = None if cache.bytes_after is None or cache.bytes_before is None else cache.bytes_after - cache.bytes_before
    if variables.get("CUDA_CACHE_DISABLE") == "1":
        yield sign("cache-off")
    elif cache.writable is False:
        yield sign("cache-unwritable")
    elif size < DEFAULT_CACHE_BYTES // 4 or (cache.bytes_after or 0) > 0.9 * size:
        yield sign("cache-small", limit=size >> 20)
    elif grew and grew > 0:
        yield sign("cache-kept", grew=max(1, grew >> 20))
    elif grew is None and cache.writable:
        yield sign("cache-ready", limit=size >> 20)
    elif cache.writable:
        yield sign("cache-unchanged")


def ptx_jit(patient: Patient) -> Signs:
    compiled = [gpu for gpu in patient.examined if patient.fit(gpu) == "ptx"]
    yield from per_gpu((gpu, sign("ptx", sm=f"sm_{sm(gpu.capability)}", targets=patient.targets)) for gpu in compiled)
    if compiled:
        yield from _jit_cache(patient)


def _start_up(patient: Patient, gpu: Gpu) -> float:
    """Returns how long waking the driver took, if persistence mode could have spared that."""
    # A display or another process keeps the driver up just as well.
    if gpu.persistence is not False or gpu.display or gpu.processes or patient.windows_driver:
        return 0.0

    def seconds(name: str, device: int | None = None) -> float:
        stage = patient.stage(name, device)
        return stage.seconds if stage and stage.outcome == "ok" else 0.0

    # Whichever probe reaches the driver first pays for waking it.
    context = seconds("context", patient.ordinal(gpu)) if patient.loads_lazily(gpu) else 0
    return max(map(seconds, ("nvml-init", "cuda-init", "available"))) + context


def _stalls(patient: Patient) -> Iterator[tuple[Stage, Gpu | None]]:
    for stage in patient.facts.stages:
        gpu, limit = patient.at_ordinal(stage.device), SLOW_S.get(stage.name, float("inf"))
        if stage.name == "context" and gpu and _start_up(patient, gpu) >= limit:
            continue  # that is persistence-off
        if stage.name == "context" and not (gpu and (patient.loads_lazily(gpu) or patient.fit(gpu) == "ptx")):
            limit = SLOW_EAGER_CONTEXT_S
        if stage.outcome in ("ok", "timeout") and stage.seconds >= limit:
            yield stage, gpu


def slow_first_kernel(patient: Patient) -> Signs:
    for stage, gpu in list(_stalls(patient))[:1]:
        what = "Creating a context" if stage.name == "context" else f"The first {stage.name}"
        yield sign(
            "slow" if stage.outcome == "ok" else "stalled", what=what, device=stage.device, seconds=round(stage.seconds)
        )
        if gpu and patient.fit(gpu) == "sass":
            yield sign("has-code")
        if gpu and (gpu.utilization or 0) >= 50:
            yield sign("shared", utilization=gpu.utilization)
        yield from _jit_cache(patient)


def persistence_off(patient: Patient) -> Signs:
    for gpu in patient.examined[:1]:
        if (seconds := _start_up(patient, gpu)) >= SLOW_START_S:
            yield sign("slow", seconds=f"{seconds:.1f}", gpu=label(gpu))


def launch_blocking(patient: Patient) -> Signs:
    if patient.facts.torch.backend != "cpu":
        for variable in SWITCHES:
            if patient.facts.environment.get(variable) == "1":
                # Whoever pastes an error has often set it for that very purpose.
                on_purpose = patient.facts.paste and not patient.facts.paste.slow
                yield sign(variable, "info" if on_purpose else None, variable=variable)


def _in_words(link: Link) -> str:
    return f"gen {link.gen} x{link.width} ({pcie.rate(link):.1f} GB/s)"


def pcie_degraded(patient: Patient) -> Signs:
    found = []
    for gpu in patient.examined:
        trial, link = patient.trial(gpu), pcie.link(patient, gpu)
        best = link and pcie.best_link(gpu, link)
        if trial and link and best and pcie.rate(link) <= QUARTER * pcie.rate(best):
            found.append((gpu, sign("narrow", link=_in_words(link), best=_in_words(best), measured=trial.copy_gbps)))
    return per_gpu(found, varying=["measured"])


def transfer_slow(patient: Patient) -> Signs:
    for result in benchmarks(patient):
        gpu = patient.at_ordinal(ordinal_of(result.device))
        if not gpu or not result.link:
            continue
        limit = round(pcie.rate(pcie.narrowest(patient, gpu, result.link)), 1)
        for name, way in (("h2d_pinned", "to"), ("d2h_pinned", "from")):
            points = result.curves.get(name, [])
            if points and points[-1].bytes >= SMALLEST_TELLING_COPY and result.gbps[name] < limit / 4:
                case = "unseen" if pcie.uplinks(patient, gpu) is None else "slow"
                values = {"device": result.device, "measured": f"{result.gbps[name]:.2g}", "limit": limit}
                yield sign(case, "info" if result.shared else None, way=way, **values)
                if result.shared:
                    yield sign("shared")


def _through_host(source: Benchmark, target: Benchmark) -> float:
    """Returns the GB/s of a copy down from one GPU and up to the other, or 0 where that is no fair yardstick."""
    down, up = source.gbps.get("d2h_pinned"), target.gbps.get("h2d_pinned")
    if not down or not up or source.shared or target.shared:
        return 0
    return 1 / (1 / down + 1 / up)


def _bad_peers(source: Benchmark, results: dict[str, Benchmark], patient: Patient) -> Signs:
    ordinal = ordinal_of(source.device)
    stages = [stage for stage in patient.facts.stages if (stage.name, stage.device) == ("peer", ordinal)]
    for peer, stage in zip(source.peers, stages, strict=False):
        pair = {"source": source.device, "target": peer.to}
        through_host = _through_host(source, results[peer.to]) if peer.to in results else 0
        if peer.intact is False:
            yield sign("corrupt", **pair)
        elif stage.outcome == "timeout" and stage.seconds >= SHORTEST_PEER_HANG_S:
            yield sign("hang", seconds=round(stage.seconds), **pair)
        elif peer.gbps and peer.gbps < through_host / 4:
            yield sign("crawl", measured=f"{peer.gbps:.2g}", host=f"{through_host:.2g}", **pair)


def p2p_broken(patient: Patient) -> Signs:
    paste = patient.facts.paste
    if paste and paste.peer_gbps is not None and paste.peer_gbps < (paste.peer_gbps_through_host or 0) / 4:
        yield sign("tested")
    results = {result.device: result for result in benchmarks(patient)}
    signs = [bad for source in results.values() for bad in _bad_peers(source, results, patient)]
    yield from sorted(signs, key=lambda bad: bad.case == "crawl")[:4]  # eight GPUs make 56 pairs


def gpu_throttled(patient: Patient) -> Signs:
    found = []
    for gpu in patient.examined:
        trial = patient.trial(gpu)
        reasons = set((trial.throttle if trial and trial.throttle is not None else gpu.throttle) or []) - {"power-cap"}
        if gpu.temperature_c is not None and gpu.temperature_c < HOT_C:
            reasons.discard("software-thermal")  # laptops report it while idle and cool
        if reasons:
            values = {"temperature": gpu.temperature_c, "clock": gpu.clock_mhz, "top": gpu.max_clock_mhz}
            found.append((gpu, sign("slowed", reasons=", ".join(sorted(reasons)), **values)))
    return per_gpu(found, varying=["temperature", "clock"])


DETECTORS: dict[str, Detector] = {
    "ptx-jit": ptx_jit,
    "slow-first-kernel": slow_first_kernel,
    "persistence-off": persistence_off,
    "launch-blocking": launch_blocking,
    "pcie-degraded": pcie_degraded,
    "transfer-slow": transfer_slow,
    "p2p-broken": p2p_broken,
    "gpu-throttled": gpu_throttled,
}
