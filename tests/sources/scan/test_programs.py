"""Each check on programs that have its mistake, written in many ways, and on sound ones that look alike."""

import ast
import builtins
from collections import Counter

import pytest

from envdoctor.diagnosis.engine import diagnose
from envdoctor.knowledge import rulebook
from envdoctor.model.facts import Facts, Observation, Scan
from envdoctor.sources.scan.checks import CHECKS
from envdoctor.sources.scan.source import Source
from envdoctor.sources.scan.syntax import nodes_in, stored_names
from tests.sources.scan.samples import SAMPLES, found, mistakes, patched

FAULTY = [sample for sample in SAMPLES if sample.due]


def over(samples):
    return pytest.mark.parametrize("sample", samples, ids=[sample.name for sample in samples])


def cases(text):
    return Counter((mistake.rule, mistake.case) for mistake in mistakes(text))


@over(SAMPLES)
def test_exactly_the_marked_lines_are_found(sample):
    assert found(sample.text) == sample.due


@over(SAMPLES)
def test_the_sieve_loses_nothing(sample):
    assert found(sample.text, [check._replace(words=(("",),)) for check in CHECKS]) == sample.due


@over(FAULTY)
def test_the_edit_is_valid_code_that_removes_the_finding_and_adds_no_alarm(sample):
    before = cases(sample.text)
    for mistake in mistakes(sample.text):
        assert bool(mistake.patches) == (mistake.at.node.lineno not in sample.without_edit)
        if mistake.patches:
            text = patched(sample.text, mistake.patches)
            compile(text, "train.py", "exec")
            after = cases(text)
            assert after[mistake.rule, mistake.case] < before[mistake.rule, mistake.case], text
            assert set(after - before) <= {("captured-output", "unfiltered")}, text


def _fixed_names(node):
    """Gives the names in a node that mean something outside the program's own variables."""
    match node:
        case ast.keyword(arg=name) | ast.arg(arg=name) | ast.Attribute(attr=name):
            return [name]
        case ast.alias():
            return [node.asname or node.name]
        case ast.Global() | ast.Nonlocal():
            return node.names
    return []


def renamed(text):
    """Gives the same program, with its variables called v0, v1 and so on."""
    tree = ast.parse(text)
    own = stored_names(tree) - set(vars(builtins))
    for node in ast.walk(tree):
        own.difference_update(_fixed_names(node))
    names = {name: f"v{number}" for number, name in enumerate(sorted(own))}
    for variable in nodes_in(tree, ast.Name):
        variable.id = names.get(variable.id, variable.id)
    return ast.unparse(tree) + "\n"


@over(SAMPLES)
def test_names_and_layout_do_not_matter(sample):
    assert cases(renamed(sample.text)) == Counter((rule, case) for rule, case, _ in sample.due)


def test_every_case_that_scan_reports_is_reached_and_reads_whole():
    book = rulebook.builtin()
    observations = []
    for sample in FAULTY:
        for mistake in mistakes(sample.text):
            location = Source(sample.name, sample.text).location(mistake.at.node)
            observations.append(Observation(mistake.rule, mistake.case, location, mistake.described()))
    report = diagnose(Facts(observations=observations, scan=Scan(1, 1)), book)
    assert len(report.findings) == len(observations)
    for finding in report.findings:
        assert finding.fixes and "unknown" not in finding.title + finding.evidence[0], finding

    reached = {(seen.rule, seen.case) for seen in observations}
    # The others are run's cases, and one that takes two files.
    reached_elsewhere = {"by-helper", "measured", "forked", "raised", "kept", "unchanged", None}
    reached_elsewhere |= {"examined", "share", "callers"}
    for rule in book.rules.values():
        if book.families[rule.id] == "code":
            assert {case.name for case in rule.case if (rule.id, case.name) not in reached} <= reached_elsewhere
