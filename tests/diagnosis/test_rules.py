"""Each row is a machine with one fault, what the finding must say, and a near miss that must stay silent."""

import pytest

from envdoctor.diagnosis.observation import observe
from envdoctor.knowledge import rulebook
from envdoctor.machine import Patient
from tests.diagnosis.rows import ROWS
from tests.machines import (
    DOCKER,
    WINDOWS,
    alarms,
    cards,
    gpu,
    machine,
    ran,
    report,
    torch,
    words,
)
from tests.sources.paste.library_replies import LIBRARY_REPLIES
from tests.sources.paste.replies import REPLIES
from tests.sources.paste.requested_replies import REQUESTS
from tests.sources.paste.rows import PASTES
from tests.sources.paste.samples import explained

rows = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.rule)


@rows
def test_one_fault_gives_one_alarm_with_a_fix(row):
    result = report(row.fault)
    finding = next(finding for finding in result.findings if finding.id == row.rule)
    assert finding.severity == row.severity
    assert alarms(result) == ([] if row.severity == "info" else [row.rule])
    assert row.says in words(finding) + "\n"
    assert finding.evidence
    assert finding.fixes or row.severity == "info"


@rows
def test_a_near_miss_is_silent(row):
    assert row.rule not in [finding.id for finding in report(row.fault, row.near_miss).findings]


def test_the_rows_and_the_pastes_reach_every_rule_and_every_deciding_case():
    book = rulebook.builtin()
    patients = [Patient(machine(row.fault)) for row in ROWS] + [Patient(explained(row.text).facts) for row in PASTES]
    patients += [Patient(explained(row.text).facts) for row in REPLIES + LIBRARY_REPLIES + REQUESTS]
    # What only `scan`, `run` and `bench-collective` observe is covered beside their own tests.
    rules = [rule for rule in book.rules.values() if rule.id in {row.rule for row in ROWS + PASTES + REPLIES}]
    observed = ("forked", "in-workers", "in-code", "in-code-late", "anomaly", "measured")
    observed += ("module-behind", "module-unregistered", "attribute-behind", "tensor-behind", "input-behind")
    observed += ("all-reduce", "shared", "segment")
    seen = {id(holding.case) for rule in rules for patient in patients for holding in observe(rule, patient)}
    assert {book.families[name].name for name, rule in book.rules.items() if rule not in rules} <= {
        "code",
        "training",
        "distributed",
        "history",  # in test_history.py
        *("memory", "features", "toolkit", "downloads"),  # test_signatures.py pastes the example of every signature
    }
    assert [
        (r.id, case.evidence, case.signatures)
        for r in rules
        for case in r.case
        if not case.supporting and not case.signatures and id(case) not in seen and case.name not in observed
    ] == []


@pytest.mark.parametrize(
    "change", [{}, ran(), DOCKER, WINDOWS, torch("2.19.0.dev1", "13.9"), cards(gpu(capability="12.1"))]
)
def test_a_healthy_machine_has_no_findings(change):
    result = report(change)
    assert (result.findings, result.verdict) == ([], "ok")
