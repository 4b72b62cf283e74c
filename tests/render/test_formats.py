import io
import json
import subprocess
import sys
from html.parser import HTMLParser

import jsonschema
import msgspec
import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from envdoctor.knowledge import rulebook
from envdoctor.model.facts import Facts
from envdoctor.render.document import Audience
from envdoctor.render.formats import terminal
from envdoctor.render.views import report as report_view
from envdoctor.render.views import rules
from tests.diagnosis.changes import PASCAL, benched, nvcc
from tests.diagnosis.rows import ROWS
from tests.formats import written
from tests.lab import ROOT
from tests.machines import cards, env, gpu, ran, report, torch

SCHEMA = json.loads((ROOT / "envdoctor/report.schema.json").read_text())
HOSTILE = "/x/[bold]\x1b]0;title\x07<script>|```\n@team ![a](http://b)/torch.py"


def test_the_shipped_schema_is_current():
    printed = subprocess.run([sys.executable, ROOT / "scripts/schema.py"], capture_output=True, check=True).stdout
    assert json.loads(printed) == SCHEMA, "run: python scripts/schema.py > envdoctor/report.schema.json"


def test_every_report_fits_the_schema_and_80_columns_and_keeps_its_commands_whole():
    validator = jsonschema.Draft202012Validator(SCHEMA)
    for row in ROWS:
        result = report(row.fault)
        validator.validate(json.loads(result.to_json()))
        commands = {command for finding in result.findings for fix in finding.fixes for command in fix.commands}
        lines = set(written(report_view, result, verbose=True).splitlines())
        assert commands <= lines
        assert max(map(len, lines - commands)) <= 80
    assert not validator.is_valid(result.to_dict() | {"verdict": "fine"})


def test_a_healthy_report_is_short_even_with_sixteen_gpus_and_infos():
    gpus = [gpu(index, f"Model {index % 5}") for index in range(16)]
    result = report(
        cards(*gpus, visible=range(15, -1, -1)), ran(), nvcc("12.4"), {"toolkit.compiler": {"found": False}}
    )
    assert len(result.findings) == 3
    assert len(str(result).splitlines()) < 20


def test_the_three_cuda_versions_and_the_fix_are_on_the_first_screen():
    screen = "\n".join(str(report(cards(PASCAL), nvcc("12.4"))).splitlines()[:20])
    for text in ("supports CUDA 13.0", "built with CUDA 13.0", "nvcc 12.4, used only", "torch==2.14.1+cu126"):
        assert text in screen


def test_a_torch_newer_than_the_knowledge_is_said_to_be():
    assert "This PyTorch is newer" in str(report(torch("2.19.0", "13.2")))
    assert "This PyTorch is newer" not in str(report())


def test_colour_goes_only_to_a_terminal():
    screen = Console(file=io.StringIO(), force_terminal=True, color_system="standard", no_color=False)
    assert "\x1b[1;31m" in terminal.write(report_view.document(report(cards(PASCAL)), Audience()), screen)
    assert "\x1b" not in str(report(cards(PASCAL)))


def test_a_path_cannot_act_on_a_terminal():
    text = written(report_view, report({"torch.shadowed_by": HOSTILE}, env(CC=HOSTILE)), verbose=True)
    assert "\x1b" not in text and "\x07" not in text
    assert "[bold]\\x1b]0;title\\x07" in text


@pytest.mark.parametrize(
    "change", [{"torch.shadowed_by": HOSTILE}, {"machine.name": HOSTILE}, {"torch.shadowed_by": "/``<script>`x`"}]
)
def test_a_path_cannot_act_on_a_page(change):
    page = MarkdownIt("commonmark").enable("table").render(report(change).to_markdown())
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script", "<img", "<a "))


def test_a_path_cannot_act_on_the_html_page_which_loads_nothing():
    model = {"name": HOSTILE, "tensors": 1, "bytes": 4, "parameters": 1}
    page = report(benched(20, model=model), {"torch.shadowed_by": HOSTILE}).to_html()
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.feed(page)
    assert "polyline" in tags and not {"script", "img", "link", "src", "href"} & set(tags)
    assert "&lt;script&gt;" in page and "\x1b" not in page


def test_a_markdown_ticket_holds_the_facts():
    result = report(cards(PASCAL), env(CC=HOSTILE))
    blocks = [token for token in MarkdownIt().parse(result.to_markdown()) if token.type == "fence"]
    assert blocks[0].content.splitlines() == result.findings[0].fixes[0].commands
    assert msgspec.convert(json.loads(blocks[-1].content)["facts"], Facts) == result.facts


def test_every_rule_can_be_explained_in_80_columns():
    book = rulebook.builtin()
    listing = terminal.write(rules.listing(book))
    for rule in book.rules.values():
        text = terminal.write(rules.explanation(rule, book))
        assert rule.id in listing and "Sources" in text
        assert max(map(len, (text + listing).splitlines())) <= 80
