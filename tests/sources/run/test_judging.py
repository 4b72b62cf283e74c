"""Made-up runs in, findings out, each with look-alikes that must stay silent."""

import json
import random
import re
from typing import NamedTuple

import jsonschema
import pytest
from msgspec.structs import replace

from envdoctor import pipeline
from envdoctor.diagnosis import engine
from envdoctor.diagnosis.observation import observe
from envdoctor.knowledge import rulebook
from envdoctor.machine import Patient
from envdoctor.model.facts import Facts, Gpu, Location, Machine, Observation, Origin, Probe, Stage
from envdoctor.model.facts.run import (
    Compilation,
    Cost,
    Failure,
    Hoard,
    Lateness,
    Line,
    Load,
    Loop,
    Network,
    Reading,
    Run,
    Source,
    Span,
    Spot,
    Stall,
    Threads,
)
from envdoctor.redact.facts import redacted
from tests.lab import ROOT

BOOK = rulebook.builtin()
STEP, HERE, THERE = (Location("train.py", line, text="work()") for line in (9, 20, 30))


def loop(ms=lambda at: 10, over=None, **fields):
    """6,000 steps in 60 spans. `ms` and the functions in `over` get the place in the run, from 0 to 1."""
    spans, end = [], 0
    for at in (number / 59 for number in range(60)):
        median = ms(at) / 1000
        values = {"seconds": 100 * median, "median": median, "inputs": 64} | {
            name: f(at) for name, f in (over or {}).items()
        }
        end += values["seconds"]
        spans.append(Span(end=end, steps=100, **values))
    return Loop("optimizer", 6001, spans, location=STEP, **{"samples": 900} | fields)


def load(*pattern, repeats=20, product="NVIDIA A100", capability="8.0"):
    """A GPU whose utilisation goes through a pattern again and again."""
    levels = pattern * repeats
    readings = []
    for second, level in enumerate(levels):
        swung = abs(level - levels[second - 1]) > 30
        readings.append(
            Reading(second + 1, level, 900, idle=int(level <= 35), busy=int(level >= 65), swings=int(swung))
        )
    return Load(3, readings, "cuda:0", product, capability)


def facts(*loops, loads=(), observations=(), **fields):
    run = Run(70, "python train.py", **{"status": 0} | fields, loops=list(loops), loads=list(loads))
    return Facts(source="run", run=run, observations=list(observations))


def rising(at):
    return 10 + 8 * at


def fed(seconds, workers=0, **fields):
    return loop(sources=[Source(HERE, seconds, 6000, workers, **fields)])


def grown(**fields):
    return [Line(STEP, 0.01, 0.9, 0.6, area="model"), Line(HERE, 0.004, 0.1, 0.4, "json.dump", **fields)]


def ranks(late=None, **fields):
    return [loop(rank=0, lateness=Lateness(-0.004, 0)), loop(rank=1, lateness=late or Lateness(0.004, 0.95), **fields)]


def on_cpu(parameters=10**6, in_model=0.9, ms=10, **fields):
    return facts(loop(lambda at: ms, network=Network(HERE, parameters, on_cpu=True), in_model=in_model), **fields)


def probed(seen, works=True):
    """Adds what the probes say of a machine with one GPU."""
    stages = [Stage(probe="live", name="kernel", outcome="ok", seconds=0.1, device=0)] if works else []
    return replace(seen, gpus=[Gpu(0, "A100")], stages=stages, probes={"live": Probe("ok")})


def on_gpu(*utilization, in_model=0.9, gpu=None, **network):
    model = Network(HERE, 10**6, **network)
    return facts(loop(network=model, in_model=in_model), loads=[load(*utilization, **gpu or {})])


def compiled(**fields):
    usual = {"function": "step", "location": HERE, "times": 20, "seconds": 30, "steps": 20, "last": 0.9}
    return facts(loop(), compilations=[Compilation(**usual | fields)])


def threaded(**fields):
    usual = {"count": 64, "processes": 1, "cores": 8, "ready": 40, "waiting": 0.8}
    return facts(loop(), threads=Threads(**usual | fields))


