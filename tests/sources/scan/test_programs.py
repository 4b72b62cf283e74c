"""Each rule on programs that have its mistake, written in many ways, and on sound ones that look alike."""

import ast
import builtins
from collections import Counter

import pytest

from envdoctor.diagnosis.engine import diagnose
from envdoctor.knowledge import rulebook
from envdoctor.model.facts import Facts, Observation, Scan
from envdoctor.sources.scan.checks import CHECKS
from envdoctor.sources.scan.source import Source
from tests.sources.scan.samples import SAMPLES, found, mistakes, patched

FAULTY = [each for each in SAMPLES if each.due]


def over(samples):
    return pytest.mark.parametrize("sample", samples, ids=[each.name for each in samples])


@over(SAMPLES)
def test_exactly_the_marked_lines_are_found(sample):
    assert found(sample.text) == sample.due


@over(SAMPLES)
def test_the_sieve_loses_nothing(sample):
    assert found(sample.text, [check._replace(words=(("",),)) for check in CHECKS]) == sample.due


@over(FAULTY)
def test_the_edit_is_valid_code_that_removes_the_finding_and_adds_no_alarm(sample):
    before = Counter((each.rule, each.case) for each in mistakes(sample.text))
    for mistake in mistakes(sample.text):
        assert bool(mistake.patches) == (mistake.at.node.lineno not in sample.without_edit)
        if mistake.patches:
            text = patched(sample.text, mistake.patches)
            compile(text, "train.py", "exec")
            after = Counter((each.rule, each.case) for each in mistakes(text))
            assert after[mistake.rule, mistake.case] < before[mistake.rule, mistake.case], text
            assert set(after - before) <= {("captured-output", "unfiltered")}, text


def renamed(text):
    """The same program, with its variables called v0, v1 and so on. Those that are also keywords of calls stay."""
    tree = ast.parse(text)
    nodes = list(ast.walk(tree))
    kept = {each.arg for each in nodes if isinstance(each, ast.keyword)} | set(vars(builtins))
    kept |= {each.attr for each in nodes if isinstance(each, ast.Attribute)}
    kept |= {each.asname or each.name for each in nodes if isinstance(each, ast.alias)}
    kept |= {name for each in nodes if isinstance(each, ast.Global | ast.Nonlocal) for name in each.names}
    kept |= {each.arg for each in nodes if isinstance(each, ast.arg)}
    own = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)} - kept
    names = {name: f"v{number}" for number, name in enumerate(sorted(own))}
    for each in nodes:
        if isinstance(each, ast.Name):
            each.id = names.get(each.id, each.id)
    return ast.unparse(tree) + "\n"


@over(SAMPLES)
def test_names_and_layout_do_not_matter(sample):
    assert sorted(each[:2] for each in found(renamed(sample.text))) == sorted(each[:2] for each in sample.due)


def test_every_case_that_scan_reports_is_reached_and_reads_whole():
    book = rulebook.builtin()
    observations = [
        Observation(each.rule, each.case, Source(sample.name, sample.text).location(each.at.node), each.values)
        for sample in FAULTY
        for each in mistakes(sample.text)
    ]
    report = diagnose(Facts(observations=observations, scan=Scan(1, 1)), book)
    assert len(report.findings) == len(observations)
    assert [each for each in report.findings if "unknown" in each.title + each.evidence[0] or not each.fixes] == []

    cases = {
        (rule.id, case.name) for rule in book.rules.values() if book.families[rule.id] == "code" for case in rule.case
    }
    only_at_run_time = {"measured", "forked", "raised", "kept", "unchanged", None}
    assert {name for _, name in cases - {(each.rule, each.case) for each in observations}} <= only_at_run_time
