"""A tick must be earned, and a reply says only what the paste shows."""

import textwrap

import pytest

from envdoctor import pipeline
from envdoctor.knowledge import rulebook
from envdoctor.render.views import plan as plan_view
from envdoctor.render.views import report as view
from envdoctor.repair import planning
from tests.diagnosis.rows import ROWS
from tests.formats import FORMS, written
from tests.machines import NO_TORCH, alarms, cards, gpu, ran, report, words
from tests.sources.paste.samples import collect_env, explained

TRACEBACK = """Traceback (most recent call last):
  File "/env/lib/python3.12/site-packages/trainer/loop.py", line 8, in fit
  File "/env/lib/python3.12/site-packages/frobnicator/core.py", line 3, in start
RuntimeError: the frobnicator did not start
"""
FAULTS = list({row.rule: row for row in ROWS if row.severity != "info"}.values())


def mailed(text, **options):
    return "".join(f"> {part}\n" for line in text.splitlines() for part in textwrap.wrap(line, 70, **options) or [""])


@pytest.mark.parametrize(
    "dump", [collect_env(), report(ran()).to_markdown(), str(report(ran()))], ids=["env", "md", "text"]
)
def test_an_unexplained_error_is_quoted_with_its_package_and_earns_no_tick(dump):
    assert explained(dump).verdict == "ok"
    result = explained(TRACEBACK + dump)
    assert (result.verdict, result.next_step.package) == ("unknown", "frobnicator")
    assert "frobnicator raised: RuntimeError: the frobnicator did not start (line 4)" in str(result)


@pytest.mark.parametrize(
    "trouble", ["Killed", "Aborted (core dumped)", "ERROR worker died", "training is slow", "it hangs"]
)
def test_trouble_without_an_exception_earns_no_tick(trouble):
    assert explained(f"{collect_env()}\n{trouble}\n").verdict == "unknown"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("damage", [str, mailed, lambda text: text[:2000]], ids=["whole", "mailed", "cut"])
def test_our_own_report_gives_its_findings_back_and_no_broken_command(form, damage):
    for row in FAULTS[:: 1 if form == "text" else 3]:
        original = report(row.fault)
        again = explained(damage(written(view, original, form)))
        assert alarms(again)[:1] == alarms(original)[:1], row.rule
        known = {command for finding in original.findings for fix in finding.fixes for command in fix.commands}
        assert set(again.findings[0].fixes[0].commands) <= {*known, "envdoctor fix"}, row.rule


@pytest.mark.parametrize("form", FORMS)
def test_our_own_plan_gives_its_findings_back(form):
    planned = planning.plan(report(NO_TORCH), rulebook.builtin())
    assert alarms(explained(written(plan_view, planned, form))) == ["torch-missing"]


@pytest.mark.parametrize("options", [{}, {"break_long_words": False}])
def test_a_mailed_ticket_has_exactly_its_facts(options):
    original = report(cards(gpu(name="GeForce GTX 1080 - a > b", capability="6.1")), {"python.prefix": "/my env/a-b"})
    assert explained(mailed(original.to_markdown(), **options)).facts == original.facts


def test_a_healthy_report_that_is_cut_short_earns_no_tick():
    assert explained(str(report(ran()))[:200]).verdict == "unknown"


def test_a_bare_cuda_version_is_not_called_nvccs():
    result = explained("GPU: Tesla P40\nCUDA 12.8\ntorch 2.11.0+cu128")
    assert alarms(result) == ["gpu-too-old"] and "nvcc" not in str(result)


def test_a_sentence_is_not_called_the_pci_bus():
    (finding,) = explained("GPU: none\nRuntimeError: Found no NVIDIA driver on your system.").findings
    assert finding.id == "no-gpu" and "PCI" not in words(finding)


def test_a_sites_signature_is_found_in_the_middle_of_a_long_log(tmp_path):
    rule = '[[rule]]\nid = "quota"\nseverity = "error"\ntitle = "Over quota"\n[[rule.case]]\nevidence = "{error}"\n'
    (tmp_path / "site.toml").write_text(rule + 'signatures = ["quota of \\\\d+ exceeded"]')
    book = rulebook.load([tmp_path / "site.toml"])
    for noise in ("step {} is done", "cuda {} is busy"):
        half = "".join(noise.format("".join(chr(97 + int(digit)) for digit in str(n))) + "\n" for n in range(20_000))
        assert alarms(pipeline.explain([("log", f"{half}quota of 5 exceeded\n{half}")], book, False)) == ["quota"]
