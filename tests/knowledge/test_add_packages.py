"""The script that fills the table of other packages' releases, against an index on loopback."""

import csv
import subprocess
import sys

import pytest

from tests.lab import ROOT
from tests.wheels import served, wheel

pytestmark = pytest.mark.slow


def test_a_release_is_read_from_its_wheels_and_added_once(tmp_path):
    library = {"xformers/_C.so": b"\x7fELF\0libcudart.so.13\0libcudnn.so.9\0"}
    for version, platform in (("9.0", "manylinux_2_28_x86_64"), ("9.0", "win_amd64"), ("9.1rc1", "linux_x86_64")):
        path = wheel(tmp_path / "xformers", "xformers", version, library, ["torch==2.99.0", "torch<3; extra == 'dev'"])
        path.rename(path.with_name(f"xformers-{version}-cp312-cp312-{platform}.whl"))
    table = tmp_path / "builds.tsv"
    with served(tmp_path) as url:
        for _ in range(2):
            script = [sys.executable, ROOT / "scripts/add_packages.py", "xformers"]
            subprocess.run([*script, "--pypi", url, "--table", table], check=True)
    (row,) = csv.DictReader(table.read_text().splitlines(), delimiter="\t")
    assert list(row.values()) == ["xformers", "9.0", "==2.99.0", "13", "9", "3.12", "", "2.28", "yes"]
