"""Runs the real command, and makes really broken installs out of the test environment's own torch."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SITE = Path(sysconfig.get_path("purelib"))
ENVDOCTOR = [sys.executable, "-m", "envdoctor"]


def unavailable(reason):
    """Skips, except in CI, where a green run must mean that these tests ran."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    for python in filter(None, [shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")]):
        if subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            return str(python)
    return pytest.skip(f"there is no Python {version} on PATH or in pyenv")


def simulated(scenario):
    """The prefix that runs a command under a simulated driver."""
    return ["bash", ROOT / "tests/gpusim/gpusim", *scenario.split(), "--"]


def environment(**variables):
    """Without the developer's own settings, which would be findings."""
    noisy = ("CUDA_", "PYTORCH_", "LD_", "VIRTUAL_ENV", "CONDA_", "SLURM_", "LOCAL_RANK", "FORCE_COLOR", "COLUMNS")
    base = {name: value for name, value in os.environ.items() if not name.startswith(noisy)}
    base.update(SHELL="/bin/sh", GPUSIM_CUDA_INCLUDE=str(SITE / "nvidia/cu13/include"))
    return base | {name: str(value) for name, value in variables.items()}


def run(*arguments, inside=(), cwd=None, **variables):
    command = [str(word) for word in (*inside, *ENVDOCTOR, *arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment(**variables), timeout=150)


def check(python, *flags, command="check", **options):
    """The JSON report, after holding the exit status against it."""
    done = run(command, "--python", python, "--json", "--no-redact", "--ignore", "shm-small", *flags, **options)
    assert done.stderr == ""
    report = json.loads(done.stdout)
    assert done.returncode == (report["verdict"] == "error")
    return report


def alarms(report):
    return [finding["id"] for finding in report["findings"] if finding["severity"] != "info"]


def compile_library(path, source, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # it may be a link to the real one
    command = [
        "cc",
        "-shared",
        "-fPIC",
        f"-Wl,-soname,{path.name}",
        "-o",
        path,
        "-xc",
        "-",
        "-xnone",
        "-Wl,--no-as-needed",
    ]
    subprocess.run([*map(str, command), *map(str, flags)], input=source, text=True, check=True)
    return path


class Install:
    """A venv of its own. Files are links into the test environment, so replace them and never write into them."""

    def __init__(self, folder):
        venv.create(folder, symlinks=os.name != "nt")
        self.folder = folder
        self.python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        self.site = Path(sysconfig.get_path("purelib", vars={"base": folder, "platbase": folder}))

    def with_torch(self):
        def link(source, target):
            try:
                os.link(source, target)
            except OSError:  # another file system. Folders stay real, so $ORIGIN/.. stays in this venv.
                os.symlink(source, target)

        unneeded = shutil.ignore_patterns("include", "mypy*", "*envdoctor*", "hypothesis", "triton")
        shutil.copytree(SITE, self.site, copy_function=link, ignore=unneeded, dirs_exist_ok=True)
        return self

    def metadata(self, name):
        return next(self.site.glob(name.replace("-", "_") + "-[0-9]*.dist-info"))

    def uninstall(self, name):
        metadata = self.metadata(name)
        for line in (metadata / "RECORD").read_text().splitlines():
            (self.site / line.split(",")[0]).unlink(missing_ok=True)
        shutil.rmtree(metadata)

    def record(self, name, version, files=(), requires=(), site=None):
        """Writes the metadata that pip would have."""
        site = site or self.site
        folder = site / f"{name.replace('-', '_')}-{version}.dist-info"
        folder.mkdir(parents=True)
        headers = [
            f"Name: {name}",
            f"Version: {version}",
            *(f"Requires-Dist: {requirement}" for requirement in requires),
        ]
        (folder / "METADATA").write_text("\n".join(headers) + "\n")
        (folder / "INSTALLER").write_text("pip\n")
        (folder / "RECORD").write_text("".join(f"{file.relative_to(site)},,{file.stat().st_size}\n" for file in files))

    def runs(self, code, **variables):
        return subprocess.run([self.python, "-c", code], capture_output=True, text=True, env=environment(**variables))

    def on_start(self, code):
        """Code that every probe runs first. `probe` is its name."""
        prelude = "import os, sys, time\nprobe = sys.argv[2] if len(sys.argv) > 2 else ''\n"
        (self.site / "meddler.py").write_text(prelude + code)
        (self.site / "meddler.pth").write_text("import meddler\n")
