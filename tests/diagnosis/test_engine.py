import msgspec
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.diagnosis.engine import diagnose
from envdoctor.knowledge import rulebook
from envdoctor.model.facts import Facts
from envdoctor.model.report import Report
from envdoctor.redact.facts import redacted
from tests.diagnosis.changes import PASCAL, stuck, vision
from tests.diagnosis.rows import ROWS
from tests.machines import NO_DRIVER, alarms, cards, driver, env, machine, package, report, stage, torch, words


def test_without_facts_every_rule_is_silent():
    result = diagnose(Facts(), rulebook.builtin())
    assert (result.findings, result.verdict, result.exit_status(strict=True)) == ([], "unknown", 0)


def test_a_deadline_during_the_import_leaves_the_verdict_unknown():
    assert report(stuck("import", 80)).verdict == "unknown"


def test_a_consequence_becomes_evidence():
    result = report(cards(PASCAL), driver("535.54.03", "12.2"))
    assert alarms(result) == ["gpu-too-old"]
    assert "Driver 535.54.03 supports CUDA 12.2" in result.findings[0].evidence[-1]


def test_two_faults_give_two_alarms_and_errors_come_first():
    result = report(NO_DRIVER, {"machine.shm_mib": 64}, torch("2.13.0+cpu", None))
    assert alarms(result) == ["torch-cpu-build", "driver-missing", "shm-small"]


def test_a_later_fix_does_not_undo_an_earlier_one():
    companion = vision("0.24.1+cu130", requires_torch="==2.9.1")
    first, second = report(cards(PASCAL), {"packages": [package("torch", "2.14.1"), companion]}).findings
    assert "torchvision==0.29.1+cu126" in first.fixes[0].commands[-1]
    assert [fix.commands for fix in second.fixes] == [[]]


def test_ignoring_a_cause_does_not_bring_up_its_consequences():
    result = report(cards(PASCAL), driver("535.54.03", "12.2"), {"options.ignore": ["gpu-too-old"]})
    assert (result.findings, result.exit_status()) == ([], 0)


def test_a_warning_fails_only_when_strict():
    result = report(env(CUDA_LAUNCH_BLOCKING="1"))
    assert (result.exit_status(), result.exit_status(strict=True)) == (0, 1)


@given(st.lists(st.sampled_from([part for row in ROWS for part in (row.fault, row[4])]), max_size=5))
def test_any_mix_of_faults_is_diagnosed_the_same_when_redacted_or_read_back(changes):
    book, facts = rulebook.builtin(), machine(*changes)
    plain, ticket = diagnose(facts, book), diagnose(redacted(facts), book, redacted=True)
    assert [(f.id, f.severity) for f in ticket.findings] == [(f.id, f.severity) for f in plain.findings]
    assert diagnose(msgspec.json.decode(ticket.to_json(), type=Report).facts, book, redacted=True) == ticket
    assert all(finding.fixes for finding in plain.findings if finding.severity != "info")
    assert plain.to_html().endswith("</html>\n") and plain.to_markdown().startswith("### ")
    assert plain.headline in " ".join(str(plain).split())


def waiting_after_an_import_of(seconds):
    stages = [stage("import", seconds=seconds), stage("available", "timeout", 90 - seconds)]
    return report({"stages": stages, "probes": {"live": {"outcome": "timeout"}}})


def test_a_deadline_that_the_import_used_up_is_no_hang():
    result = waiting_after_an_import_of(75)
    assert (result.verdict, [finding.id for finding in result.findings]) == ("unknown", ["probe-failed"])


def test_a_driver_that_answered_is_not_rebooted():
    (finding,) = waiting_after_an_import_of(2).findings
    assert finding.id == "driver-hang" and "reboot" not in words(finding).lower()


def test_a_stage_that_died_shows_what_it_printed():
    probes = {"live": {"outcome": "crashed", "detail": "SIGABRT", "output": "starting\nfree(): invalid pointer"}}
    (finding,) = report({"stages": [stage("import", "crashed", error="SIGABRT")], "probes": probes}).findings
    assert finding.evidence[-1] == "Before that, it printed: free(): invalid pointer"
