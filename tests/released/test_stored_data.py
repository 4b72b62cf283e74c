"""Each folder here holds files that the release of that commit wrote or read. They must keep opening, whole."""

import json
import shutil
from pathlib import Path

import pytest

import envdoctor
from envdoctor import pipeline
from envdoctor.knowledge import rulebook
from envdoctor.machine import Patient
from envdoctor.repair import snapshots
from envdoctor.repair.undo import Undo
from envdoctor.sources import files
from tests.machines import alarms

FIRST = Path(__file__).parent / "8c98419"


def reopened(name, book=None):
    return pipeline.explain([(name, files.load(str(FIRST / name)))], book or rulebook.builtin(), redact=True)


def holds(now, then):
    """Whether `now` has all that `then` had."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize(
    ("name", "source", "finding"),
    [
        ("ticket.json", "probes", "driver-too-old"),
        ("paste.json", "paste", "gpu-too-old"),
        ("scan.json", "scan", "late-visible-devices"),
        ("run.json", "run", "not-environment"),
    ],
)
def test_a_report_keeps_its_facts_and_its_finding(name, source, finding):
    report = reopened(name)
    assert (report.facts.source, report.findings[0].id) == (source, finding)
    assert holds(report.to_dict()["facts"], json.loads((FIRST / name).read_text())["facts"])


@pytest.mark.parametrize("name", ["ticket.md", "ticket.html"])
def test_a_posted_ticket_opens(name):
    report = reopened(name)
    assert alarms(report)[0] == "driver-too-old"
    assert report.facts.torch == reopened("ticket.json").facts.torch


def test_a_summary_keeps_its_machines():
    saved, fleet = json.loads((FIRST / "summary.json").read_text()), reopened("summary.json")
    assert (fleet.findings[0].id, len(fleet.findings[0].machines)) == ("driver-too-old", 2)
    for member, then in zip(fleet.machines, saved["machines"], strict=True):
        assert member.name == then["name"] and holds(member.report.to_dict()["facts"], then["report"]["facts"])


def test_a_rule_file_loads_and_is_applied():
    book = rulebook.load([FIRST / "rules.toml"])
    assert "old-node-image" in alarms(reopened("ticket.json", book))
    (finding,) = pipeline.explain([("-", "cannot reach the licence server")], book, redact=True).findings
    assert finding.fixes[0].commands == ["python -m pip install --upgrade site-tools", "sudo reboot"]


def test_the_record_of_a_repair_gives_the_way_back(empty):
    empty.record("numpy", "1.26.4")
    facts = envdoctor.check(empty.python, quick=True, redact=False).facts
    snapshots.folder(facts.python).mkdir()
    shutil.copy(FIRST / "undo.json", snapshots.folder(facts.python) / "before-20261225-120000-000000000.json")
    (command,) = Undo(Patient(facts)).commands
    assert command.endswith("pip install --force-reinstall --no-deps numpy===2.2.6")
