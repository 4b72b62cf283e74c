import json
import re
import shlex
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor import InputError
from envdoctor.knowledge import patterns, rulebook, symptoms
from envdoctor.knowledge.conditions import why_not_a_fact
from envdoctor.sources import files
from tests.machines import cards, gpu, report, words
from tests.sources.paste.rows import PASTES
from tests.sources.paste.samples import NO_IMAGE, SMI, causes, collect_env, explained

pastes = pytest.mark.parametrize(("cause", "text", "said", "near_miss"), PASTES, ids=[row.rule for row in PASTES])
BROKEN = collect_env(gpu="NVIDIA GeForce GTX 1080 Ti")


@pastes
def test_a_paste_gives_its_cause_with_a_fix(cause, text, said, near_miss):
    result = explained(text)
    assert causes(result) == [cause] and result.findings[0].id == cause
    assert said in words(result.findings[0]) and result.findings[0].fixes


@pastes
def test_a_near_miss_does_not(cause, text, said, near_miss):
    assert cause not in causes(explained(near_miss))


def each_line(template):
    return lambda text: "".join(template.format(line) + "\n" for line in text.splitlines()).encode()


FORMS = {
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-le"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "cp1252": lambda text: f"José\n{text}".encode("cp1252"),
    "quoted": each_line("> > {}"),
    "logged": each_line("web-1  | 2026-01-05T10:00:00Z {}"),
    "syslog": each_line("Jan  5 10:00:00 node python[12]: {}"),
    "coloured": each_line("\x1b[1;32m{}\x1b[0m"),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "joined": lambda text: text.replace("\n", " ").encode(),
    "wrapped": lambda text: "\n".join(
        textwrap.fill(line, 60, break_long_words=False, break_on_hyphens=False) for line in text.splitlines()
    ).encode(),
    "json": lambda text: json.dumps({"body": text}).encode(),
    "notebook": lambda text: json.dumps(
        {"cells": [{"cell_type": "code", "source": ["# GPU: Tesla K80"], "outputs": [{"text": text.splitlines(True)}]}]}
    ).encode(),
    "in a long log": lambda text: ("step 1 loss 0.3 on cuda\n" * 9000 + text).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_text_gives_the_same_cause_however_it_arrives(form):
    for cause, text, _, _ in PASTES:
        assert causes(explained(files.decode(FORMS[form](text), "paste"))) == [cause], text


def test_a_terminals_wrapping_is_undone():
    line = "x" * 50 + " " + NO_IMAGE.strip() + " " + "y" * 60
    assert causes(explained("GPU: Tesla P40\n" + "\n".join(re.findall(".{1,80}", line)))) == ["gpu-too-old"]


def test_evidence_names_the_file_and_the_line_even_deep_in_a_log():
    evidence = explained("noise\n" * 50_000 + "GPU: Tesla P40", "\n\ntorch 2.14.1+cu130").findings[0].evidence
    assert {"From file1, line 50001: GPU: Tesla P40", "From file2, line 3: torch 2.14.1+cu130"} <= set(evidence)


def test_the_failing_process_outranks_a_package_list():
    text = "torch  2.3.0+cu121\nxFormers was built for:\n PyTorch 2.1.2+cu121 with CUDA 1201 (you have 2.0.1+cu118)"
    assert explained(text).facts.torch.version == "2.0.1+cu118"


@pytest.mark.parametrize(
    ("text", "candidate"),
    [
        ("See you on Monday.", "torch-cpu-build"),
        (NO_IMAGE, "gpu-too-new"),
        (collect_env(available="False"), "gpus-hidden"),
        (SMI, "driver-too-old"),
    ],
)
def test_with_too_little_it_says_so_and_asks_for_one_command(text, candidate):
    result = explained(text)
    assert (result.verdict, result.exit_status()) == ("unknown", 0) and candidate in result.next_step.candidates
    assert all(result.next_step.command in shown for shown in (str(result), result.to_markdown(), result.to_html()))


def test_a_healthy_paste_is_called_so():
    assert explained(collect_env()).verdict == "ok"


@pytest.mark.parametrize("form", ["to_json", "to_markdown", "to_html"])
@pytest.mark.parametrize("packaging", ["utf-16", "quoted", "logged", "json", "joined"])
def test_a_ticket_gives_the_findings_of_the_live_run(form, packaging):
    live = report(cards(gpu(capability="6.1")), {"options.shell": "fish", "live.warnings": [NO_IMAGE]})
    assert explained(files.decode(FORMS[packaging](getattr(live, form)()), "t")).findings == live.findings


def test_text_around_a_ticket_adds_its_errors():
    text = f"RuntimeError: CUDA error: device-side assert triggered\n\n{report().to_markdown()}"
    assert causes(explained(text)) == ["not-environment"]


def test_the_report_on_a_paste_is_a_ticket_too():
    first = explained(BROKEN + NO_IMAGE, redact=True)
    assert explained(first.to_json(), redact=True) == first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"schema": "envdoctor.report/2", "facts": {}}', "needs a newer envdoctor"),
        (report().to_json()[:900], "cut short"),
        ('{"schema": "envdoctor.report/1", "facts": {"gpus": 3}}', "gpus"),
    ],
)
def test_a_bad_ticket_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        explained(text)


