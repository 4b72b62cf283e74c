"""The scripts that fill the tables of names, against an index on loopback and repositories on disk."""

import subprocess
import sys

import pytest

from tests.lab import ROOT
from tests.wheels import served, wheel

pytestmark = pytest.mark.slow
RELEASES = {
    "2.0.0": {"__init__.py": "def always(): ...\ndef left_in_a_patch(): ..."},
    "2.0.1": {"__init__.py": "def always(): ...\ndef old(): ...\ndef back(): ...", "six.py": ""},
    "2.1.0": {
        "__init__.py": "from typing import Any\nfrom .ops import *\nfrom ._C import *\nalways = 1",
        "ops.py": "__all__ = ['new']\nnew = unlisted = 1",
        "_C.pyi": "def compiled(): ...",
    },
    "2.2.0": {"__init__.py": "try:\n    from .ops import new\nfinally:\n    always = back = 1", "ops.py": "new = 1"},
}


def run(script, *arguments):
    subprocess.run([sys.executable, ROOT / "scripts" / script, *arguments], check=True)


def rows(table):
    return table.read_text().replace("\t", "|").splitlines()[1:]


def repository(folder, releases):
    """Makes a repository with a commit for each tag, which holds only the given files."""
    folder.mkdir(parents=True)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    for tag, files in releases.items():
        subprocess.run([*git, "rm", "-rq", "--ignore-unmatch", "."], check=True)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        for command in (["add", "."], ["commit", "-qm", tag], ["tag", tag]):
            subprocess.run([*git, *command], check=True)


def test_each_name_gets_the_series_in_which_it_came_and_went(tmp_path):
    for version, sources in RELEASES.items():
        files = {f"torch/{name}": source.encode() for name, source in sources.items()}
        path = wheel(tmp_path / "torch", "torch", version, files)
        path.rename(path.with_name(f"torch-{version}-py3-none-win_amd64.whl"))
    table = tmp_path / "history.tsv"
    with served(tmp_path) as url:
        run("make_history.py", "--pypi", url, "--table", table)
    assert rows(table) == [
        "torch||2.1|back old six",
        "torch|2.1||new ops",
        "torch|2.1|2.2|_C compiled",
        "torch|2.2||back",
        "torch.ops||2.2|unlisted",
    ]


def test_a_librarys_keywords_and_attributes_are_dated_too(tmp_path):
    releases = {
        "0.4.0": "class Trainer:\n  def __init__(self, tokenizer): self.old_name = 1\ndef load(token, **more): ...",
        "0.5.0": "class Trainer:\n  def __init__(self, processor): ...\ndef load(**more): ...",
    }
    for version, source in releases.items():
        wheel(tmp_path / "trl", "trl", version, {"trl/__init__.py": source.encode()})
    with served(tmp_path) as url:
        run("make_library_history.py", "trl", "--pypi", url, "--tables", tmp_path)
    assert rows(tmp_path / "trl.tsv") == [
        "trl:||0.5|old_name",
        "trl:Trainer.__init__||0.5|tokenizer",
        "trl:Trainer.__init__|0.5||processor",
    ]


def test_a_library_with_a_repository_is_read_at_its_tags(tmp_path):
    releases = {
        "v0.5.16": {"speechbrain/__init__.py": "", "speechbrain/pretrained.py": ""},
        "v1.0.0rc1": {"speechbrain/__init__.py": "", "speechbrain/trial.py": ""},
        "other-v1.2.0": {"speechbrain/__init__.py": "", "speechbrain/other.py": ""},
        "v1.0.1": {"src/speechbrain/__init__.py": "", "src/speechbrain/inference.py": ""},
    }
    repository(tmp_path / "hub/speechbrain/speechbrain", releases)
    sources = ["--github", tmp_path / "hub", "--clones", tmp_path / "clones"]
    run("make_library_history.py", "speechbrain", "--tables", tmp_path, *sources)
    assert rows(tmp_path / "speechbrain.tsv") == ["speechbrain||1.0|pretrained", "speechbrain|1.0||inference"]


def test_a_module_is_added_only_if_a_project_takes_it_from_pypi_and_imports_it(tmp_path):
    voice = {
        "requirements.txt": "pytaglib==2  # tags\nunused\nnets\nfork @ git+https://example.org/a\nkept\ntorch-xla",
        "pyproject.toml": '[project]\ndependencies = ["local-attention>=1"]',
        "app.py": "import taglib\nimport nets\nimport fork\nimport kept\nimport torch_xla\n"
        "from local_attention import A",
    }
    repository(tmp_path / "a/voice", {"v1": voice})
    repository(tmp_path / "a/vision", {"v1": {"nets/__init__.py": "import undeclared"}})
    table = tmp_path / "modules.tsv"
    table.write_text("module\trequirement\tcompiled\tnamesake\nkept\tkept-fork\tyes\tno\n")
    run("add_modules.py", "a/voice", "a/vision", "--clones", tmp_path, "--table", table)
    assert rows(table) == ["kept|kept-fork|yes|no", "local_attention|local-attention|no|no", "taglib|pytaglib|no|no"]
