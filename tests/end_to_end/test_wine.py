"""The command on Windows' builds of Python and torch, under Wine. docs/platforms.md says how to set it up."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests import lab

PYTHON = os.environ.get("ENVDOCTOR_TEST_WINE_PYTHON")
COMPILER = "x86_64-w64-mingw32-gcc"

pytestmark = pytest.mark.skipif(
    not (PYTHON and shutil.which("wine") and shutil.which(COMPILER)),
    reason="needs Wine, MinGW and ENVDOCTOR_TEST_WINE_PYTHON",
)


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    """Runs that Python on a laptop with an NVIDIA GPU, and gives what it printed."""
    prefix = tmp_path_factory.mktemp("wine")
    base = lab.environment(
        WINEPREFIX=prefix,
        WINEDEBUG="-all",
        LC_ALL="C.UTF-8",
        PYTHONPATH=windows_path(lab.ROOT),
        KMP_AFFINITY="disabled",  # Intel's OpenMP would ask for a NUMA call that Wine lacks
    )
    del base["SHELL"]
    subprocess.run(["wine", "winecfg", "-v", "win10"], env=base, check=True)
    for name in ("nvml.dll", "nvcuda.dll"):
        target = prefix / "drive_c/windows/system32" / name
        subprocess.run([COMPILER, "-shared", "-o", target, lab.ROOT / "tests/gpusim/windows/laptop.c"], check=True)

    def run(*arguments, cwd=None, **variables):
        command = ["wine", PYTHON, *arguments]
        return subprocess.run(command, input=b"", capture_output=True, env=base | variables, cwd=cwd, timeout=500)

    yield run
    subprocess.run(["wineserver", "-k"], env=base)
    shutil.rmtree(prefix)


def check(wine, *flags, **variables):
    patience = [] if "--timeout" in flags else ["--timeout", "400"]  # Wine is slow, and more so on a busy machine
    done = wine("-m", "envdoctor", *flags, *patience, "--json", "--no-redact", **variables)
    assert done.stderr == b""
    return json.loads(done.stdout)


def test_a_laptop_with_the_torch_of_pypi(wine):
    report = check(wine)
    facts = report["facts"]
    assert {part["outcome"] for part in [*facts["probes"].values(), *facts["stages"]]} == {"ok"}
    assert (facts["machine"]["os"], facts["machine"]["arch"]) == ("windows", "x86_64")
    assert facts["driver"]["libcuda"]["path"].lower() == r"c:\windows\system32\nvcuda.dll"
    (gpu,) = facts["gpus"]
    assert (gpu["driver_model"], gpu["processes"]) == ("wddm", [{"pid": 4242, "program": "Größe.exe", "compute": True}])
    assert lab.alarms(report) == ["torch-cpu-build"]
    assert report["findings"][0]["fixes"][0]["install"]["variant"].startswith("cu13")


def test_a_venv_with_spaces_and_chinese_in_its_path(wine, tmp_path):
    folder = windows_path(tmp_path / "我的 项目")
    assert wine("-m", "venv", "--without-pip", folder).returncode == 0
    report = check(wine, "--python", folder)
    assert (lab.alarms(report), report["facts"]["python"]["prefix"]) == (["torch-missing"], folder)
    assert report["findings"][0]["fixes"][0]["commands"][-1].startswith(f'& "{folder}\\Scripts\\python.exe" -m pip')


def test_a_driver_that_hangs(wine):
    assert "driver-hang" in lab.alarms(check(wine, "--quick", "--timeout", "15", GPUSIM_HANG="1"))


def test_bench_transfer_knows_the_hosts_memory(wine):
    (result,) = check(wine, "bench-transfer", "--device", "cpu", "--repeat", "1")["benchmarks"]
    assert result["seconds"]["warm_transfer"] > 0
    done = wine("-m", "envdoctor", "bench-transfer", "--device", "cpu", "--model", "9TB")
    assert done.returncode == 2 and b"takes 9000.0 GB, and cpu has" in done.stderr


def test_a_closed_pipe_is_no_error(wine):
    code = (
        "import os, subprocess, sys; reader, writer = os.pipe(); os.close(reader); "
        "sys.exit(subprocess.call([sys.executable, '-m', 'envdoctor', 'rules'], stdout=writer))"
    )
    done = wine("-c", code)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.fixture
def application(tmp_path):
    """A portable application. Its Python is a linked copy of the one under test, with a ._pth file and no headers."""
    home = tmp_path / "python_embeded"
    shutil.copytree(
        Path(PYTHON).parent, home, copy_function=os.link, ignore=shutil.ignore_patterns("conda-meta", "libs")
    )
    (next(home.glob("python3?*.dll")).with_suffix("._pth")).write_text(".\nDLLs\nLib\nimport site\n")
    yield tmp_path
    shutil.rmtree(home)


def test_a_portable_applications_python_is_found_from_its_folder(wine, application):
    report = check(wine, cwd=application)
    python = report["facts"]["python"]
    assert (python["chosen_by"], python["portable"], python["has_headers"]) == ("this application's own", True, False)
    assert lab.alarms(report) == ["torch-cpu-build"]
    assert "\\python_embeded\\python.exe torch==" in report["findings"][0]["fixes"][0]["commands"][-1]


def test_a_leftover_dll_is_predicted_and_its_fix_works(wine, application):
    """This is for a missing DLL. For a missing function, Wine makes a stub where Windows gives error 127."""
    (application / "python_embeded/Lib/site-packages/torch/lib/c10_cuda.dll").write_bytes(
        compiled(application, "absent.dll")
    )
    flags = ["--ignore", "torch-cpu-build"]
    live, quick = check(wine, *flags, cwd=application), check(wine, *flags, "--quick", cwd=application)
    assert "WinError 126" in next(stage["error"] for stage in live["facts"]["stages"] if stage["name"] == "import")
    assert lab.alarms(live) == lab.alarms(quick) == ["system-lib"]
    assert quick["facts"]["torch"]["link_problems"][0]["missing"] == "absent.dll"
    (command,) = quick["findings"][0]["fixes"][0]["commands"]
    assert wine("-c", f"import os; os.system({command!r})").returncode == 0
    assert lab.alarms(check(wine, *flags, cwd=application)) == []


def compiled(folder, library, symbol="gone"):
    """Returns a DLL that calls one function of another."""
    (folder / "other.def").write_text(f"LIBRARY {library}\nEXPORTS\n{symbol}\n")
    (folder / "user.c").write_text(f"void {symbol}(void); void use(void) {{ {symbol}(); }}\n")
    subprocess.run([COMPILER.replace("gcc", "dlltool"), "-d", "other.def", "-l", "other.a"], cwd=folder, check=True)
    subprocess.run([COMPILER, "-shared", "-o", "user.dll", "user.c", "other.a"], cwd=folder, check=True)
    return (folder / "user.dll").read_bytes()
