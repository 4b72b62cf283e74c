"""Reports stay readable with dozens of findings of one kind, and with an edit to a project file."""

import pytest
from msgspec.structs import replace

from envdoctor.diagnosis.engine import diagnose
from envdoctor.knowledge import rulebook
from envdoctor.model.facts import Facts, Location
from envdoctor.model.findings import Edit, Finding, Fix
from envdoctor.render.views import report as report_view
from tests.formats import written


def report(*findings):
    return replace(diagnose(Facts(), rulebook.builtin()), findings=list(findings))


def at(line, severity="warning"):
    fixes = [Fix("Change it", [], edit=Edit("a.py", "python", [f"new({line})"])), Fix("Give up", [])]
    return Finding(
        "some-rule", severity, "A title", ["Why.", f"Own {line}."], fixes, Location("a.py", line, text="old")
    )


@pytest.mark.parametrize("form", ["__str__", "to_markdown", "to_html"])
def test_what_places_share_is_said_once_and_each_keeps_its_own(form):
    text = getattr(report(*map(at, range(10, 40))), form)().split("</head>")[-1]
    assert [text.count(phrase) for phrase in ("A title (30 places)", "Why.", "Give up")] == [1, 1, 1]
    assert all(f"a.py:{line}" in text and f"Own {line}." in text and f"new({line})" in text for line in range(10, 40))


def test_many_infos_are_counted_and_verbose_shows_them_all():
    infos = report(*(at(line, "info") for line in range(10, 40)))
    assert "and 25 more" in str(infos) and len(str(infos).splitlines()) < 20
    assert "a.py:39" in written(report_view, infos, verbose=True)


def test_lines_for_a_project_file_say_which_file():
    fix = Fix("Name the index", [], edit=Edit("pyproject.toml", "toml", ["[tool.uv]", "x = 1"]))
    text = str(report(Finding("some-rule", "error", "A title", ["Why."], [fix])))
    assert "Put this in pyproject.toml:\n[tool.uv]\nx = 1\n" in text
