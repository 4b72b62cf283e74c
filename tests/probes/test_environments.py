"""What the probes read about projects, conda and other packages' requirements."""

import json

import pytest

from probes import conda, inventory, project
from probes.distributions import Distribution

UV_LOCK = '[[package]]\nname = "torch"\nversion = "2.9.1+cpu"\n'
INDEXES = '[[tool.uv.index]]\nurl = "https://download.pytorch.org/whl/cpu"\n# https://download.pytorch.org/whl/cu118\n'


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("files", "environment", "expected"),
    [
        ({"pyproject.toml": INDEXES, "uv.lock": UV_LOCK}, ".venv", ("uv", "2.9.1+cpu", ["cpu"])),
        ({"pyproject.toml": "[tool.poetry.dependencies]\n"}, ".venv", ("poetry", None, [])),
        ({"pyproject.toml": "", "pdm.lock": "", ".pdm-python": "{}/e/bin/python"}, "e", ("pdm", None, [])),
        ({"pixi.toml": "", "pixi.lock": "- conda: x/pytorch-2.10.0-cpu_mkl"}, ".pixi/envs/gpu", ("pixi", "2.10.0", [])),
        # Settings alone make no project, and a project does not manage just any environment.
        ({"pyproject.toml": "[tool.uv]\nnative-tls = true\n[tool.pdm.build]\n"}, ".venv", None),
        ({"pyproject.toml": "", "uv.lock": UV_LOCK}, "other-env", None),
    ],
)
def test_the_project_that_manages_an_environment(files, environment, expected, tmp_path, monkeypatch):
    write(tmp_path, {name: text.replace("{}", str(tmp_path)) for name, text in files.items()})
    monkeypatch.chdir(tmp_path)
    found = project.find(str(tmp_path / environment))
    assert (found and (found["tool"], found["locked_torch"], found["indexes"])) == expected


def test_the_conda_that_was_last_used_and_the_channel_of_pytorch(tmp_path):
    history = "# cmd: /opt/conda/bin/conda create -n x\n# cmd: micromamba install -c conda-forge conda pytorch\n"
    record = json.dumps({"channel": "https://conda.anaconda.org/pytorch/linux-64"})
    files = {"history": history, "pytorch-2.5.1-py3.11_cpu_0.json": record, "pytorch-cpu-2.5.1-h0.json": "{}"}
    assert conda.describe(str(tmp_path)) is None
    write(tmp_path / "conda-meta", files)
    assert conda.describe(str(tmp_path)) == {"tool": "micromamba", "forge": False, "selectors": ["pytorch-cpu"]}


def test_only_ranges_that_bind_are_read(tmp_path):
    lines = [
        "torch (>=2.1, <2.9)",
        "torch==2.2.2; sys_platform == 'darwin'",
        "torch<2; extra == 'old'",
        "torch",
        "torchx<1",
    ]
    write(tmp_path, {"app-1.dist-info/METADATA": "".join(f"Requires-Dist: {line}\n" for line in lines)})
    found = Distribution(str(tmp_path), "app-1.dist-info").ranges({"torch"})
    assert [(need["range"], need["marker"]) for _, need in found] == [
        (">=2.1,<2.9", None),
        ("==2.2.2", "sys_platform == 'darwin'"),
        ("", None),
    ]


def test_what_conda_installed_is_listed_once_whatever_its_metadata_says(tmp_path):
    origin = '{"url": "https://example.org/app", "vcs_info": {"vcs": "git", "commit_id": "abc"}}'
    write(tmp_path, {"setuptools-81.post1.dist-info/INSTALLER": "pip", "app-1.dist-info/direct_url.json": origin})
    records = {"setuptools": {"version": "81", "build": "h0", "files": ["lib/setuptools-81.post1.dist-info/METADATA"]}}
    installed = [Distribution(str(tmp_path), path.name) for path in tmp_path.iterdir()]
    assert inventory.listing(records, installed) == [
        {"name": "app", "version": "1", "url": "git+https://example.org/app@abc"},
        {"name": "setuptools", "version": "81=h0", "url": None, "conda": True},
    ]
