import re
import shutil
from typing import get_args

import pytest

from envdoctor import InputError, pipeline
from envdoctor.base import limits, resources
from envdoctor.diagnosis.detectors import DETECTORS
from envdoctor.diagnosis.detectors.pasted import FOR_PASTES
from envdoctor.diagnosis.detectors.training import FOR_RUNS
from envdoctor.diagnosis.engine import diagnose
from envdoctor.fixes.advisors import ADVISORS
from envdoctor.knowledge import rulebook, validation
from envdoctor.knowledge.rules import Advice
from envdoctor.model.facts import Installer
from tests.lab import ROOT
from tests.machines import cards, driver, env, gpu, machine, package, torch

# The example in the manual.
SITE_RULE = re.search(r"```toml\n(.*?)```", (ROOT / "docs/rules.md").read_text(encoding="utf-8"), re.DOTALL)[1]
CONDITION = '{ fact = "driver.version", version = "<570" }'


def load(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "site.toml"
    path.write_text(text, encoding=encoding)
    return rulebook.load([path])


def test_the_built_in_rules_are_valid_explained_and_sourced():
    book = rulebook.builtin()
    for rule in book.rules.values():
        assert list(validation.mistakes(rule, book.rules, builtin=True)) == [], rule.id
        assert rule.about and rule.fix and rule.sources and set(rule.sources) <= set(book.sources), rule.id
    computed = {rule.id for rule in book.rules.values() if any(case.computed for case in rule.case)}
    # The cases of these families can also come as observations, from `scan`, `run` and `bench-collective`.
    assert {*DETECTORS, *FOR_PASTES, *FOR_RUNS} <= computed
    assert {book.families[name].name for name in computed - {*DETECTORS, *FOR_PASTES, *FOR_RUNS}} <= {
        "code",
        "training",
        "distributed",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_site_rule_is_applied_and_its_values_are_quoted(tmp_path, encoding):
    book = load(tmp_path, SITE_RULE, encoding)
    facts = machine(torch("2.9.1", "12.8"), driver("550.54.15", "12.4"), {"python.executable": "/a b/python"})
    (finding,) = diagnose(facts, book).findings
    assert (finding.id, finding.evidence) == ("old-node-image", ["This node still has driver 550.54.15."])
    assert finding.fixes[0].commands == ["srun --constraint=image2026 '/a b/python' train.py"]
    assert diagnose(machine(), book).findings == []


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ('fact = "gpus.name", matches = "T4"', True),
        ('fact = "gpus.free_mib", above = 100, below = 1000', False),
        ('fact = "packages.numpy.version", version = ">=2"', True),
        ('fact = "packages.mkl.version", version = ">=0"', False),
        ('fact = "environment.NCCL_DEBUG", is = ["INFO", "TRACE"]', True),
        ('fact = "environment.CC", is_not = "gcc"', False),  # a rule that lacks its facts is silent
        ('fact = "machine.wsl", is = false', True),
    ],
)
def test_conditions(tmp_path, condition, holds):
    book = load(tmp_path, SITE_RULE.replace(CONDITION, f"{{ {condition} }}"))
    facts = machine(
        torch("2.14.1", "13.0", package("numpy", "2.1")), env(NCCL_DEBUG="INFO"), {"gpus": [gpu(), gpu(1, "T4")]}
    )
    assert ("old-node-image" in [finding.id for finding in diagnose(facts, book).findings]) == holds


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('severity = "warning"', 'severity = "fatal"', "rule[0].severity: Invalid enum value 'fatal'"),
        ('severity = "warning"', 'severety = "warning"', "rule[0]: Object contains unknown field 'severety'"),
        ('severity = "warning"', "", "rule[0]: Object missing required field 'severity'"),
        ('severity = "warning"', "severity = warning", "not valid TOML: Invalid value (at line"),
        ("format = 1", "[package.mine]\nlibraries = '('", "package.mine.libraries: not a regular expression"),
        ("format = 1", "[package.mine]\noptional = 'yes'", "package.mine.optional: 'yes' is not a range"),
        ('severity = "warning"', 'severity = "info"\nsupersedes = ["x"]', "rule[0].supersedes: there is no rule x"),
        ('"driver.version"', '"driver.versoin"', "rule[0].case[0].when[0].fact: there is no fact driver.versoin"),
        ('"driver.version"', '"driver"', "driver is a group of facts"),
        ('"driver.version"', '"environment.HF_TOKEN"', "HF_TOKEN is not among the variables"),
        ('"<570"', '"570"', "rule[0].case[0].when[0].version: '570' is not a range"),
        ('version = "<570"', 'matches = "("', "rule[0].case[0].when[0].matches: not a regular expression"),
        (', version = "<570"', "", "rule[0].case[0].when[0]: needs one of"),
        (CONDITION, "", "rule[0].case[0]: needs 'when' or 'signatures'"),
        ("{driver.version}", "{driver.__class__}", "rule[0].case[0].evidence: there is no fact driver.__class__"),
        ("commands = [", 'pip = ["install", ["install"]]\ncommands = [', "rule[0].fix[0].pip: give either"),
        ("evidence =", 'signatures = [{ pattern = "a", example = "b" }]\nevidence =', "a does not match its example"),
        ("format = 1", "format = 2", "format: Invalid enum value 2"),
    ],
)
def test_a_bad_rule_file_names_the_file_and_the_key(tmp_path, old, new, message):
    assert old in SITE_RULE
    with pytest.raises(InputError) as caught:
        load(tmp_path, SITE_RULE.replace(old, new))
    assert str(caught.value).startswith(f"{tmp_path / 'site.toml'}: ")
    assert message in str(caught.value)


