import pytest

from envdoctor.sources.remote import frames, tasks
from envdoctor.sources.remote.responders import Responders

RECORD = {"known": {}, "probes": {}}


def knock(host, rank="", pid=1):
    return f"@envdoctor-knock {host},{rank},{pid} {host},{rank},{pid};"


def said(sender, host, number=0, rank="", **body):
    message = {"host": host, "knock": f"{host},{rank},1", **body}
    return [line.decode() for line in frames.encode(f"{sender:012}", number, message)]


def task(rank, size, nodes=""):
    return {"rank": rank, "size": size, "nodes": nodes, "step": ["7", "0", None]}


def answers(lines, failure=None):
    responders = Responders("launch")
    for line in lines:
        responders.read(line)
    return [(answer.host, answer.rank, answer.record is not None) for answer in responders.answers(failure)]


def test_clones_with_one_name_and_one_process_id_are_two_machines():
    lines = [knock("ubuntu"), knock("ubuntu"), *said(1, "ubuntu", record=RECORD), *said(2, "ubuntu", record=RECORD)]
    assert answers(lines) == [("ubuntu", None, True)] * 2
    assert answers(lines[:-1]) == [("ubuntu", None, True), ("ubuntu", None, False)]


def test_a_knock_that_another_cut_into_is_no_machine():
    lines = [knock("gpu1")[:20] + knock("node2")[21:], *said(1, "gpu1", record=RECORD)]
    assert answers(lines) == [("gpu1", None, True)]


@pytest.mark.parametrize(
    ("nodes", "absent"),
    [("gpu[1-3]", [("gpu2", None), ("gpu3", None)]), ("", [(None, 1), (None, 2)]), ("gpu1", [(None, 1), (None, 2)])],
)
def test_tasks_that_never_spoke_are_named_by_node_or_else_by_rank(nodes, absent):
    lines = said(1, "gpu1", record=RECORD, task=task(0, 3, nodes))
    assert answers(lines) == [("gpu1", 0, True), *((host, rank, False) for host, rank in absent)]


def test_the_step_that_envdoctor_itself_runs_in_has_no_absent_tasks(monkeypatch):
    for name, value in {"PROCID": "0", "STEP_NUM_TASKS": "3", "JOB_ID": "7", "STEP_ID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert answers(said(1, "gpu1", record=RECORD, task=task(0, 3))) == [("gpu1", None, True)]


def test_a_launcher_that_fails_counts_unless_all_its_tasks_answered():
    assert answers(said(1, "a", record=RECORD), "ended badly") == [("a", None, True), (None, None, False)]
    assert answers(said(1, "a", record=RECORD, task=task(0, 1)), "ended badly") == [("a", 0, True)]


def test_a_host_that_a_launchers_ssh_cannot_reach_is_named():
    lines = ["b: ssh: connect to host b port 22: No route to host", *said(1, "a", record=RECORD)]
    assert answers(lines) == [("a", None, True), ("b", None, False)]


def test_a_result_that_was_lost_is_asked_for_again():
    responders = Responders("launch")
    assert responders.read(*said(1, "a", 1, delivered=True)) == [f"{1:012}"]
    assert responders.read(*said(1, "a", record=RECORD)) + responders.read(*said(1, "a", 2, delivered=True)) == []


@pytest.mark.parametrize(
    ("nodes", "names"),
    [("gpu[08-10,12],login", "gpu08 gpu09 gpu10 gpu12 login"), ("r[1-2]n[9-10]", "r1n9 r1n10 r2n9 r2n10"), ("", "")],
)
def test_slurms_lists_of_nodes(nodes, names):
    assert tasks.expand(nodes) == names.split()


def test_a_reply_that_was_lost_is_asked_for_again():
    responders = Responders("launch")
    responders.read(*said(1, "a", record=RECORD))
    assert responders.read(*said(1, "a", 2, delivered=True, replied=1)) == [f"{1:012}"]
    responders.read(*said(1, "a", 1, reply={"number": 1}))
    assert responders.read(*said(1, "a", 3, delivered=True, replied=1)) == []
    assert responders.heard[0].reply == {"number": 1}
