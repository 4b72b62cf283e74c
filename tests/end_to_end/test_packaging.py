"""Installed outside the checkout, into an environment with no torch, it diagnoses another."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests import lab

pytestmark = pytest.mark.installers


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source") / "envdoctor"
    shutil.copytree(lab.ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests", "dist"))
    return folder


def from_wheel(source):
    subprocess.run([sys.executable, "-m", "build", "--outdir", source.parent / "dist", source], check=True)
    (wheel,) = (source.parent / "dist").glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.partition("/")[0].partition("-")[0] for name in names} == {"envdoctor"}
    assert "envdoctor/report.schema.json" in names
    return wheel


def from_git(source):
    if not shutil.which("git"):
        lab.unavailable("needs git")
    git = [
        "git",
        "-C",
        source,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "commit.gpgsign=false",
    ]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run([*git, *command], check=True)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("requirement", [from_wheel, from_git])
def test_an_installed_doctor(cuda_python, source, empty, requirement):
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", empty.python, "install", "-q", requirement(source)], check=True
    )
    assert not list(empty.site.glob("torch*"))
    command = [*lab.simulated("gtx1080"), empty.python.with_name("envdoctor"), "--python", sys.prefix, "--json"]
    done = subprocess.run(command, capture_output=True, cwd=empty.folder, env=lab.environment())
    assert (done.returncode, json.loads(done.stdout)["findings"][0]["id"]) == (1, "gpu-too-old")


KNOWLEDGE = """
import sys
from envdoctor.fleet import values
from envdoctor.knowledge import driver_recipes, rulebook, symptoms
print(ascii([rulebook.builtin(), symptoms.load(), driver_recipes.load(), values.aspects()]))
print("tomli" in sys.modules)
"""


def test_a_wheel_has_the_checkouts_knowledge_and_parses_no_toml(source, empty):
    def knowledge(python):
        return subprocess.check_output([python, "-c", KNOWLEDGE], cwd=empty.folder, text=True).splitlines()

    subprocess.run([sys.executable, "-m", "pip", "--python", empty.python, "install", "-q", source], check=True)
    installed, checked_out = knowledge(empty.python), knowledge(sys.executable)
    assert (installed[0] == checked_out[0], installed[1], checked_out[1]) == (True, "False", "True")