def test_a_file_in_another_encoding_is_named_as_such(tmp_path):
    with pytest.raises(InputError, match="must be saved as UTF-8"):
        load(tmp_path, SITE_RULE, "utf-16")


def test_a_fix_can_hold_several_package_operations(tmp_path):
    calls = 'pip = [["uninstall", "a"], ["install", "--force-reinstall", "b"]]\ncommands = ['
    book = load(tmp_path, SITE_RULE.replace("commands = [", calls))
    (fix,) = diagnose(machine(torch("2.9.1", "12.8"), driver("550.54.15", "12.4")), book).findings[0].fixes
    assert [(step.verb, step.arguments[-1]) for step in fix.operations] == [("uninstall", "a"), ("install", "b")]


def test_the_names_of_the_rule_files_mean_nothing(tmp_path, monkeypatch):
    expected = rulebook.builtin()
    shutil.copytree(ROOT / "knowledge", tmp_path, dirs_exist_ok=True)
    for number, path in enumerate(sorted(tmp_path.glob("rules/*.toml"), reverse=True)):
        path.rename(path.with_stem(f"file{number}"))
    monkeypatch.setattr(resources, "folder", lambda _: tmp_path)
    renamed = rulebook.builtin.__wrapped__()
    assert renamed == expected and list(renamed.rules) == list(expected.rules)


def test_the_lists_that_are_kept_in_two_places_agree():
    assert set(ADVISORS) == set(get_args(Advice))
    assert get_args(Installer) == limits.INSTALLERS


def test_a_sites_rule_replaces_a_built_in_one_of_its_id_but_not_another_sites(tmp_path):
    book = load(tmp_path, SITE_RULE.replace("old-node-image", "gpu-busy"))
    facts = machine(cards(gpu(compute_mode="prohibited")))
    assert book.rules["gpu-busy"].title.startswith("This node") and diagnose(facts, book).findings == []
    with pytest.raises(InputError, match="there is already a rule gpu-busy"):
        rulebook.load([tmp_path / "site.toml"] * 2)


def test_a_sites_signature_fills_placeholders(tmp_path):
    book = load(
        tmp_path,
        """[[rule]]
id = "licence"
severity = "error"
title = "{server} refuses {tool}"
[[rule.case]]
signatures = [{ pattern = 'no seat on (?P<server>\\w+)', example = "no seat on a", values = { tool = "solver" } }]
evidence = "{error}"
""",
    )
    (finding,) = pipeline.explain([("log", "RuntimeError: no seat on lic2")], book, False).findings
    assert finding.title == "lic2 refuses solver"
