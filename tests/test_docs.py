"""The docs agree with the product."""

import re
import subprocess
import sys

import click
import pytest

from envdoctor.cli import COMMANDS, commands
from tests.lab import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_page_of_findings_is_what_the_rules_give():
    made = subprocess.run(
        [sys.executable, ROOT / "scripts/findings_page.py"], capture_output=True, text=True, check=True
    )
    assert (ROOT / "docs/findings.md").read_text() == made.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        assert not anchor or anchor in anchors


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_in_the_manual(name):
    manual = "".join(page.read_text() for page in PAGES)
    command = commands.get_command(click.Context(commands), name)
    assert f"`envdoctor {name}" in (ROOT / "docs/commands.md").read_text()
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    flags = [max(option.opts, key=len) for option in options if not option.hidden]
    assert [flag for flag in flags if flag not in manual] == []
