"""From what the watcher wrote down to findings: the cases that are slow or awkward to bring about with real torch."""

import json
import time
from typing import NamedTuple

import msgspec
import pytest

from envdoctor.diagnosis.engine import diagnose
from envdoctor.knowledge import rulebook
from envdoctor.model.facts import Facts
from envdoctor.sources.run import costs, examination, failures, loops, records
from envdoctor.sources.run.code import Code, File
from envdoctor.sources.run.mistakes import Mistakes
from envdoctor.sources.run.stalls import Notices

PROGRAM = """\
experiment = Experiment()
experiment.captured_out_filter = tidy
for batch in loader:
    print(batch)
    wait()
    optimizer.step()
"""
WINDOW = {"kind": "optimizer", "count": 101, "steps": 100, "end": 50.0, "seconds": 10.0, "median": 0.1, "spent": {}}


def at(line):
    return ["train.py", line]


def record(pid=1, parent=0, **fields):
    usual = {"started": float(pid), "written": 60.0, "directory": "/", "windows": [WINDOW], "examined_seconds": 10.0}
    return {"pid": pid, "parent": parent} | usual | fields


def process(**fields):
    return msgspec.convert(record(**fields), records.Process)


def captured(**fields):
    usual = {"made": at(1), "filtered": False, "characters": 2_000_000, "seconds": 1.0}
    return {"captured": usual | fields, "step_stacks": {"optimizer": [at(6)]}}


def uploads(**fields):
    usual = {"uploads": 200, "repeats": 100, "refuted": 0, "bytes": 99_000, "seconds": 0.5, "shape": [9]}
    return {"uploads": [usual | {"place": at(3), "first": at(3)} | fields]}


def waits(allocations, *sites):
    usual = {"place": at(3), "call": "f()", "named": False, "calls": 9, "seconds": 1.0, "missed": 0, "elsewhere": None}
    devices = [{"ordinal": n, "name": "A100", "uuid": "", "allocations": count} for n, count in enumerate(allocations)]
    return {"devices": devices, "waits": [usual | site for site in sites]}


class Mistake(NamedTuple):
    fields: dict
    rule: str
    line: int | None
    severity: str = "warning"


MISTAKES = {
    "much output": Mistake(captured(), rule="captured-output", line=4),
    "output that costs little": Mistake(captured(seconds=0.01), rule="captured-output", line=4, severity="info"),
    "a filter": Mistake(captured(seconds=0.01, filtered=True), rule="captured-output", line=2),
    "costly repeats": Mistake(uploads(), rule="repeated-transfer", line=3),
    "small repeats": Mistake(uploads(seconds=0.001), rule="repeated-transfer", line=3, severity="info"),
    "large repeats": Mistake(uploads(seconds=0.001, bytes=10**9), rule="repeated-transfer", line=3),
    "a wait for an idle GPU": Mistake(waits([1, 900], {"targets": [0]}), rule="wrong-device-sync", line=3),
    "a wait that missed": Mistake(
        waits([900, 900], {"targets": [0], "missed": 5, "elsewhere": 1}), rule="wrong-device-sync", line=3
    ),
    "anomaly detection": Mistake(
        {"anomaly": {"place": at(1), "times": 100, "on": False}}, rule="launch-blocking", line=1
    ),
    "a switch in the shell": Mistake(
        {"switches": [{"variable": "CUDA_LAUNCH_BLOCKING", "place": None}]}, rule="launch-blocking", line=None
    ),
}
NEAR_MISSES = {
    "a filter and little output": captured(filtered=True, characters=5000),
    "a buffer that was refilled": uploads(refuted=1),
    "one repeat": uploads(repeats=1),
    "both GPUs work": waits([900, 900], {"targets": [0]}),
    "one line waits for all": waits([0, 900], {"targets": [0, 1], "named": True}),
    "a line for each GPU": waits(
        [0, 900], {"targets": [0], "named": True}, {"targets": [1], "named": True, "place": at(4)}
    ),
    "anomaly detection for one step": {"anomaly": {"place": at(1), "times": 1, "on": False}},
}


@pytest.fixture
def code(tmp_path):
    (tmp_path / "train.py").write_text(PROGRAM)
    return Code(str(tmp_path), str(tmp_path), {})


@pytest.mark.parametrize("name", MISTAKES)
def test_a_record_gives_its_finding(code, name):
    mistake = MISTAKES[name]
    seen = list(Mistakes(process(**mistake.fields), code, None))
    (finding,) = diagnose(Facts(observations=seen), rulebook.builtin()).findings
    line = finding.location and finding.location.line
    assert (finding.id, finding.severity, line) == (mistake.rule, mistake.severity, mistake.line)
    assert finding.fixes and "unknown" not in " ".join([finding.title, *finding.evidence])


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_gives_none(code, name):
    assert list(Mistakes(process(**NEAR_MISSES[name]), code, None)) == []


