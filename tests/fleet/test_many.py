"""`diff` over many tickets."""

import json
import os
import subprocess
import sys

import pytest

from envdoctor.cli import diff_inputs
from envdoctor.redact.pseudonyms import pseudonym
from tests import lab
from tests.fleet.fleets import PROBED, fleet
from tests.machines import driver, env, report
from tests.sources.remote.servers import eventually, marked

pytestmark = pytest.mark.slow

COUNT = 2 * diff_inputs.FILES_A_WORKER + 1


@pytest.fixture(scope="module")
def tickets(tmp_path_factory):
    """Enough of them to be shared among processes. The last is the odd one."""
    folder = tmp_path_factory.mktemp("tickets")
    for number in range(1, COUNT + 1):
        odd = driver("580.20.01", "13.0") if number == COUNT else {}
        ticket = report(PROBED, {"machine.hostname": f"gpu{number:03}"}, odd)
        (folder / f"gpu{number:03}.json").write_text(ticket.to_json())
    return folder


def test_a_folder_of_tickets_gives_groups(tickets):
    done = lab.run("diff", tickets)
    assert done.returncode == 0 and len(done.stdout.splitlines()) < 25
    said = ("200 identical machines", "gpu[001-200].json", "Odd one out: gpu201.json", "580.20.01 (group 1: 580.65.06)")
    assert [phrase for phrase in said if phrase not in done.stdout] == []


def test_the_json_keeps_one_value_for_each_machine_and_hides_the_hosts(tickets):
    text = lab.run("diff", *sorted(tickets.iterdir()), "--json").stdout
    result = json.loads(text)
    assert (result["schema"], result["differences"][0]["fact"]) == ("envdoctor.diff/1", "driver.version")
    assert result["differences"][0]["values"] == ["580.65.06"] * (COUNT - 1) + ["580.20.01"]
    assert result["groups"][1]["machines"] == [pseudonym("gpu201") + ".json"] and "gpu201" not in text
    assert result["worse"] == COUNT - 1 and "findings" not in result


def test_one_bad_file_among_many_is_named(tickets, tmp_path):
    (tmp_path / "cut.json").write_text(report().to_json()[:900])
    done = lab.run("diff", tickets, tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1) and "cut.json holds" in done.stderr


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs /proc and two cores")
@pytest.mark.parametrize("victim", ["parent", "worker"])
def test_a_process_that_is_killed_leaves_no_other_waiting(tickets, tmp_path, victim):
    for copy in range(5):
        (tmp_path / str(copy)).symlink_to(tickets)
    command, mark = [*lab.ENVDOCTOR, "diff", *tmp_path.iterdir()], f"MARK={tmp_path}"
    with subprocess.Popen(command, env=lab.environment(MARK=tmp_path), stdout=subprocess.DEVNULL) as parent:
        assert eventually(lambda: len(marked(mark)) > 2)
        os.kill(parent.pid if victim == "parent" else max(set(marked(mark)) - {parent.pid}), 9)
        assert parent.wait(60) == (-9 if victim == "parent" else 0)
    assert eventually(lambda: not marked(mark))


def test_a_saved_summary_stands_for_its_machines(tmp_path):
    (tmp_path / "old.json").write_text(fleet({}, {}).to_json())
    (tmp_path / "new.json").write_text(fleet({}, env(NCCL_DEBUG="INFO")).to_json())

    def groups(*files):
        result = json.loads(lab.run("diff", *files, "--json", "--no-redact", cwd=tmp_path).stdout)
        return [group["machines"] for group in result["groups"]]

    assert groups("new.json") == [["gpu01"], ["gpu02"]]
    assert groups("old.json", "new.json")[1] == ["new.json:gpu02"]
    assert "give it by itself" in lab.run("explain", "old.json", "new.json", cwd=tmp_path).stderr


def test_too_few_machines(tmp_path):
    assert "holds no files" in lab.run("diff", tmp_path).stderr
    (tmp_path / "one.json").write_text(report().to_json())
    assert "two machines or more" in lab.run("diff", tmp_path).stderr