def stall(**fields):
    return Stall(**{"location": HERE, "seconds": 40, "steps": 6001, "share": 1, "longest_before": 2} | fields)


def stopped(*stalls):
    return facts(loop(), stalls=list(stalls), status=130, stopped_by="signal")


def evaluated(mib, graph=False, **fields):
    kept = loop(over={"gpu_mib": lambda at: 100 + mib * at}, hoards=[Hoard("scores", HERE, mib, graph)])
    return facts(loop(), evaluations=[replace(kept, marked_by="forward")], **fields)


def collecting(mib):
    kept = loop(over={"host_mib": lambda at: 900 + mib * at}, hoards=[Hoard("predictions", HERE, mib)])
    return facts(replace(kept, marked_by="forward"))


class Fault(NamedTuple):
    """Facts, and the finding that they must give. `says` is somewhere in its title, evidence or fixes."""

    rule: str
    location: Location
    says: str
    facts: Facts
    severity: str = "warning"


OUT_OF_MEMORY = "OutOfMemoryError: CUDA out of memory."
BARRIER = "torch.distributed.c10d_logger.wrapper"
LEAK = {"gpu_mib": lambda at: 100 + 600 * at}
EARLY_OPTIMIZER = Observation("optimizer-before-move", "stateless", THERE, {"optimizer": "Adam", "move": "train.py:40"})
FAULTS = [
    Fault(rule="input-bound", location=HERE, says="50% of the time", facts=facts(fed(30, busiest=THERE))),
    Fault(rule="input-bound", location=HERE, says="num_workers=2", facts=facts(fed(30, 2), loads=[load(10, 80)])),
    Fault(rule="input-bound", location=HERE, says="estimated from samples", facts=facts(fed(30, None))),
    Fault(rule="input-bound", location=HERE, says="persistent_workers", facts=facts(fed(1, 4, starting=30))),
    Fault(
        rule="input-bound",
        location=HERE,
        says="5.0 ms a step",
        facts=facts(replace(fed(30), rank=0), replace(fed(30), rank=1)),
    ),
    Fault(
        rule="step-drift",
        location=HERE,
        says="in json.dump, went from 10% of a step's time to 40%",
        facts=facts(loop(rising, lines=grown())),
    ),
    Fault(
        rule="step-drift",
        location=HERE,
        says="Another thread",
        facts=facts(loop(rising, lines=grown(area="background"))),
    ),
    Fault(
        rule="step-drift",
        location=HERE,
        says="took 11 ms early",
        facts=facts(loop(over={"seconds": lambda at: 1 + 0.8 * at}, lines=grown())),
    ),
    Fault(
        rule="step-drift",
        location=STEP,
        says="garbage collector",
        facts=facts(loop(rising, {"collecting": lambda at: 0.8 * at})),
    ),
    Fault(rule="step-drift", location=STEP, says="No one line", facts=facts(loop(lambda at: 10 + 30 * at))),
    Fault(
        rule="memory-growth",
        location=HERE,
        says="`losses` keeps tensors",
        facts=facts(loop(over=LEAK, hoards=[Hoard("losses", HERE, 0, True)])),
    ),
    Fault(
        rule="memory-growth",
        location=HERE,
        says="by 104 KiB a step",
        facts=facts(loop(over=LEAK, hoards=[Hoard("log", THERE, 40), Hoard("out", HERE, 550)])),
    ),
    Fault(
        rule="memory-growth",
        location=STEP,
        says="Host memory",
        facts=facts(loop(over={"host_mib": lambda at: 900 + 200 * at}, hoards=[Hoard("log", HERE, 0.1)])),
    ),
    Fault(rule="utilization-unstable", location=STEP, says="40 times", facts=facts(loop(), loads=[load(10, 80)])),
    Fault(
        rule="utilization-unstable",
        location=HERE,
        says="40% of the time",
        facts=facts(loop(lines=grown()), loads=[load(10, 80)]),
    ),
    Fault(
        rule="utilization-unstable",
        location=STEP,
        says="at train.py:30",
        facts=facts(loop(), loads=[load(10, 80)], observations=[EARLY_OPTIMIZER]),
    ),
    Fault(rule="straggler", location=HERE, says="Rank 1 holds", facts=facts(*ranks(lines=grown()[1:]))),
    Fault(
        rule="straggler",
        location=HERE,
        says="longer for its data",
        facts=facts(*ranks(lines=grown(area="loader")[1:], sources=fed(30).sources)),
    ),
    Fault(
        rule="straggler", location=STEP, says="5.0 ms longer", facts=facts(loop(rank=0), loop(lambda at: 15, rank=1))
    ),
    Fault(rule="memory-growth", location=HERE, says="After the last optimizer step", facts=evaluated(100, graph=True)),
    Fault(rule="memory-growth", location=HERE, says="GPU memory rose from", facts=evaluated(100), severity="info"),
    Fault(rule="memory-growth", location=HERE, says="Host memory rose from", facts=collecting(100), severity="info"),
    Fault(rule="memory-growth", location=HERE, says="`predictions` grew", facts=collecting(2000)),
    Fault(
        rule="memory-growth",
        location=HERE,
        says="then ran out",
        facts=evaluated(900, status=1, failure=Failure(OUT_OF_MEMORY)),
        severity="error",
    ),
    Fault(
        rule="memory-growth",
        location=THERE,
        says="for want of torch.no_grad()",
        facts=facts(status=1, failure=Failure(OUT_OF_MEMORY, HERE, THERE)),
        severity="error",
    ),
    Fault(
        rule="gpu-unused",
        location=HERE,
        says="1,000,000 parameters are on the CPU, where a step takes 10 ms",
        facts=probed(on_cpu()),
    ),
    Fault(
        rule="gpu-unused",
        location=HERE,
        says="asked for a GPU at train.py:30",
        facts=probed(on_cpu(9, found_no_gpu=THERE), works=False),
        severity="info",
    ),
    Fault(
        rule="gpu-unused",
        location=HERE,
        says="once the GPU works",
        facts=probed(on_cpu(), works=False),
        severity="info",
    ),
    Fault(
        rule="gpu-unused", location=HERE, says="CUDA_VISIBLE_DEVICES", facts=on_cpu(gpus_hidden=True), severity="info"
    ),
    Fault(
        rule="frequent-sync",
        location=HERE,
        says="300 times in a step",
        facts=facts(loop(syncs=[Cost(HERE, 300, 0.004, 0.4)]), loads=[load(10, 80)]),
    ),
    Fault(
        rule="frequent-sync",
        location=HERE,
        says="are in metrics.update",
        facts=facts(loop(syncs=[Cost(HERE, 30, 0.002, 0.2, "metrics.update")])),
    ),
    Fault(
        rule="frequent-sync",
        location=HERE,
        says="takes 2.0 ms, 20%",
        facts=facts(loop(emptied=[Cost(HERE, 1, 0.002, 0.2, blocks=3, steps=1)])),
    ),
    Fault(
        rule="pageable-upload",
        location=HERE,
        says="4.0 ms a step, 40%",
        facts=facts(loop(pageable=[Cost(HERE, 1, 0.003, 0.3, mib=36), Cost(THERE, 1, 0.001, 0.1, mib=9)])),
    ),
    Fault(
        rule="pageable-upload",
        location=HERE,
        says="pin_memory=True",
        facts=facts(replace(fed(1), pageable=[Cost(HERE, 1, 0.003, 0.3, mib=36)])),
    ),
    Fault(rule="recompiles", location=HERE, says="30.0 s, 50% of the time", facts=compiled(reason="a size changed")),
    Fault(rule="recompiles", location=HERE, says="20 times", facts=compiled(last=None, steps=1)),
    Fault(
        rule="recompiles",
        location=HERE,
        says="reached its limit",
        facts=compiled(seconds=1, last=0.01, gave_up=True),
        severity="info",
    ),
    Fault(rule="too-many-threads", location=STEP, says="64 threads for 8 cores", facts=threaded()),
    Fault(rule="too-many-threads", location=STEP, says="Use 2 for", facts=threaded(processes=4)),
    Fault(rule="stalled", location=HERE, says="stuck for 40 s after step 6001", facts=stopped(stall())),
    Fault(
        rule="stalled",
        location=HERE,
        says="num_workers=0",
        facts=stopped(stall(called="torch.utils.data.dataloader.__next__")),
    ),
    Fault(
        rule="stalled",
        location=HERE,
        says="Ranks 0, 2 had",
        facts=stopped(*(stall(location=THERE, called=BARRIER, rank=n) for n in (0, 2)), stall(rank=1)),
    ),
    Fault(
        rule="launch-bound",
        location=HERE,
        says="cuda:0 was 20% utilised",
        facts=on_gpu(20, queued=0, float32=True),
        severity="info",
    ),
    Fault(
        rule="launch-bound",
        location=HERE,
        says="CUDA graphs",
        facts=on_gpu(20, queued=0, compiled=True),
        severity="info",
    ),
    Fault(
        rule="full-precision", location=HERE, says="bfloat16", facts=on_gpu(95, queued=1, float32=True), severity="info"
    ),
    Fault(
        rule="full-precision",
        location=HERE,
        says="GradScaler",
        facts=on_gpu(95, float32=True, gpu={"product": "Tesla T4", "capability": "7.5"}),
        severity="info",
    ),
]
HEALTHY = {
    "a tiny model on the CPU": probed(on_cpu(parameters=500)),
    "quick steps on the CPU": probed(on_cpu(ms=1)),
    "a simulator that the model waits for": probed(on_cpu(in_model=0.1)),
    "the CPU, on a machine without a GPU": on_cpu(found_no_gpu=THERE),
    "an actor on the CPU beside a learner on the GPU": probed(facts(*on_cpu().run.loops, loop(gpus=["cuda:0"]))),
    "waits that cost little": facts(loop(syncs=[Cost(HERE, 40, 0.0006, 0.06)])),
    "waits in a toy loop": facts(loop(syncs=[Cost(HERE, 10, 0.0002, 0.3)])),
    "a cache that is emptied in each epoch": facts(loop(emptied=[Cost(HERE, 1, 0.01, 0.01, blocks=30, steps=0.01)])),
    "a cache that is emptied in long steps": facts(
        loop(lambda at: 900, emptied=[Cost(HERE, 1, 0.002, 0.002, blocks=9, steps=1)])
    ),
    "uploads that cost little": facts(loop(pageable=[Cost(HERE, 1, 0.001, 0.1, mib=9)])),
    "shapes that were all seen early": compiled(last=0.1),
    "a few variants": compiled(times=4, steps=4),
    "compiling that costs little": compiled(seconds=2),
    "threads that are not used": threaded(ready=2),
    "threads that fit, on a busy machine": threaded(count=8, ready=11),
    "more ranks than cores, with a thread each": threaded(count=16, processes=16),
    "a pause like earlier ones": stopped(stall(longest_before=30)),
    "computing after the last step": stopped(stall(share=0.3)),
    "a slow second step": stopped(stall(steps=1, seconds=20)),
    "a GPU that is behind although it looks idle": on_gpu(20, queued=0.9),
    "an idle GPU, for a reason outside the model": on_gpu(20, queued=0, in_model=0.2),
    "mixed precision": on_gpu(95, queued=1),
    "no tensor cores": on_gpu(95, float32=True, gpu={"product": "GeForce GTX 1660", "capability": "7.5"}),
    "many quick batches to a step": facts(loop(sources=[Source(HERE, 30, 96000, 0)])),
    "a short wait": facts(fed(12)),
    "a toy loop": facts(loop(lambda at: 1, sources=[Source(HERE, 4, 6000, 0)])),
    "a toy loop on a busy machine": facts(loop(over={"starved": lambda at: 0.8}, sources=fed(30).sources)),
    "a generator that keeps the GPU busy": facts(fed(30, None), loads=[load(95)]),
    "warm-up": facts(loop(lambda at: 300 if at < 0.04 else 10, {"host_mib": lambda at: 900 + 5000 * min(at, 0.1)})),
    "one jump": facts(loop(lambda at: 10 if at < 0.5 else 30, {"gpu_mib": lambda at: 900 * (at > 0.5)}, lines=grown())),
    "longer sequences": facts(loop(rising, LEAK | {"inputs": lambda at: int(100 + 100 * at)}, lines=grown())),
    "unfreezing": facts(loop(rising, LEAK | {"trained": lambda at: int(100 + 900 * at)}, lines=grown())),
    "ever more neighbours": facts(loop(lambda at: 10 + 30 * at, {"starved": lambda at: 3 * at})),
    "all a little slower": facts(loop(rising, lines=[Line(STEP, 0.014, 0.9, 0.95)])),
    "a buffer that fills": facts(loop(over={"host_mib": lambda at: 900 + 900 * min(at, 0.8)})),
    "freed at each epoch": facts(loop(over={"gpu_mib": lambda at: 100 + 900 * (at * 3 % 1)})),
    "a buffer that was allocated whole": facts(
        loop(over={"host_mib": lambda at: 900 + 900 * at, "reserved_mib": lambda at: 5000})
    ),
    "a bounded queue": facts(loop(over=LEAK, hoards=[Hoard("replay", HERE, 550, bounded=True)])),
    "inputs that were not seen": facts(loop(lambda at: 10 + 30 * at, {"inputs": lambda at: None})),
    "a list of floats": facts(loop(over={"host_mib": lambda at: 900 + 3 * at})),
    "steadily low": facts(loop(), loads=[load(20, 30)]),
    "a dip now and then": facts(loop(), loads=[load(*[95] * 9, 0)]),
    "validation": facts(loop(over={"paused": lambda at: 0.3}), loads=[load(95, 95, 5)]),
    "one change": facts(loop(), loads=[load(*[5] * 20, *[95] * 20, repeats=1)]),
    "ranks that take turns": facts(*ranks(Lateness(0.004, 0.6))),
    "a rank that is barely late": facts(*ranks(Lateness(0.001, 1))),
    "a rank without a processor": facts(*ranks(over={"starved": lambda at: 0.4})),
    "two scripts in a row": facts(loop(), loop(lambda at: 50)),
}


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: f"{fault.rule}: {fault.says}")
def test_a_fault_gives_one_finding_on_its_line_with_a_fix(fault):
    report = engine.diagnose(fault.facts, BOOK)
    (finding,) = [finding for finding in report.findings if finding.id != EARLY_OPTIMIZER.rule]
    assert (finding.id, finding.location, finding.severity) == (fault.rule, fault.location, fault.severity)
    words = " ".join([finding.title, *finding.evidence, *(fix.title for fix in finding.fixes)])
    assert fault.says in words
    assert finding.fixes and "unknown" not in words