CHOICES = [
    "device = 'cuda' if ask() else 'cpu'",
    "where = torch.device('cuda:0' if ask() else 'cpu')",
    "use_cuda = not args.no_cuda and ask()",
    "args.device = 0 if ask() else -1",
    "model.to('cuda' if ask() else 'cpu')",
    "if ask():\n    model.cuda()",
    "if not ask():\n    where = 'cpu'",
]
OTHER_QUESTIONS = [
    "dtype = 'bfloat16' if ask() and torch.cuda.is_bf16_supported() else 'float16'",
    "loader = DataLoader(data, pin_memory=ask())",
    "if ask():\n    torch.cuda.manual_seed_all(0)",
    "if not ask():\n    raise SystemExit",
    "print('cuda' if ask() else 'cpu')",
    "assert ask()",
]


@pytest.mark.parametrize("text", CHOICES + OTHER_QUESTIONS)
def test_only_a_question_that_decides_the_device_is_a_fallback_to_the_cpu(tmp_path, text):
    (tmp_path / "train.py").write_text(text)
    assert File(str(tmp_path / "train.py")).chooses_the_device(1) == (text in CHOICES)


OF_THE_MACHINE = [
    "AssertionError: Torch not compiled with CUDA enabled",
    "RuntimeError: CUDA error: no kernel image is available for execution on the device",
    "RuntimeError: Unexpected error from cudaGetDeviceCount().",
    "ModuleNotFoundError: No module named 'torch'",
    "ImportError: libcudnn.so.9: cannot open shared object file",
    "RuntimeError: operator torchvision::nms does not exist",
    "RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error",
]
OF_THE_PROGRAM = [
    "ModuleNotFoundError: No module named 'torchmetrics'",
    "AttributeError: 'list' object has no attribute 'cuda'",
    "FileNotFoundError: [Errno 2] No such file or directory: 'data'",
    "OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
    "RuntimeError: CUDA error: device-side assert triggered",
]


@pytest.mark.parametrize("error", OF_THE_MACHINE + OF_THE_PROGRAM)
def test_the_machine_is_examined_only_for_an_error_that_it_may_have_caused(error):
    calls_for_it = examination.error_calls_for_it(records.Raised(0, error, error), rulebook.builtin())
    assert calls_for_it == (error in OF_THE_MACHINE)


def failure(moment, caught):
    return {"at": moment, "error": "KeyError", "text": "", "caught": caught}


def test_an_error_that_was_printed_counts_only_if_the_process_then_ended():
    assert failures.culprit([process(failure=failure(59.0, caught=True))]).pid == 1
    assert failures.culprit([process(failure=failure(49.0, caught=True), written=51.0)]) is None
    assert failures.culprit([process(failure=failure(55.0, caught=True), written=99.0)]) is None


def test_the_first_rank_to_fail_is_the_culprit():
    moments = {1: 59.0, 2: 57.0, 3: 58.0}
    ranks = [process(pid=pid, torch="2.9", failure=failure(moment, caught=False)) for pid, moment in moments.items()]
    assert failures.culprit(ranks).pid == 2


def test_the_threads_of_ranks_add_up_and_a_containers_quota_limits_the_cores():
    threads = {"count": 16, "cores": list(range(16)), "quota": 4.0, "running": 20.0, "waiting": 60.0, "seconds": 10.0}
    together = costs.threads([process(pid=1, threads=threads), process(pid=2, threads=threads)])
    assert msgspec.structs.asdict(together) == {"count": 32, "processes": 2, "cores": 4, "ready": 16, "waiting": 0.75}
    later = process(pid=2, started=70.0, written=90.0, threads=threads)
    assert costs.threads([process(pid=1, threads=threads), later]).count == 16


def test_a_long_stall_is_told_once_while_the_program_still_runs(tmp_path):
    (tmp_path / "started").touch()
    said = []
    notices = Notices(tmp_path, "/", said.append)
    for seconds in (20, 70, 100):
        stall = {"stack": [[at(5)], "", "", ""], "seconds": seconds, "share": 1, "longest_before": 1, "steps": 101}
        (tmp_path / "1.json").write_text(json.dumps(record(stall=stall, rank=3, written=time.time() + 600)))
        notices.look()
    assert said == ["rank 3 has made no step for 70 s, and is at train.py:5"]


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
    assert [(member.pid, member.rank) for member in loops.stepping(family)] == [(3, 0), (2, 1), (6, None)]


def test_records_that_a_kill_cut_short_are_read_as_far_as_they_go(tmp_path):
    (tmp_path / "1.json").write_text(json.dumps(record(open_window=WINDOW | {"count": 104, "steps": 3})))
    (tmp_path / "1.windows").write_text(json.dumps(WINDOW) + '\n{"kind": "optim')
    (tmp_path / "2.json").write_text('{"pid": ')
    (only,) = records.load(tmp_path)
    assert [window.count for window in only.windows] == [101, 104]
