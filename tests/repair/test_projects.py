"""The real uv, poetry, pdm and pixi take the printed lines and commands, and the change survives their next sync.

PyTorch's index is played by a server on loopback, whose packages are empty but for their version.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from envdoctor.machine import Patient
from envdoctor.repair import configuration, execution, staging
from probes import project as probe
from tests.lab import ROOT, unavailable
from tests.machines import NO_GPU, bus, cards, gpu, package, report, torch
from tests.wheels import served, wheel

pytestmark = [
    pytest.mark.installers,
    pytest.mark.skipif(sys.platform != "linux", reason="runs the commands in sh, for a Linux build"),
]
INSTALLERS = ROOT / ".venv-installers/bin"  # where .ci/run puts poetry and pdm
PEP_621 = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["torch==2.14.1"]\n'
MIRRORS = {
    "uv": '[[tool.uv.index]]\nurl = "{}"\ndefault = true\n',
    "poetry": '[tool.poetry]\npackage-mode = false\n[[tool.poetry.source]]\nname = "mirror"\nurl = "{}"\n',
    "pdm": '[tool.pdm]\ndistribution = false\n[[tool.pdm.source]]\nname = "pypi"\nurl = "{}"\n',
}
SYNC = {"uv": "uv sync", "poetry": "poetry sync", "pdm": "pdm sync", "pixi": "pixi install"}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    for place, version in [("simple", "2.14.1"), ("whl/cu126", "2.14.1+cu126"), ("whl/cpu", "2.14.1+cpu")]:
        wheel(folder / place / "torch", "torch", version, {"torch/__init__.py": b""}, ["helper"])
        wheel(folder / place / "helper", "helper", "1" if place == "simple" else "9")
    for place, version, needs in [
        ("whl/rocm7.2", "2.14.1+rocm7.2", "triton-rocm"),
        ("rocm/whl-multi-arch", "2.12.0+rocm7.14.0", "rocm-sdk-core"),
    ]:
        wheel(folder / place / "torch", "torch", version, {"torch/__init__.py": b""}, ["helper", f"{needs}==3"])
        wheel(folder / place / needs, needs, "3")
        wheel(folder / place / needs, needs, "4")
    with served(folder) as url:
        yield url


class Project:
    def __init__(self, tool, folder, index, monkeypatch):
        tools = os.pathsep.join(map(str, [Path(sys.executable).parent, os.environ["PATH"], INSTALLERS]))
        if not shutil.which(tool, path=tools):
            (pytest.skip if tool == "pixi" else unavailable)(f"{tool} is not on PATH")
        self.tool, self.folder, self.index = tool, folder / "my app", index
        self.folder.mkdir()
        for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "PIP_FIND_LINKS"):
            monkeypatch.delenv(name, raising=False)
        settings = {"PATH": tools, "XDG_CACHE_HOME": folder / "cache", "PIP_CONFIG_FILE": os.devnull}
        settings |= {"POETRY_KEYRING_ENABLED": "0", "PDM_CHECK_UPDATE": "0", "PIP_INDEX_URL": f"{index}/simple"}
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))
        if tool == "pixi":
            self.prefix, self.file = self.folder / ".pixi/envs/default", self.folder / "pixi.toml"
            (self.folder / "names.json").write_text("{}")  # or pixi would fetch its own
            self.file.write_text(
                '[workspace]\nchannels = ["conda-forge"]\nplatforms = ["linux-64"]\n'
                'conda-pypi-map = { conda-forge = "names.json" }\n[dependencies]\npython = "3.11.*"\n'
                f'[pypi-options]\nindex-url = "{index}/simple"\n'
            )
        else:
            self.prefix, self.file = self.folder / ".venv", self.folder / "pyproject.toml"
            self.file.write_text(PEP_621 + MIRRORS[tool].format(f"{index}/simple"))
            self.sh(f"{sys.executable} -m venv --without-pip .venv")
        self.sh({"pdm": "pdm install", "poetry": "poetry install"}.get(tool, SYNC[tool]))

    def local(self, text):
        return text.replace("https://download.pytorch.org", self.index).replace("https://repo.amd.com", self.index)

    def sh(self, command, cwd=None):
        done = subprocess.run(self.local(command), shell=True, cwd=cwd or self.folder, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"

    def diagnosis(self, hardware=None):
        python = {"executable": str(self.prefix / "bin/python"), "prefix": str(self.prefix), "version": "3.11.7"}
        python |= {"kind": "venv", "has_pip": False, "project": probe.find(str(self.prefix))}
        installed = torch("2.14.1", "13.0", package("helper", "1"), installer=self.tool)
        return report(installed, hardware or cards(gpu(capability="6.1")), {"python": python})

    def put(self, edit):
        if edit:
            assert not configuration.is_in_place(edit)
            before = self.file.read_text()
            lines = "\n".join(edit.lines).removeprefix("[pypi-options]\n") + "\n"  # pixi's file ends in that table
            self.file.write_text(before + lines)
            assert configuration.is_in_place(edit)
            self.file.write_text(before + self.local(lines))

    def installed(self):
        found = (path.name.removesuffix(".dist-info") for path in self.prefix.glob("lib/*3.1?/site-packages/*-info"))
        return sorted({name for name in found if name.startswith(("torch", "helper", "triton", "rocm"))})


@pytest.mark.parametrize("tool", SYNC)
def test_the_printed_fix_sticks_and_takes_only_torch_from_its_index(tool, tmp_path, index, monkeypatch):
    project = Project(tool, tmp_path, index, monkeypatch)
    fix = project.diagnosis().findings[0].fixes[0]
    project.put(fix.edit)
    for command in fix.commands:
        assert command.startswith(tool)
        project.sh(command, cwd=tmp_path)
    project.sh(SYNC[tool])
    assert project.installed() == ["helper-1", "torch-2.14.1+cu126"]


@pytest.mark.parametrize("tool", SYNC)
@pytest.mark.parametrize(
    ("card", "expected"),
    [("744c", ["torch-2.14.1+rocm7.2", "triton_rocm-3"]), ("73df", ["rocm_sdk_core-3", "torch-2.12.0+rocm7.14.0"])],
)
def test_a_rocm_build_gets_what_only_its_index_has(tool, card, expected, tmp_path, index, monkeypatch):
    project = Project(tool, tmp_path, index, monkeypatch)
    fix = project.diagnosis(NO_GPU | bus("1002", card)).findings[0].fixes[0]
    project.put(fix.edit)
    for command in fix.commands:
        project.sh(command)
    assert project.installed() == ["helper-1", *expected]


@pytest.mark.parametrize("tool", ["uv", "poetry", "pdm"])
def test_what_apply_runs_sticks_too(tool, tmp_path, index, monkeypatch):
    project = Project(tool, tmp_path, index, monkeypatch)
    result = project.diagnosis()
    assert result.facts.python.project.locked_torch == "2.14.1"
    fix = result.findings[0].fixes[0]
    project.put(fix.edit)
    actions = staging.stage(fix.operations, Patient(result.facts), tmp_path / "downloads")
    assert list(dict.fromkeys(action.phase for action in actions)) == ["fetch", "record", "change"]
    actions = [action._replace(argv=list(map(project.local, action.argv))) for action in execution.located(actions)]
    assert execution.run(actions, result.facts.python, lambda *_: None) is None
    assert project.installed() == ["helper-1", "torch-2.14.1+cu126"]
    project.sh(SYNC[tool])
    assert project.installed() == ["helper-1", "torch-2.14.1+cu126"]


def test_poetry_finds_its_environment_outside_the_project(tmp_path, index, monkeypatch):
    project = Project("poetry", tmp_path, index, monkeypatch)
    shutil.rmtree(project.prefix)
    project.sh("poetry install")
    (outside,) = tmp_path.glob("cache/pypoetry/virtualenvs/app-*")
    monkeypatch.chdir(project.folder)
    assert probe.find(str(outside))["tool"] == "poetry"
    assert probe.find(sys.prefix) is None
