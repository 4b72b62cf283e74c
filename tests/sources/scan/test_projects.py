"""Mistakes that span the files of a project.

In projects.txt, `=== TITLE` starts a project and `--- PATH` a file. `# here: RULE/CASE` marks a finding that is due.
"""

import os
import re
from pathlib import Path

import pytest

from envdoctor.sources import scan
from tests.sources.scan.samples import MARK


def _sections(text, mark):
    _, *parts = re.split(rf"^{mark} (.*)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


PROJECTS = _sections(Path(__file__).with_name("projects.txt").read_text(encoding="utf-8"), "===")
IGNORED_DEVICE = PROJECTS["the device comes from a module, and a model ignores it"]
SWITCH = 'import os\nos.environ["CUDA_LAUNCH_BLOCKING"] = "1"\n'


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(project):
    """Writes a project's files, and gives the findings that are due."""
    due = set()
    for name, text in _sections(project, "---").items():
        for number, line in enumerate(text.split("\n"), 1):
            if mark := MARK.search(line):
                due.add((mark[1], mark[2], name, number))
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(MARK.sub("", text))
    return due


def found(*paths):
    read, observations = scan.survey(paths)
    assert read.skipped == []
    return {(seen.rule, seen.case, Path(seen.location.path).as_posix(), seen.location.line) for seen in observations}


@pytest.mark.parametrize("title", PROJECTS)
def test_exactly_the_marked_lines_are_found(title):
    due = write(PROJECTS[title])
    assert found(".") == due


def test_a_place_in_another_file_is_named_with_its_path():
    write(IGNORED_DEVICE)
    (seen,) = scan.survey(["."])[1]
    assert seen.values["fallback"] == "settings.py:2"


@pytest.mark.parametrize("named", ["train.py", "settings.py", "models/net.py"])
def test_a_named_file_gets_the_findings_that_it_takes_part_in(named):
    due = write(IGNORED_DEVICE)
    assert found(named) == due
    assert scan.survey([named])[0].files == 1


def test_a_named_file_gets_no_finding_of_its_neighbours_own():
    write(f"--- train.py\nimport debugging\n--- debugging.py\n{SWITCH}--- other.py\nimport train\n{SWITCH}")
    assert found("train.py") == set()
    assert len(found(".")) == 2


def test_observe_gives_only_the_lines_of_its_own_file(tmp_path):
    write(IGNORED_DEVICE)
    assert scan.observe(tmp_path / "train.py") == []


def test_a_comment_in_the_imported_file_silences_its_finding():
    write(IGNORED_DEVICE.replace(".cuda()", ".cuda()  # envdoctor: ignore"))
    read, observations = scan.survey(["train.py"])
    assert (read.suppressed, observations) == (1, [])


def test_no_import_is_followed_out_of_the_repository():
    write(IGNORED_DEVICE.replace("--- train.py", "--- inner/train.py"))
    assert len(found("inner")) == 1
    os.mkdir("inner/.git")
    assert found("inner") == set()


def test_what_was_not_followed_is_said():
    train = "import os, torch, yaml, lightning.pytorch\nimport broken\nfrom . import gone\nbroken.fit()\n"
    write(f"--- train.py\n{train}{SWITCH}--- other.py\nimport yaml\n--- broken.py\ndef fit(:\n")
    read, _ = scan.survey(["train.py", "other.py"])
    assert read.unfollowed_packages == ["yaml", "lightning"]
    assert [(skipped.path, skipped.reason) for skipped in read.skipped] == [("broken.py", "line 1: invalid syntax")]


def test_calls_that_go_too_deep_are_said_to_be_followed_in_part():
    chain = "".join(f"def f{number}():\n    f{number + 1}()\n" for number in range(20))
    write(f"--- deep.py\n{SWITCH}{chain}f0()\n--- flat.py\n{SWITCH}")
    assert scan.survey(["."])[0].partly_followed == ["deep.py"]