def test_the_faults_reach_every_case():
    rules = [rule for rule in BOOK.rules.values() if BOOK.families[rule.id].name == "training"]
    unreached = {(rule.id, case.name) for rule in rules for case in rule.case}
    for fault in FAULTS:
        for rule in rules:
            unreached -= {(rule.id, seen.case.name) for seen in observe(rule, Patient(fault.facts))}
    assert unreached == set()


@pytest.mark.parametrize("name", HEALTHY)
def test_a_look_alike_is_silent(name):
    report = engine.diagnose(HEALTHY[name], BOOK)
    assert (report.findings, report.verdict) == ([], "ok")


def test_a_noisy_machine_does_not_drift():
    generator = random.Random(1)
    for _ in range(500):
        level = [10.0]

        def wandering(_, level=level):
            level[0] = min(18, max(10, level[0] * generator.lognormvariate(0, 0.1)))
            return level[0] * generator.choice([1, 1, 1, 1, 3])

        assert engine.apply(BOOK.rules["step-drift"], Patient(facts(loop(wandering)))) == []


@pytest.mark.parametrize("form", ["to_json", "to_markdown", "to_html"])
def test_a_saved_report_is_explained_the_same(form):
    for fault in FAULTS:
        report = engine.diagnose(redacted(fault.facts), BOOK, redacted=True)
        assert pipeline.explain([("saved", getattr(report, form)())], BOOK, True) == report


