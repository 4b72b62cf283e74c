"""The maintainers' script, against indexes on loopback."""

import shutil
import subprocess
import sys

import pytest

from tests.lab import ROOT, compile_library
from tests.wheels import served, wheel

LINUX, WINDOWS = "manylinux_2_28_x86_64", "win_amd64"
FLAGS = "-gencode;arch=compute_80,code=sm_80;-gencode;arch=compute_120,code=sm_120"


def publish(folder, name, version, platform, pythons, files=None, requires=()):
    for python in pythons:
        path = wheel(folder / name, name, version, files, requires)
        tags = "py3-none" if python == "py3" else f"{python.rstrip('t')}-{python}"
        path.rename(path.with_name(f"{name}-{version}-{tags}-{platform}.whl"))


@pytest.fixture
def add(tmp_path, compiler):
    library = compile_library(tmp_path / "libtorch_cuda.so", f'const char *flags = "{FLAGS}";').read_bytes()
    pypi, index = tmp_path / "simple", tmp_path / "whl"
    for version, cuda in (("2.99.0", "13.2"), ("2.98.0", "19.0")):
        files = {"torch/version.py": f"cuda = '{cuda}'".encode(), "torch/lib/libtorch_cuda.so": library}
        publish(pypi, "torch", version, LINUX, ["cp312", "cp314", "cp314t"], files, ["triton~=9.0; os_name == 'posix'"])
    publish(pypi, "torch", "2.99.0", WINDOWS, ["cp312"], {"torch/version.py": b"cuda = None"})
    for version, wanted in (("0.99.0", "torch==2.99.0"), ("1.0.0", "torch==3.0.0")):
        publish(pypi, "torchvision", version, LINUX, ["cp312"], requires=[wanted])
    publish(pypi, "torchaudio", "2.11.1", LINUX, ["py3"], requires=["torch>=2.11"])
    dll = b"\0" + FLAGS.encode() + b";-gencode;arch=compute_120,code=compute_120\0"
    files = {"torch/version.py": b"cuda = '13.0'", "torch/lib/torch_cuda.dll": dll}
    publish(index / "cu130", "torch", "2.99.0+cu130", WINDOWS, ["cp312", "cp313"], files)
    publish(index / "cu130", "torchvision", "0.99.0+cu130", WINDOWS, ["cp312"])
    tables = shutil.copytree(ROOT / "knowledge/tables", tmp_path / "tables")
    with served(tmp_path) as url:

        def add(version):
            sources = ["--pypi", f"{url}/simple", "--index", f"{url}/whl", "--tables", tables]
            command = [sys.executable, ROOT / "scripts/add_release.py", version, *sources]
            done = subprocess.run(command, capture_output=True, text=True)
            added = {}
            for name in ("torch_releases", "torch_builds"):
                before, after = ((folder / f"{name}.tsv").read_text() for folder in (ROOT / "knowledge/tables", tables))
                assert after.startswith(before)
                added[name] = [line.replace("\t", "|") for line in after[len(before) :].splitlines()]
            return done, added

        yield add


def test_a_release_is_read_from_its_wheels_and_adding_it_twice_changes_nothing(add):
    done, added = add("2.99.0")
    assert done.returncode == 0, done.stderr
    assert added == {
        "torch_releases": [
            "2.99.0|3.12|3.14|3.12 3.14 3.14t|none|3.12|0.99.0|3.12|2.11.1|~=9.0|yes|2.28||pypi,wheel,numpy2"
        ],
        "torch_builds": [
            "2.99.0|cu132|linux-x86_64|13.2|cu132|pypi|yes|80 120|none|wheel|||||||pypi,wheel",
            "2.99.0|cpu|windows|n/a|cpu|pypi|yes|n/a|n/a|n/a|||||||pypi,wheel",
            "2.99.0|cu130|windows|13.0|cu130|index|no|80 120|120|wheel|yes|3.12 3.13|yes|no|||index,wheel",
        ],
    }
    assert add("2.99.0")[1] == added


@pytest.mark.parametrize(("version", "reason"), [("2.98.0", "First add CUDA 19.0"), ("2.97.0", "PyPI has no torch")])
def test_the_tables_stay_as_they_are_when_it_cannot_finish(add, version, reason):
    done, added = add(version)
    assert (done.returncode, reason in done.stderr) == (1, True), done.stderr
    assert added == {"torch_releases": [], "torch_builds": []}