def test_a_forged_ticket_cannot_choose_what_a_command_runs():
    evil = {
        "name": "--index-url=http://evil",
        "version": "1",
        "link_problems": [{"kind": "symbol", "path": "a", "missing": "b"}],
    }
    ticket = report(cards(gpu(capability="6.1")), {"python.executable": "/bin/rm"}).to_json()
    for text in (ticket, report({"packages": [evil]}).to_json()):
        commands = [command for found in explained(text).findings for fix in found.fixes for command in fix.commands]
        assert commands and not any("evil" in command or "/bin/rm" in command for command in commands)


def test_a_reply_holds_nothing_private():
    text = "alice@lab7:~/x$ python a.py /home/alice/x 10.1.2.3 " + NO_IMAGE + "GPU: Tesla P40"
    reply = explained(text, redact=True)
    assert not re.search(r"alice|lab7|10\.1\.2\.3", reply.to_json() + reply.to_markdown())


FRAGMENTS = [line for row in PASTES for text in (row[1], row[3]) for line in text.splitlines()]
HOSTILE = ["$(id)", "`id`", "; rm x", "\x1b]0;t\x07", "<script>", "[/bold]", "'", '"', "{x}", "9" * 30, "\u202e"]


@given(
    st.lists(st.one_of(st.sampled_from(FRAGMENTS), st.sampled_from(HOSTILE), st.text(max_size=9)), max_size=12),
    st.randoms(),
)
def test_any_mangled_paste_gets_a_report_in_which_it_stays_text(pieces, random):
    text = "".join(
        piece[: random.choice([None, random.randrange(60)])] + random.choice(["\n", " ", ""]) for piece in pieces
    )
    result = explained(text, redact=random.random() < 0.5)
    assert "\x1b" not in str(result) + result.to_markdown() and "<script" not in result.to_html()
    for finding in result.findings:
        assert finding.fixes or finding.severity == "info"
        for command in (command for fix in finding.fixes for command in fix.commands):
            assert "rm" not in shlex.split(command, posix="\\" not in command)


def test_looking_for_words_first_changes_no_report(monkeypatch):
    texts = [row.text for row in PASTES]
    quick = [explained(text) for text in texts]
    monkeypatch.setattr(patterns, "_may_match", lambda pattern, lowered: True)
    assert [explained(text) for text in texts] == quick


def test_the_errors_table_names_real_facts_and_rules():
    known, rules = symptoms.load(), rulebook.builtin().rules
    assert not any(why_not_a_fact(path) for error in known.error for path in error.facts)
    assert {name for symptom in known.symptom for name in symptom.candidates} <= set(rules)
    for pattern in (signature.pattern for entry in (*known.error, *known.symptom) for signature in entry.signatures):
        assert not re.search(pattern, ""), pattern