def test_the_charts_show_the_run_and_fit_the_screen_and_the_schema():
    report = engine.diagnose(facts(loop(lambda at: 10 + 30 * at, LEAK), loads=[load(10, 80)]), BOOK)
    lines = str(report).splitlines()
    assert max(map(len, lines)) <= 80
    top = next(at for at, line in enumerate(lines) if line.startswith("  Step time"))
    filled = [len(line[24:].replace(" ", "")) for line in lines[top : top + 3]]
    assert lines[top].split()[2:4] == ["40", "ms"] and filled[0] < filled[1] < filled[2] == 56
    labels = re.findall(r'aria-label="([^"]+)"', report.to_html())
    assert labels == [
        "Step time over the run: 10 ms to 40 ms",
        "cuda:0 busy over the run: 10% to 80%",
        "GPU memory over the run: 100 MiB to 700 MiB",
    ]
    jsonschema.validate(report.to_dict(), json.loads((ROOT / "envdoctor/report.schema.json").read_text()))


def test_a_healthy_run_shows_where_its_time_goes_and_has_one_name_for_its_gpu():
    long_line = Location("model.py", 7, text="x = " + "layer(x) + " * 20)
    spots = [Spot(HERE, 0.6, "backward pass"), Spot(long_line, 0.3), Spot(None, 0.1, "tqdm.std.update")]
    text = str(engine.diagnose(facts(loop(spots=spots, gpus=["cuda:0 (NVIDIA A100)"]), loads=[load(95)]), BOOK))
    assert "60%  train.py:20 work() (backward pass)\n  30%  model.py:7 x = layer(x)" in text
    assert "...\n  10%  tqdm.std.update\n" in text
    assert "cuda:0" in text and not re.search(r"GPU \d", text)


