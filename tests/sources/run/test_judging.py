# ruff: noqa: E501
"""Made-up runs in, findings out, each with look-alikes that must stay silent."""

import json
import random
import re

import jsonschema
import pytest
from msgspec.structs import replace

from envdoctor import pipeline
from envdoctor.diagnosis import engine
from envdoctor.diagnosis.observation import observe
from envdoctor.knowledge import rulebook
from envdoctor.machine import Patient
from envdoctor.model.facts import Facts, Location, Machine, Observation
from envdoctor.model.facts.run import Failure, Hoard, Lateness, Line, Load, Loop, Reading, Run, Source, Span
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


def load(*pattern, repeats=20):
    levels = pattern * repeats
    swings = [abs(level - levels[at - 1]) > 30 for at, level in enumerate(levels)]
    return Load(
        0, [Reading(at + 1, u, 900, int(u <= 35), int(u >= 65), int(swings[at])) for at, u in enumerate(levels)]
    )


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


LEAK = {"gpu_mib": lambda at: 100 + 600 * at}
EARLY_OPTIMIZER = Observation("optimizer-before-move", "stateless", THERE, {"optimizer": "Adam", "move": "train.py:40"})
# fmt: off
FAULTS = [
    ("input-bound", HERE, "50% of the time", facts(fed(30, busiest=THERE))),
    ("input-bound", HERE, "num_workers=2", facts(fed(30, 2), loads=[load(10, 80)])),
    ("input-bound", HERE, "estimated from samples", facts(fed(30, None))),
    ("input-bound", HERE, "persistent_workers", facts(fed(1, 4, starting=30))),
    ("input-bound", HERE, "5.0 ms a step", facts(replace(fed(30), rank=0), replace(fed(30), rank=1))),
    ("step-drift", HERE, "in json.dump, went from 10% of a step's time to 40%", facts(loop(rising, lines=grown()))),
    ("step-drift", HERE, "Another thread", facts(loop(rising, lines=grown(area="background")))),
    ("step-drift", HERE, "took 11 ms early", facts(loop(over={"seconds": lambda at: 1 + 0.8 * at}, lines=grown()))),
    ("step-drift", STEP, "garbage collector", facts(loop(rising, {"collecting": lambda at: 0.8 * at}))),
    ("step-drift", STEP, "No one line", facts(loop(lambda at: 10 + 30 * at))),
    ("memory-growth", HERE, "`losses` keeps tensors", facts(loop(over=LEAK, hoards=[Hoard("losses", HERE, 0, True)]))),
    ("memory-growth", HERE, "by 104 KiB a step", facts(loop(over=LEAK, hoards=[Hoard("log", THERE, 40), Hoard("out", HERE, 550)]))),
    ("memory-growth", STEP, "Host memory", facts(loop(over={"host_mib": lambda at: 900 + 200 * at}, hoards=[Hoard("log", HERE, 0.1)]))),
    ("utilization-unstable", STEP, "40 times", facts(loop(), loads=[load(10, 80)])),
    ("utilization-unstable", HERE, "40% of the time", facts(loop(lines=grown()), loads=[load(10, 80)])),
    ("utilization-unstable", STEP, "at train.py:30", facts(loop(), loads=[load(10, 80)], observations=[EARLY_OPTIMIZER])),
    ("straggler", HERE, "Rank 1 holds", facts(*ranks(lines=grown()[1:]))),
    ("straggler", HERE, "longer for its data", facts(*ranks(lines=grown(area="loader")[1:], sources=fed(30).sources))),
    ("straggler", STEP, "5.0 ms longer", facts(loop(rank=0), loop(lambda at: 15, rank=1))),
]
HEALTHY = {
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
    "a buffer that was allocated whole": facts(loop(over={"host_mib": lambda at: 900 + 900 * at, "reserved_mib": lambda at: 5000})),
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
# fmt: on


@pytest.mark.parametrize(("rule", "location", "said", "seen"), FAULTS)
def test_a_fault_gives_one_alarm_on_its_line_with_a_fix(rule, location, said, seen):
    report = engine.diagnose(seen, BOOK)
    (finding,) = [each for each in report.findings if each.severity != "info"]
    assert (finding.id, finding.location, report.verdict) == (rule, location, "warning")
    words = " ".join([finding.title, *finding.evidence, *(fix.title for fix in finding.fixes)])
    assert said in words
    assert finding.fixes and "unknown" not in words


def collecting(mib):
    kept = loop(over={"host_mib": lambda at: 900 + mib * at}, hoards=[Hoard("predictions", HERE, mib)])
    return facts(replace(kept, marked_by="forward"))


@pytest.mark.parametrize(("mib", "severity"), [(100, "info"), (2000, "warning")])
def test_inference_may_keep_its_results_while_they_are_few(mib, severity):
    (finding,) = engine.diagnose(collecting(mib), BOOK).findings
    assert (finding.id, finding.severity) == ("memory-growth", severity)


def test_the_faults_reach_every_case():
    rules = [rule for rule in BOOK.rules.values() if BOOK.families[rule.id].name == "training"]
    patients = [Patient(each) for each in (*(row[3] for row in FAULTS), collecting(100))]
    seen = {id(each.case) for patient in patients for rule in rules for each in observe(rule, patient)}
    assert [(rule.id, case.name) for rule in rules for case in rule.case if id(case) not in seen] == []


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
    for row in FAULTS:
        report = engine.diagnose(redacted(row[3]), BOOK, redacted=True)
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
        "GPU 0 busy over the run: 10% to 80%",
        "GPU memory over the run: 100 MiB to 700 MiB",
    ]
    jsonschema.validate(report.to_dict(), json.loads((ROOT / "envdoctor/report.schema.json").read_text()))


def test_names_are_redacted_and_text_from_the_program_stays_text():
    hostile = Location("/home/alice/<b>\x1b[2J.py", 1, text="connect(token='hf_abcdefghijklmnopqrstuv')")
    seen = facts(loop(sources=[Source(hostile, 30, 6000, 0)]), failure=Failure("E: <i>alice\x1b", hostile), status=1)
    seen = replace(seen, machine=Machine(user="alice", home="/home/alice"))
    report = engine.diagnose(redacted(seen), BOOK, redacted=True)
    for text in (report.to_json(), report.to_html(), report.to_markdown(), str(report)):
        assert not re.search("alice|hf_abc|\x1b", text)
    assert not re.search("<b>\\\\|<i>", report.to_html())


@pytest.mark.parametrize(
    ("seen", "verdict", "headline"),
    [
        (facts(), "unknown", "No steps were seen"),
        (facts(loop(), status=1), "unknown", "The program failed"),
        (facts(loop(), status=137, signal="SIGKILL"), "unknown", "The program was killed"),
        (facts(loop(), status=130, signal="SIGINT", stopped_by="signal"), "ok", "Nothing was found"),
        (facts(Loop("batch", 3, [Span(0, 0, 0, 0)]), loads=[Load(0, [])]), "unknown", "Too few steps"),
    ],
)
def test_the_verdict_claims_no_more_than_was_seen(seen, verdict, headline):
    report = engine.diagnose(seen, BOOK)
    assert report.verdict == verdict
    assert headline in str(report) and headline in report.to_html()
