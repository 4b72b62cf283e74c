"""The scripts that fill the tables of names, against an index on loopback."""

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


def test_each_name_gets_the_series_in_which_it_came_and_went(tmp_path):
    for version, sources in RELEASES.items():
        files = {f"torch/{name}": source.encode() for name, source in sources.items()}
        path = wheel(tmp_path / "torch", "torch", version, files)
        path.rename(path.with_name(f"torch-{version}-py3-none-win_amd64.whl"))
    table = tmp_path / "history.tsv"
    with served(tmp_path) as url:
        subprocess.run([sys.executable, ROOT / "scripts/make_history.py", "--pypi", url, "--table", table], check=True)
    assert table.read_text().replace("\t", "|").splitlines() == [
        "module|came|went|names",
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
    table = tmp_path / "history.tsv"
    with served(tmp_path) as url:
        script = ROOT / "scripts/make_library_history.py"
        subprocess.run([sys.executable, script, "--pypi", url, "--table", table], check=True)
    assert table.read_text().replace("\t", "|").splitlines()[1:] == [
        "trl:||0.5|old_name",
        "trl:Trainer.__init__||0.5|tokenizer",
        "trl:Trainer.__init__|0.5||processor",
    ]