def test_names_are_redacted_and_text_from_the_program_stays_text():
    hostile = Location("/home/alice/<b>\x1b[2J.py", 1, text="connect(token='hf_abcdefghijklmnopqrstuv')")
    seen = facts(loop(sources=[Source(hostile, 30, 6000, 0)]), failure=Failure("E: <i>alice\x1b", hostile), status=1)
    seen = replace(seen, machine=Machine(user="alice", home="/home/alice"))
    report = engine.diagnose(redacted(seen), BOOK, redacted=True)
    for text in (report.to_json(), report.to_html(), report.to_markdown(), str(report)):
        assert not re.search("alice|hf_abc|\x1b", text)
    assert not re.search("<b>\\\\|<i>", report.to_html())


class Outcome(NamedTuple):
    facts: Facts
    verdict: str
    headline: str


SHAPES = [Origin("paste", text="RuntimeError: mat1 and mat2 shapes cannot be multiplied")]
OUTCOMES = [
    Outcome(facts(), verdict="unknown", headline="No steps were seen"),
    Outcome(
        facts(Loop("batch", 3, [Span(0, 0, 0, 0)]), loads=[Load(0, [])]), verdict="unknown", headline="Too few steps"
    ),
    Outcome(facts(loop(), status=1), verdict="unknown", headline="The program failed"),
    Outcome(replace(facts(loop(), status=1), messages=SHAPES), verdict="error", headline="failed in its own code"),
    Outcome(facts(loop(), status=137, signal="SIGKILL"), verdict="unknown", headline="The program was killed"),
    Outcome(stopped(), verdict="ok", headline="Nothing was found"),
    Outcome(stopped(stall()), verdict="warning", headline="was stuck"),
    Outcome(on_cpu(gpus_hidden=True), verdict="ok", headline="ran on the CPU"),
]


@pytest.mark.parametrize("outcome", OUTCOMES, ids=lambda outcome: outcome.headline)
def test_the_verdict_claims_no_more_than_was_seen(outcome):
    report = engine.diagnose(outcome.facts, BOOK)
    assert report.verdict == outcome.verdict
    assert outcome.headline in str(report) and outcome.headline in report.to_html()
