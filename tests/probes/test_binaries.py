"""What is read from files is held against what the real loader and the real torch then do."""

import subprocess
import sys

import pytest

from probes import distributions, fatbin
from probes.elf import Elf, open_elf
from probes.loader import Loader
from tests.lab import SITE, compile_library

USER = "int wanted(void); int use(void) { return wanted(); }"


def predicted(path):
    loader, library = Loader(), Elf(str(path))
    loader.load(library)
    found = loader.problems(loader.closure(library), lambda *_: True)
    return [(problem["kind"], problem["missing"]) for problem in found]


def really_loads(path):
    return subprocess.run([sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(path)!r})"]).returncode == 0


@pytest.mark.parametrize("hashes", ["gnu", "sysv"])
@pytest.mark.parametrize(("tags", "expected"), [("disable", []), ("enable", [("symbol", "wanted")])])
def test_rpath_beats_ld_library_path_and_runpath_does_not(compiler, tmp_path, monkeypatch, hashes, tags, expected):
    style = f"-Wl,--hash-style={hashes}"
    good = compile_library(tmp_path / "own/libdep.so.1", "int wanted(void) { return 1; }", style)
    compile_library(tmp_path / "old/libdep.so.1", "int other(void) { return 1; }", style)
    user = compile_library(tmp_path / "libuser.so", USER, good, style, f"-Wl,--{tags}-new-dtags,-rpath,$ORIGIN/own")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "old"))
    assert predicted(user) == expected
    assert really_loads(user) == (not expected)


def test_a_missing_library_hides_its_symbols_and_a_weak_symbol_is_no_problem(compiler, tmp_path):
    dependency = compile_library(tmp_path / "gone/libdep.so.1", "int wanted(void) { return 1; }")
    assert predicted(compile_library(tmp_path / "libuser.so", USER, dependency)) == [("library", "libdep.so.1")]
    assert predicted(compile_library(tmp_path / "libweak.so", "__attribute__((weak)) " + USER)) == []


def test_a_missing_symbol_version(compiler, tmp_path):
    def provider(version):
        (tmp_path / "versions").write_text(f"{version} {{ wanted; }};")
        return compile_library(
            tmp_path / "libdep.so.1", "int wanted(void) { return 1; }", f"-Wl,--version-script={tmp_path}/versions"
        )

    user = compile_library(tmp_path / "libuser.so", USER, provider("DEP_2.0"), "-Wl,-rpath,$ORIGIN")
    provider("DEP_1.0")
    assert predicted(user) == [("version", "DEP_2.0")]
    assert not really_loads(user)


def test_a_library_cut_anywhere_is_read_without_a_crash(compiler, tmp_path):
    whole = compile_library(tmp_path / "libwhole.so", USER).read_bytes()
    assert not Elf(str(tmp_path / "libwhole.so")).truncated
    for size in range(0, 8192, 61):
        path = tmp_path / f"cut{size}.so"
        path.write_bytes(whole[:size])
        library = open_elf(str(path))
        assert library is None if size < 64 else library.truncated


def test_both_readings_of_the_architectures_equal_torchs_own(cuda_python):
    code = "import torch; print(torch._C._cuda_getArchFlags().replace('sm_', ''))"
    expected = subprocess.check_output([cuda_python, "-c", code], text=True).split(), []
    assert fatbin.architectures(str(SITE / "torch/lib")) == expected
    assert fatbin.from_fatbins(Elf(str(SITE / "torch/lib/libtorch_cuda.so"))) == expected


def test_flags_with_ptx():
    pairs = [("35", "sm_35"), ("90a", "[sm_90a,compute_90a]"), ("50", "compute_50")]
    flags = ";".join(f"-gencode;arch=compute_{arch},code={code}" for arch, code in pairs)
    assert fatbin.from_flags(flags) == (["35", "90a"], ["90a", "50"])


def test_requirements_are_followed_through_extras(empty):
    empty.record(
        "torch",
        "1",
        requires=["numpy", "nvidia-nccl-cu13 (==2.30.7)", "cuda-toolkit[cublas]==13", "nvidia-x; extra == 'x'"],
    )
    empty.record(
        "cuda-toolkit",
        "13",
        requires=[f"nvidia-{name}==1.*; os_name == 'posix' and extra == '{name}'" for name in ("cublas", "npp")],
    )
    found = [
        distributions.Distribution(str(empty.site), empty.metadata(name).name) for name in ("torch", "cuda-toolkit")
    ]
    assert distributions.nvidia_requirements(found[0], found) == {
        "nvidia-nccl-cu13": "==2.30.7",
        "nvidia-cublas": "==1.*",
    }
