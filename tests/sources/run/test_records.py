"""From what the watcher wrote down to findings: the cases that are slow or awkward to bring about with real torch."""

import json

import msgspec
import pytest

from envdoctor.diagnosis.engine import diagnose
from envdoctor.knowledge import rulebook
from envdoctor.model.facts import Facts
from envdoctor.sources.run import loops, records
from envdoctor.sources.run.mistakes import Mistakes
from envdoctor.sources.run.source import Sources

PROGRAM = """\
experiment = Experiment()
for batch in loader:
    began = time.time()
    print(time.time() - began)
    log(at=time.time())
    optimizer.step()
"""
WINDOW = {"kind": "optimizer", "count": 101, "steps": 100, "end": 50.0, "seconds": 10.0, "median": 0.1, "spent": {}}


def at(line):
    return ["train.py", line]


def record(pid=1, parent=0, **fields):
    return {"pid": pid, "parent": parent, "started": float(pid), "directory": "/", "windows": [WINDOW]} | fields


def process(**fields):
    return msgspec.convert(record(**fields), records.Process)


def captured(**fields):
    usual = {"made": at(1), "filter": None, "beats": 9, "characters": 2_000_000, "seconds": 1.0}
    return {"captured": usual | fields, "step_stacks": {"optimizer": [at(6)]}}


def uploads(**fields):
    usual = {"uploads": 200, "repeats": 100, "proven": 3, "refuted": 0, "bytes": 99_000, "seconds": 0.5, "shape": [9]}
    return {"uploads": [usual | {"place": at(3), "first": at(3)} | fields]}


def interval(**fields):
    usual = {"place": at(4), "start": at(3), "readings": 10, "busy": 9, "seconds": 1.0, "steps": 0, "batches": 0}
    return {"intervals": [usual | fields]}


def waits(work, *sites):
    usual = {"place": at(3), "call": "f()", "named": False, "calls": 9, "seconds": 1.0, "missed": 0, "elsewhere": None}
    devices = [{"ordinal": n, "name": "A100", "uuid": "", "allocations": count} for n, count in enumerate(work)]
    return {"devices": devices, "waits": [usual | site for site in sites]}


@pytest.mark.parametrize(
    ("fields", "due"),
    [
        (captured(), ("captured-output", "warning", 4)),
        (captured(seconds=0.01), ("captured-output", "info", 4)),
        (captured(seconds=0.01, filter=at(1)), ("captured-output", "warning", 1)),
        (captured(filter=at(1), characters=5000), None),
        (uploads(), ("repeated-transfer", "warning", 3)),
        (uploads(seconds=0.001), ("repeated-transfer", "info", 3)),
        (uploads(seconds=0.001, bytes=10**9), ("repeated-transfer", "warning", 3)),
        (uploads(refuted=1), None),
        (uploads(repeats=1), None),
        (interval(), ("unsynced-timing", "warning", 4)),
        (interval(busy=1), None),
        (interval(steps=10), None),
        (interval(batches=500), None),
        (interval(place=at(5)), None),
        (waits([1, 900], {"targets": [0]}), ("wrong-device-sync", "warning", 3)),
        (waits([900, 900], {"targets": [0], "missed": 5, "elsewhere": 1}), ("wrong-device-sync", "warning", 3)),
        (waits([900, 900], {"targets": [0]}), None),
        (waits([0, 900], {"targets": [0, 1], "named": True}), None),
        (waits([0, 900], {"targets": [0], "named": True}, {"targets": [1], "named": True, "place": at(4)}), None),
        ({"anomaly": {"place": at(1), "times": 100, "on": False}}, ("launch-blocking", "warning", 1)),
        ({"anomaly": {"place": at(1), "times": 1, "on": False}}, None),
        ({"switches": [{"variable": "CUDA_LAUNCH_BLOCKING", "place": None}]}, ("launch-blocking", "warning", None)),
    ],
)
def test_a_record_gives_its_finding_and_a_near_miss_none(tmp_path, fields, due):
    (tmp_path / "train.py").write_text(PROGRAM)
    seen = list(Mistakes(process(**fields), Sources(str(tmp_path), str(tmp_path), {}), ended=False))
    findings = diagnose(Facts(observations=seen), rulebook.builtin()).findings
    assert [(each.id, each.severity, each.location and each.location.line) for each in findings] == [due] * bool(due)
    assert all(each.fixes and "unknown" not in " ".join([each.title, *each.evidence]) for each in findings)


def test_what_a_rank_starts_is_no_rank():
    inference = [WINDOW | {"kind": "forward"}]
    family = [
        process(pid=1, windows=[]),
        process(pid=2, parent=1, rank=1, joined=True),
        process(pid=3, parent=1, rank=0, joined=True),
        process(pid=4, parent=2, rank=1, windows=[]),
        process(pid=5, parent=4, rank=1, windows=inference),
        process(pid=6, parent=2, rank=1),
    ]
    assert [(each.pid, each.rank) for each in loops.stepping(family)] == [(3, 0), (2, 1), (6, None)]


def test_records_that_a_kill_cut_short_are_read_as_far_as_they_go(tmp_path):
    (tmp_path / "1.json").write_text(json.dumps(record(open_window=WINDOW | {"count": 104, "steps": 3})))
    (tmp_path / "1.windows").write_text(json.dumps(WINDOW) + '\n{"kind": "optim')
    (tmp_path / "2.json").write_text('{"pid": ')
    (only,) = records.load(tmp_path)
    assert [window.count for window in only.windows] == [101, 104]
